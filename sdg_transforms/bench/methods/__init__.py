"""The methods that a benchmark compares. Importing a module registers its definitions."""

from sdg_transforms.bench.methods import (
    ada,
    audio,
    audio_chain,
    medical,
    mixstyle,
    ours,
    randconv,
    standard,
)

__all__ = ["ada", "audio", "audio_chain", "medical", "mixstyle", "ours", "randconv", "standard"]
