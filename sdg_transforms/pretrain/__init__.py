"""Fit the transforms on your own data."""

from sdg_transforms._core.messages import FitWarning
from sdg_transforms.pretrain.geada.classifier import Classifier, load_classifier
from sdg_transforms.pretrain.geada.fit import GEADAFit, fit_geada
from sdg_transforms.pretrain.slnp.fit import fit_slnp
from sdg_transforms.pretrain.stylemod.fit import StyleModFit, fit_stylemod

__all__ = [
    "Classifier",
    "FitWarning",
    "GEADAFit",
    "StyleModFit",
    "fit_geada",
    "fit_slnp",
    "fit_stylemod",
    "load_classifier",
]
