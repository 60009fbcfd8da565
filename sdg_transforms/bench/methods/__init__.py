"""The methods that a benchmark compares. Importing a module registers its methods."""

from sdg_transforms.bench.methods import audio, networks, ours, published, standard  # noqa: F401
