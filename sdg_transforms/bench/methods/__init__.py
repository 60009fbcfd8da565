"""The methods that a benchmark compares. Importing a module registers its methods."""

from sdg_transforms.bench.methods import audio, layers, losses, medical, ours, randconv, standard

__all__ = ["audio", "layers", "losses", "medical", "ours", "randconv", "standard"]
