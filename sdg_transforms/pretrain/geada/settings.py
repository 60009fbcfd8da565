"""GEADA's settings and presets. `docs/fitting.md` describes each."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.config import NonNegative, Positive, Share
from sdg_transforms.data.samples import Samples
from sdg_transforms.pretrain.settings import BatchSize, Count, Settings

#: Images up to this side count as small: digits and CIFAR.
SMALL_SIDE = 48

# Table 6 of the paper, with the architectures of its section 4.
_PAPER = {
    "mapping_width": 512,
    "mapping_depth": 6,
    "convolutions": 2,
    "resolution": 1024,
    "drawings": 0.0,
    "default_p": 1.0,
    "regions": False,
    "texture": 0.0,
    "adaptive": False,
    "pooled": False,
    "gamma": 0.7,
    "min_blend": 1.0,
    "affine": False,
    "content_weight": 0.0,
    "adv_temperature": 0.2,
    "channels": 16,
    "optimizer": "sgd",
}
_PAPER_SMALL = _PAPER | {
    "size": 32,
    "batch_size": 128,
    "generator_batch": 128,
    "crop": False,
    "adv_weight": 0.5,
    "generator_learning_rate": 0.01,
}
_PAPER_DIGITS = _PAPER_SMALL | {
    "backbone": "lenet",
    "channels": 8,
    "epochs": 30,
    "adv_temperature": 0.1,
    "optimizer": "adam",
    "learning_rate": 0.001,
    "weight_decay": 0.0,
    "head_learning_rate": 0.005,
}
_PAPER_CIFAR = _PAPER_SMALL | {
    "backbone": "wrn-40-2",
    "epochs": 100,
    "learning_rate": 0.1,
    "weight_decay": 1e-4,
    "head_learning_rate": 0.002,
}
_PAPER_PACS = _PAPER | {
    "backbone": "resnet18.tv_in1k",
    "size": 224,
    "epochs": 40,
    "batch_size": 64,
    "generator_batch": 64,
    "crop": True,
    "adv_weight": 0.2,
    "learning_rate": 0.001,
    "weight_decay": 5e-4,
    "head_learning_rate": 0.001,
    "generator_learning_rate": 0.005,
}

_LARGE_IMAGES = {
    "backbone": "resnet18.a1_in1k",
    "batch_size": 16,
    "generator_batch": 4,
    "affine": False,
    "crop": True,
    "regions": False,
    "texture": 0.0,
    "adaptive": False,
    "min_blend": 0.0,
    "drawings": 0.7,
    "default_p": 0.75,
}


class GEADASettings(Settings):
    """The defaults here are those for small images."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "quick": {"size": 32, "epochs": 1, "views": 2, "scorer_steps": 50},
        "paper-digits": _PAPER_DIGITS,
        "paper-cifar10": _PAPER_CIFAR,
        "paper-cifar100": _PAPER_CIFAR | {"sup_weight": 0.5},
        "paper-pacs": _PAPER_PACS,
        "paper-officehome": _PAPER_PACS | {"epochs": 60, "sup_weight": 0.5},
    }

    epochs: Count = 5
    batch_size: BatchSize = 32
    size: config.ImageSize = 32
    views: Annotated[int, Field(ge=1, le=16)] = 4
    affine: bool = True

    backbone: config.BackboneName = "lenet-half"
    pretrained: bool = True
    mixed_precision: bool | None = None
    loss: Literal["supcent", "supcon", "cross-entropy"] = "supcent"
    sup_weight: NonNegative = 1.0
    sup_temperature: config.Factor = 0.3
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Positive = 0.001
    head_learning_rate: Positive = 0.005
    weight_decay: NonNegative = 0.0

    train_generator: bool = True
    generator_batch: Count = 8
    generator_learning_rate: Positive = 0.01
    gamma: Annotated[float, Field(gt=-1, lt=1)] = 0.9
    pooled: bool = True
    content_weight: NonNegative = 3.0
    adv_weight: NonNegative = 0.01
    adv_temperature: Positive = 0.1
    blocks: config.Blocks = 2
    channels: config.Width = 8
    convolutions: config.Layers = 1
    resolution: config.ImageSize = 96
    mapping_width: config.MappingWidth = 64
    mapping_depth: config.Layers = 3
    regions: bool = True
    texture: config.Amount = 0.6
    adaptive: bool = True
    min_blend: Share = 0.4
    drawings: Share = 0.0
    default_p: Share = 0.9

    crop: bool = False
    crop_min_scale: Annotated[float, Field(gt=0, le=1)] = 0.4
    crop_grid: config.Grid = 4
    crop_quantile: Share = 0.75
    crop_temperature: config.Factor = 0.3
    crop_refresh: Count = 5
    scorer_steps: Count = 600

    def generator_architecture(self) -> config.StyleModArchitecture:
        fields = set(config.StyleModArchitecture.model_fields)
        return config.StyleModArchitecture(**self.model_dump(include=fields))

    def for_data(self, samples: Samples) -> Self:
        """Scale whatever nobody has set to the size and the number of the images."""
        if samples.rate is not None:
            raise ValueError(f"{samples.name} holds audio, and GEADA is for images. Fit SLNP.")
        size = 32 if samples.extent <= SMALL_SIDE else min(int(samples.extent), 96)
        sized = self.with_defaults(size=size)
        small = sized.size <= SMALL_SIDE
        scaled = sized if small else sized.with_defaults(**_LARGE_IMAGES)
        if scaled.crop and scaled.views > scaled.crop_grid**2:
            raise ValueError(f"{scaled.views} views need as many patches: raise crop_grid.")
        steps = 1000 if small else 200
        epochs = min(max(round(steps * scaled.batch_size / len(samples)), 2), 30)
        return scaled.with_defaults(epochs=epochs, scorer_steps=min(600, 2 * len(samples)))
