"""Learned, frozen augmentations that help a model trained on one domain work on unseen ones."""

from sdg_transforms._core.messages import InputWarning
from sdg_transforms._pickles import register_old_names
from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.catalogue import list_pretrained
from sdg_transforms.transforms.local_normalize import LocalNormalize
from sdg_transforms.transforms.recipe import load_recipe
from sdg_transforms.transforms.slnp import SLNPAugment
from sdg_transforms.transforms.stylemod import StyleModAugment
from sdg_transforms.transforms.xcrop import XCrop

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

register_old_names()
