"""Define GEADA's settings and presets. The `#:` comments go into the manual."""

from typing import Annotated, Literal, Self

from pydantic import Field

from sdg_transforms._core.checks import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.config import ColourRanges
from sdg_transforms.data.dataset import SMALL_SIDE, SampleSet, classifier_side
from sdg_transforms.pretrain.networks import TORCHVISION_RESNET
from sdg_transforms.pretrain.settings import BatchSize, Settings

# The paper's generator, and then our departures from the paper, turned off.
_PAPER = {
    "mapping_width": 512,
    "mapping_depth": 6,
    "convolutions": 2,
    "resolution": 1024,
    "gamma": 0.7,
    **dict.fromkeys(["default_p", "min_blend"], 1.0),
    **dict.fromkeys(["drawings", "texture", "content_weight", "generator_clip"], 0.0),
    **dict.fromkeys(["regions", "adaptive", "standardise", "affine"], False),
    **dict.fromkeys(["pooled", "clean_view", "crop_relative"], False),
}
# Table 6 of the paper, with the architectures of its section 4.
_DATA_SETS = ("digits", "cifar10", "cifar100", "pacs", "officehome")
_TABLE_6 = {
    "backbone": ("lenet", "wrn-40-2", "wrn-40-2", TORCHVISION_RESNET, TORCHVISION_RESNET),
    "size": (32, 32, 32, 224, 224),
    "channels": (8, 16, 16, 16, 16),
    "crop": (False, False, False, True, True),
    "epochs": (30, 100, 100, 40, 60),
    "batch_size": (128, 128, 128, 64, 64),
    "generator_batch": (128, 128, 128, 64, 64),
    "adv_temperature": (0.1, 0.2, 0.2, 0.2, 0.2),
    "adv_weight": (0.5, 0.5, 0.5, 0.2, 0.2),
    "sup_weight": (1.0, 1.0, 0.5, 1.0, 0.5),
    "optimizer": ("adam", "sgd", "sgd", "sgd", "sgd"),
    "learning_rate": (0.001, 0.1, 0.1, 0.001, 0.001),
    "weight_decay": (0.0, 1e-4, 1e-4, 5e-4, 5e-4),
    "head_learning_rate": (0.005, 0.002, 0.002, 0.001, 0.001),
    "generator_learning_rate": (0.01, 0.01, 0.01, 0.005, 0.005),
}
_PAPER_PRESETS = {
    f"paper-{name}": _PAPER | {setting: row[column] for setting, row in _TABLE_6.items()}
    for column, name in enumerate(_DATA_SETS)
}
_LARGE_IMAGES = {
    "backbone": "resnet18.a1_in1k",
    "batch_size": 16,
    "generator_batch": 4,
    "affine": False,
    "crop": True,
}
_LARGE_CONVOLUTIONAL = {
    "regions": False,
    "texture": 0.0,
    "adaptive": False,
    "min_blend": 0.0,
    "drawings": 0.7,
    "default_p": 0.75,
}


class JointTraining(Record):
    #: By default, enough for about 1,000 steps (large images: 200), within 2 to 30.
    epochs: Count = 5
    batch_size: BatchSize = 32  #: Images in a step. Large images: 16.
    size: config.ImageSize = 32  #: The images' side in the fit, in pixels. Large images: up to 96.
    views: Annotated[int, Field(ge=1, le=16)] = 4  #: M, the augmented views of each image.
    affine: bool = True  #: Apply a random affine to every view. Large images: false.


class ClassifierTraining(Record):
    #: `lenet`, `lenet-half`, `wrn-DEPTH-WIDTH`, `resnet18-torchvision` or a timm name.
    #: Large images: `resnet18.a1_in1k`.
    backbone: config.BackboneName = "lenet-half"
    pretrained: bool = True  #: Start from the backbone's pretrained weights (a download).
    mixed_precision: bool | None = None  #: Run the classifier in bfloat16, if the GPU has it.
    #: `supcent`, `supcon` or `cross-entropy`. Without labels: `instance`.
    loss: Literal["supcent", "supcon", "cross-entropy", "instance"] = "supcent"
    sup_weight: NonNegative = 1.0  #: λ_sup, the weight of spreading the class centroids apart.
    sup_temperature: config.Factor = 0.3  #: τ_sup, the temperature of the classifier's loss.
    optimizer: Literal["adam", "sgd"] = "adam"  #: `adam` or `sgd`, under a cosine schedule.
    learning_rate: Positive = 0.001  #: The backbone's learning rate.
    head_learning_rate: Positive = 0.005  #: The class centroids' learning rate.
    weight_decay: NonNegative = 0.0  #: The classifier's weight decay.
    clean_view: Annotated[bool, ADDED] = True  #: Include the clean image in the loss.


class GeneratorTraining(Record):
    train_generator: bool = True  #: False leaves the generator untrained, as a control.
    generator_batch: Count = 8  #: Images of each batch that train the generator. Large images: 4.
    generator_learning_rate: Positive = 0.01  #: The generator's learning rate.
    #: γ, the target cosine between the features of an image and its views. Lower is harder.
    gamma: Annotated[float, Field(gt=-1, lt=1)] = 0.9
    pooled: bool = True  #: Pull the batch's mean cosine towards γ, and not each view's own.
    content_weight: NonNegative = 3.0  #: Penalises views whose edges differ from the input's.
    adv_weight: NonNegative = 0.01  #: λ_adv, the weight of spreading an image's views apart.
    adv_temperature: Positive = 0.1  #: τ_adv, the temperature of the `adv_weight` term.
    #: The bound on the generator's gradient norm; 0 for none.
    generator_clip: Annotated[NonNegative, ADDED] = 1.0


class GeneratorDesign(Record):
    #: `convolutional`, or `light` as in the `general` weights. Of the settings below, `light` uses
    #: only `inversion`, `drawings` and `default_p`.
    design: Annotated[Literal["convolutional", "light"], ADDED] = "convolutional"
    #: Light design: the probability that an image is inverted, by default 0.15.
    inversion: Annotated[Fraction | None, ADDED] = None
    blocks: config.Blocks = 2  #: Style blocks, each at half the previous one's resolution.
    channels: config.Width = 8  #: Channels of the first block. Each further block doubles them.
    convolutions: config.Layers = 1  #: Convolutions in a block.
    #: Larger images are stylized at this side in pixels, and their detail is then restored.
    resolution: config.ImageSize = 96
    mapping_width: config.MappingWidth = 64  #: The mapping network's width.
    mapping_depth: config.Layers = 3  #: The mapping network's layers.
    regions: bool = True  #: Mix two styles in each image, with a smooth random mask.
    texture: config.Amount = 0.6  #: The largest amplitude of the added random texture.
    adaptive: bool = True  #: Learn how much fade, texture and second style to add.
    min_blend: Fraction = 0.4  #: Views are blended with the input, at a weight from this to 1.
    drawings: Fraction = 0.0  #: The probability of a cartoon or line drawing.
    default_p: Fraction = 0.9  #: The transform's default `p`, which is saved with the weights.
    #: A table of colour ranges, whose keys are in `checkpoint/config.py`.
    colours: Annotated[ColourRanges, ADDED] = ColourRanges()
    #: Standardise the output and recolour it at random. False takes its sigmoid, as published.
    standardise: Annotated[bool, ADDED] = True

    def generator_architecture(self) -> config.StyleModArchitecture | config.LightArchitecture:
        if self.design == "light":
            return config.LightArchitecture(drawings=self.drawings, inversion=self.inversion or 0)
        fields = set(config.StyleModArchitecture.model_fields)
        return config.StyleModArchitecture(**self.model_dump(include=fields))

    def unused(self) -> set[str]:
        if self.design == "convolutional":
            return {"inversion"}
        return set(GeneratorDesign.model_fields) - {"design", "inversion", "drawings", "default_p"}


class Cropping(Record):
    crop: bool = False  #: Crop the views with XCrop. Large images: true.
    #: A crop's least area, as a fraction of the image's.
    crop_min_scale: Annotated[float, Field(gt=0, le=1)] = 0.4
    crop_grid: config.Grid = 4  #: √P, the patches along each side of the saliency map.
    crop_quantile: Fraction = 0.75  #: λ_crop: saliency below this quantile is set to 0.
    crop_temperature: config.Factor = 0.3  #: τ_crop, the softmax temperature over the patches.
    crop_refresh: Count = 5  #: Epochs between refreshes of the patch probabilities.
    crop_relative: Annotated[bool, ADDED] = True  #: Divide each patch's saliency by the largest.
    #: The fraction of all steps, up to one epoch, in which crops ignore the saliency.
    crop_warm_up: Annotated[Fraction, ADDED] = 0.5
    scorer_steps: Count = 600  #: Steps that distil the crop scorer; fewer on small sets.


class GEADASettings(
    Cropping, GeneratorDesign, GeneratorTraining, ClassifierTraining, JointTraining, Settings
):
    """All settings of `fit_geada`. The defaults shown are for small images, of up to 48 px."""

    groups = {
        "training": JointTraining,
        "classifier": ClassifierTraining,
        "adversary": GeneratorTraining,
        "generator": GeneratorDesign,
        "xcrop": Cropping,
    }
    presets = {
        "default": {},
        "quick": {"size": 32, "epochs": 1, "views": 2, "scorer_steps": 50},
        **_PAPER_PRESETS,
    }

    def for_data(self, samples: SampleSet) -> Self:
        self.require_images(samples, "GEADA")
        for name in sorted(self.unused()):
            if getattr(self, name) != GeneratorDesign.model_fields[name].default:
                raise ValueError(f"The {self.design} design has no setting {name}. Leave it out.")
        scaled = self.with_defaults(size=classifier_side(samples.extent))
        small = scaled.size <= SMALL_SIDE
        if self.design == "light":
            drawings = 0.0 if small else 0.15
            scaled = scaled.with_defaults(drawings=drawings, inversion=0.15, default_p=0.8)
        elif not small:
            scaled = scaled.with_defaults(**_LARGE_CONVOLUTIONAL)
        scaled = scaled if small else scaled.with_defaults(**_LARGE_IMAGES)
        scaled = scaled if self.visible(samples).classes else scaled.with_defaults(loss="instance")
        if scaled.crop and scaled.views > scaled.crop_grid**2:
            raise ValueError(f"{scaled.views} views need as many patches: raise crop_grid.")
        steps = 1000 if small else 200
        epochs = min(max(round(steps * scaled.batch_size / len(samples)), 2), 30)
        return scaled.with_defaults(epochs=epochs, scorer_steps=min(600, 2 * len(samples)))
