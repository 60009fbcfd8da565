"""The methods that a benchmark compares. Importing a module registers its definitions."""

from sdg_transforms.bench.methods import audio, field, ours, standard

__all__ = ["audio", "field", "ours", "standard"]
