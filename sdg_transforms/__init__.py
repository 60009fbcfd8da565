"""Learned, frozen augmentations that help a model trained on one domain work on unseen ones."""

from sdg_transforms._core.messages import InputWarning
from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.source import list_pretrained
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.recipe import load_recipe
from sdg_transforms.slnp.augment import SLNPAugment
from sdg_transforms.slnp.local_normalize import LocalNormalize

__all__ = [
    "InputWarning",
    "LocalNormalize",
    "SLNPAugment",
    "StyleModAugment",
    "XCrop",
    "__version__",
    "list_pretrained",
    "load_recipe",
]
