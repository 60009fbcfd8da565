"""The networks, losses and statistics of both papers, for use in your own training loop."""

from typing import Any

from sdg_transforms._core.waveforms import LogMel
from sdg_transforms.geada.classifiers import LeNet, WideResNet
from sdg_transforms.geada.crop.boxes import draw_boxes, draw_patches
from sdg_transforms.geada.crop.saliency import PatchCache, gradient_saliency, patch_probabilities
from sdg_transforms.geada.crop.scorer import CropScorer
from sdg_transforms.geada.generator import StyleGenerator
from sdg_transforms.geada.light.generator import LightGenerator
from sdg_transforms.geada.losses import CentroidHead, advcon_loss, supcent_loss, supcon_loss
from sdg_transforms.geada.modulated import ModulatedConv2d
from sdg_transforms.slnp.bcresnet import BCResNet
from sdg_transforms.slnp.destylization import add_destylization
from sdg_transforms.slnp.flows import ImageFlow, WaveformFlow
from sdg_transforms.slnp.mmd import class_geometry, linear_levels, mmd_squared, paired_mmd_squared
from sdg_transforms.slnp.norms import RFN, Destylization, insert_after
from sdg_transforms.slnp.perturbation import ImagePerturbation, WaveformPerturbation
from sdg_transforms.slnp.pyramid import PyramidPerturbation

__all__ = [
    "RFN",
    "BCResNet",
    "CentroidHead",
    "CropScorer",
    "Destylization",
    "EnvelopePerturbation",  # noqa: F822
    "ImageFlow",
    "ImagePerturbation",
    "LeNet",
    "LightGenerator",
    "LogMel",
    "ModulatedConv2d",
    "PatchCache",
    "PyramidPerturbation",
    "StyleGenerator",
    "WaveformFlow",
    "WaveformPerturbation",
    "WideResNet",
    "add_destylization",
    "advcon_loss",
    "class_geometry",
    "draw_boxes",
    "draw_patches",
    "gradient_saliency",
    "insert_after",
    "linear_levels",
    "mmd_squared",
    "paired_mmd_squared",
    "patch_probabilities",
    "supcent_loss",
    "supcon_loss",
]


def __getattr__(name: str) -> Any:
    if name != "EnvelopePerturbation":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sdg_transforms.checkpoint.earlier.envelope import EnvelopePerturbation

    return EnvelopePerturbation
