"""The methods that a benchmark compares. Importing a module registers its definitions."""

from sdg_transforms.bench.methods import (  # noqa: F401
    audio,
    audio_chain,
    image_chains,
    layers,
    losses,
    medical,
    ours,
    randconv,
    standard,
)
