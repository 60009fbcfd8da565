"""Fitting the transforms on your own data."""

from sdg_transforms._core.messages import FitWarning
from sdg_transforms.pretrain.geada.classifier import Classifier, load_classifier
from sdg_transforms.pretrain.geada.fit import GEADAFit, fit_geada
from sdg_transforms.pretrain.slnp.fit import fit_slnp

__all__ = ["Classifier", "FitWarning", "GEADAFit", "fit_geada", "fit_slnp", "load_classifier"]
