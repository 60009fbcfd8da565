"""Networks, losses and statistics: tensors in, tensors out."""

from sdg_transforms.nn.attribution import PatchCache, gradient_saliency, patch_probabilities
from sdg_transforms.nn.backbones import LeNet, WideResNet
from sdg_transforms.nn.bcresnet import BCResNet
from sdg_transforms.nn.boxes import draw_boxes, draw_patches
from sdg_transforms.nn.envelope import EnvelopePerturbation
from sdg_transforms.nn.flow import ImageFlow
from sdg_transforms.nn.generator import StyleGenerator
from sdg_transforms.nn.losses import CentroidHead, advcon_loss, supcent_loss, supcon_loss
from sdg_transforms.nn.mmd import class_geometry, linear_levels, mmd_squared, paired_mmd_squared
from sdg_transforms.nn.modulated import ModulatedConv2d
from sdg_transforms.nn.norms import RFN, Destylization, insert_after
from sdg_transforms.nn.perturbation import ImagePerturbation, WaveformPerturbation
from sdg_transforms.nn.pyramid import PyramidPerturbation
from sdg_transforms.nn.scorer import CropScorer
from sdg_transforms.nn.spectral import LogMel
from sdg_transforms.nn.waveflow import WaveformFlow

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
    "LogMel",
    "ModulatedConv2d",
    "PatchCache",
    "PyramidPerturbation",
    "StyleGenerator",
    "WaveformFlow",
    "WaveformPerturbation",
    "WideResNet",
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
