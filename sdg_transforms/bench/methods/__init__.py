"""The methods that a benchmark compares. Importing a module registers its definitions."""

from sdg_transforms.bench.methods import (  # noqa: F401
    ada,
    albumentations,
    audio,
    audio_chain,
    crops,
    gin,
    mixstyle,
    nnunet,
    normalisation,
    ours,
    randconv,
    slaug,
    standard,
)
