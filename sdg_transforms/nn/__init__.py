"""Networks, losses and statistics: tensors in, tensors out."""

from sdg_transforms.nn.backbones import LeNet, WideResNet
from sdg_transforms.nn.backbones.bcresnet import BCResNet
from sdg_transforms.nn.backbones.destylization import add_destylization
from sdg_transforms.nn.backbones.norms import RFN, Destylization, insert_after
from sdg_transforms.nn.light.generator import LightGenerator
from sdg_transforms.nn.ops.spectral import LogMel
from sdg_transforms.nn.slnp.earlier.envelope import EnvelopePerturbation
from sdg_transforms.nn.slnp.image_flow import ImageFlow
from sdg_transforms.nn.slnp.mmd import (
    class_geometry,
    linear_levels,
    mmd_squared,
    paired_mmd_squared,
)
from sdg_transforms.nn.slnp.perturbation import ImagePerturbation, WaveformPerturbation
from sdg_transforms.nn.slnp.pyramid import PyramidPerturbation
from sdg_transforms.nn.slnp.waveform_flow import WaveformFlow
from sdg_transforms.nn.stylemod.generator import StyleGenerator
from sdg_transforms.nn.stylemod.losses import CentroidHead, advcon_loss, supcent_loss, supcon_loss
from sdg_transforms.nn.stylemod.modulated import ModulatedConv2d
from sdg_transforms.nn.xcrop.boxes import draw_boxes
from sdg_transforms.nn.xcrop.patches import PatchCache, draw_patches, patch_probabilities
from sdg_transforms.nn.xcrop.saliency import gradient_saliency
from sdg_transforms.nn.xcrop.scorer import CropScorer

__all__ = [
    "RFN",
    "BCResNet",
    "CentroidHead",
    "CropScorer",
    "Destylization",
    "EnvelopePerturbation",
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
