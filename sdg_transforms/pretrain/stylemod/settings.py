"""The settings and presets of `fit_stylemod`. The `#:` comments go into the manual."""

from typing import Annotated, Any, ClassVar, Self

from sdg_transforms._core.records import ADDED, Count, NonNegative, Positive, Record
from sdg_transforms.checkpoint import config
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.pretrain.generator_design import GeneratorDesign, require_images
from sdg_transforms.samples.kinds.image import SMALL_SIDE, classifier_side
from sdg_transforms.training.backbones import TORCHVISION_RESNET
from sdg_transforms.training.settings import BatchSize, Settings


class FeatureTraining(Record):
    """Settings for training the style generator: its steps, inputs, loss and optimiser."""

    steps: Count = 300  #: Training steps. With masks: 600.
    batch_size: BatchSize = 4  #: Images in a step. With masks: 8.
    size: config.ImageSize = 96  #: The images' side in pixels. Small images: 32. With masks: 48.
    learning_rate: Positive = 0.02  #: The generator's learning rate.
    #: The frozen ResNet whose features measure style and content.
    backbone: config.BackboneName = TORCHVISION_RESNET
    pretrained: bool = True  #: Download the backbone's weights.
    content_weight: NonNegative = 8.0  #: The weight of keeping the image's content.
    coverage_weight: NonNegative = 1.0  #: The weight of making the style changes diverse.
    train_generator: bool = True  #: False leaves the generator untrained, as a control.
    #: The mask value of pixels that belong to no class.
    ignore_index: Annotated[int | None, ADDED] = None


class FinderTraining(Record):
    """The source of the subject finder, a small network that separates subject from background."""

    #: A checkpoint whose subject finder is used, or `distil` to train one on the data, which
    #: needs the `teacher` extra and downloads DINOv2.
    finder: str = "photos"
    finder_steps: Count = 8000  #: Training steps for `distil`. If interrupted, it starts again.


_SMALL_IMAGES = {
    "finishes": {"bold": 0.4, "relit-painting": 0.15},
}
_PHOTOS = {
    "subject": "finder",
    "regions": False,
    "texture": 0.3,
    "adaptive": False,
    "min_blend": 0.2,
    "colours": {"contrast": (0.6, 2.0), "offset": 1.2, "inversion": 0.15},
    "pen": {
        "contours": 0.7,
        "threshold": (0.6, 1.6),
        "pressure": (0.3, 1.0),
        "steepness": (1.0, 3.0),
        "brightness": 1.5,
        "vividness": 8.0,
        "framed": 0.7,
    },
    "finishes": {
        "subject-drawing": 0.22,
        "subject-cartoon": 0.16,
        "new-ground": 0.16,
        "relight": 0.18,
    },
    "default_p": 0.75,
}

_SCANS = {
    "size": 48,
    "steps": 600,
    "batch_size": 8,
    "resolution": 64,
    "texture": 0.15,
    "adaptive": False,
    "min_blend": 0.0,
    "colours": {"contrast": (0.3, 1.6), "offset": 1.2, "inversion": 0.15},
    "scanner": {},
    "default_p": 0.6,
}


class StyleModSettings(FinderTraining, GeneratorDesign, FeatureTraining, Settings):
    groups: ClassVar[dict[str, type[Record]]] = {
        "training": FeatureTraining,
        "generator": GeneratorDesign,
        "subjects": FinderTraining,
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "quick": {"steps": 5, "finder_steps": 20},
    }

    def for_data(self, samples: SampleSet) -> Self:
        """Fill in the defaults for data with masks, for small images, or for photos."""
        require_images(samples, "StyleMod")
        if samples.masks:
            return self.with_defaults(**self.design_defaults(_SCANS, drawn=False))
        sized = self.with_defaults(size=classifier_side(samples.extent))
        small = sized.size <= SMALL_SIDE
        return sized.with_defaults(
            **self.design_defaults(_SMALL_IMAGES if small else _PHOTOS, not small)
        )
