"""Compare the candidates of the round, and tell their differences from noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms.bench.tuning.candidates import NONE

CLEAN = "clean"
#: The points by which two short training runs can differ by luck alone.
_TRAINING_NOISE = 2.0

#: Scores in per cent on each chunk of the held-out data, under each family and under `CLEAN`.
Scores = Mapping[str, Sequence[float]]


class Estimate(NamedTuple):
    mean: float
    #: The standard error over the chunks.
    error: float

    @classmethod
    def of(cls, chunks: Tensor) -> "Estimate":
        return cls(chunks.mean().item(), chunks.std().item() / math.sqrt(len(chunks)))

    @property
    def noise(self) -> float:
        """The largest difference that the held-out samples and the training's luck can explain."""
        return 2 * self.error + _TRAINING_NOISE

    def __str__(self) -> str:
        return f"{self.mean + 0:.1f} ± {self.noise:.1f}"


@dataclass(frozen=True)
class Standing:
    candidate: str
    #: On each chunk, the points that it gains over no augmentation under the simulated shifts.
    gains: Tensor
    #: The points that it loses to no augmentation on the clean source.
    drop: Estimate

    @property
    def gain(self) -> Estimate:
        return Estimate.of(self.gains)

    @property
    def change(self) -> Estimate:
        """The points that it gains on the clean source."""
        return Estimate(-self.drop.mean, self.drop.error)

    def is_within(self, most_drop: float) -> bool:
        return self.drop.mean - self.drop.noise <= most_drop

    def lead(self, other: "Standing") -> Estimate:
        """Estimate the lead under shifts, less any lead on the source.

        A short run favours the milder recipe on all data alike, which says nothing of robustness.
        """
        return Estimate.of(self.gains - other.gains - max(other.drop.mean - self.drop.mean, 0))


def rank(scores: Mapping[str, Scores], expected: Sequence[str]) -> list[Standing]:
    """Sort the candidates from the best. The `expected` families make up two thirds of a gain."""
    standings = []
    for candidate, own in scores.items():
        gains = {x: torch.tensor(own[x]) - torch.tensor(scores[NONE][x]) for x in own}
        source = gains.pop(CLEAN)
        gain = torch.stack(list(gains.values()) or [source]).mean(0)
        if foreseen := [gains[name] for name in expected if name in gains]:
            gain = gain.lerp(torch.stack(foreseen).mean(0), 2 / 3)
        standings.append(Standing(candidate, gain, Estimate.of(-source)))
    return sorted(standings, key=lambda standing: -standing.gain.mean)
