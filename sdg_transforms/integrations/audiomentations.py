"""`SLNPAugment` as a step of an audiomentations pipeline."""

import random
from typing import Any

import numpy as np
from audiomentations.core.transforms_interface import BaseWaveformTransform

from sdg_transforms.integrations.seeding import drawing_from


class AudiomentationsAdapter(BaseWaveformTransform):
    """Python's `random` seeds it, and `freeze_parameters` repeats a draw, as for the others."""

    supports_multichannel = True

    def __init__(self, transform: Any, p: float = 1.0) -> None:
        super().__init__(p)
        self.transform = transform

    def randomize_parameters(self, samples: np.ndarray, sample_rate: int) -> None:
        super().randomize_parameters(samples, sample_rate)
        self.parameters["seed"] = random.getrandbits(32)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        with drawing_from(self.parameters["seed"]):
            return self.transform(samples, sample_rate=sample_rate)
