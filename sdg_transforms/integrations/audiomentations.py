"""`SLNPAugment` as a step of an audiomentations pipeline."""

import copy
import random
from typing import Any

import numpy as np
from audiomentations.core.transforms_interface import BaseWaveformTransform

from sdg_transforms._core.randomness import PrivateGenerator


class AudiomentationsAdapter(BaseWaveformTransform):
    """A step that stores each call's seed in `parameters`, so `freeze_parameters` repeats it."""

    supports_multichannel = True

    def __init__(self, transform: Any, p: float | None = None) -> None:
        super().__init__(transform.p if p is None else p)
        self.transform = transform

    def randomize_parameters(self, samples: np.ndarray, sample_rate: int) -> None:
        super().randomize_parameters(samples, sample_rate)
        self.parameters["seed"] = random.getrandbits(32)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        transform = copy.copy(self.transform)
        transform.p = 1  # audiomentations has decided already.
        clip = np.atleast_2d(samples)[None]
        with PrivateGenerator(self.parameters["seed"]):
            return transform(clip, sample_rate=sample_rate).reshape(samples.shape)
