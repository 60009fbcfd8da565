"""The networks, losses and statistics of both papers, for use in your own training loop."""

from typing import Any

from sdg_transforms._core.waveforms import LogMel
from sdg_transforms.geada.classifiers import LeNet, WideResNet
from sdg_transforms.geada.crop.boxes import draw_boxes, draw_patches
from sdg_transforms.geada.crop.saliency import (
    CropScorer,
    PatchCache,
    gradient_saliency,
    patch_probabilities,
)
from sdg_transforms.geada.generator import StyleGenerator
from sdg_transforms.geada.light.generator import LightGenerator
from sdg_transforms.geada.losses import CentroidHead, advcon_loss, supcent_loss, supcon_loss
from sdg_transforms.geada.modulated import ModulatedConv2d
from sdg_transforms.slnp.bcresnet import BCResNet
from sdg_transforms.slnp.flows import ImageFlow, WaveformFlow
from sdg_transforms.slnp.mmd import class_geometry, linear_levels, mmd_squared, paired_mmd_squared
from sdg_transforms.slnp.norms import RFN, Destylization, add_destylization, insert_after
from sdg_transforms.slnp.perturbation import ImagePerturbation, WaveformPerturbation
from sdg_transforms.slnp.pyramid import PyramidPerturbation

# GEADA: its generators, its losses, its crop and its classifiers.
__all__ = ["LightGenerator", "ModulatedConv2d", "StyleGenerator"]
__all__ += ["CentroidHead", "advcon_loss", "supcent_loss", "supcon_loss"]
__all__ += ["CropScorer", "PatchCache", "gradient_saliency", "patch_probabilities"]
__all__ += ["LeNet", "WideResNet", "draw_boxes", "draw_patches"]
# SLNP: its flows and levels, its statistics, its layers and its audio classifier.
__all__ += ["ImageFlow", "ImagePerturbation", "PyramidPerturbation"]
__all__ += ["EnvelopePerturbation", "WaveformFlow", "WaveformPerturbation"]  # noqa: F822
__all__ += ["class_geometry", "linear_levels", "mmd_squared", "paired_mmd_squared"]
__all__ += ["RFN", "BCResNet", "Destylization", "LogMel", "add_destylization", "insert_after"]


def __getattr__(name: str) -> Any:
    if name != "EnvelopePerturbation":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sdg_transforms.checkpoint.earlier.envelope import EnvelopePerturbation

    return EnvelopePerturbation
