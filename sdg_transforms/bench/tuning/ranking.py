"""Rank the candidate augmentations by their scores, and estimate the noise in those scores."""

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

#: Scores in per cent on each chunk of held-out data, by family of shifts (`CLEAN` for none).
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
        """How far `mean` may be off by chance, in points of accuracy or Dice.

        It is two standard errors, plus a fixed allowance for the luck of a training run.
        """
        return 2 * self.error + _TRAINING_NOISE

    def __str__(self) -> str:
        return f"{self.mean + 0:.1f} ± {self.noise:.1f}"


@dataclass(frozen=True)
class Standing:
    """How a candidate augmentation scored relative to no augmentation, in percentage points."""

    candidate: str
    #: Its gain under the simulated shifts, on each chunk of the held-out data.
    gains: Tensor
    #: Its loss on the unshifted source data.
    drop: Estimate

    @property
    def gain(self) -> Estimate:
        return Estimate.of(self.gains)

    @property
    def change(self) -> Estimate:
        """The gain over no augmentation on the unshifted source data, in points: minus `drop`."""
        return Estimate(-self.drop.mean, self.drop.error)

    def is_within(self, most_drop: float) -> bool:
        return self.drop.mean - self.drop.noise <= most_drop

    def lead(self, other: "Standing") -> Estimate:
        """Estimate by how many points this augmentation is more robust to shifts than `other`.

        Any lead that it has on the unshifted data is subtracted from its lead under shifts: a short
        run favours the milder augmentation on all data alike, which says nothing of robustness.
        """
        return Estimate.of(self.gains - other.gains - max(other.drop.mean - self.drop.mean, 0))


def rank(scores: Mapping[str, Scores], expected: Sequence[str]) -> list[Standing]:
    """Rank candidate augmentations, best first, by mean gain over "none" under simulated shifts.

    `scores` holds each candidate's scores by shift. The shifts named in `expected`, if any, make up
    two thirds of the gain, and the mean of all shifts makes up the rest.
    """
    standings = []
    for candidate, own in scores.items():
        gains = {x: torch.tensor(own[x]) - torch.tensor(scores[NONE][x]) for x in own}
        source = gains.pop(CLEAN)
        gain = torch.stack(list(gains.values()) or [source]).mean(0)
        if foreseen := [gains[name] for name in expected if name in gains]:
            gain = gain.lerp(torch.stack(foreseen).mean(0), 2 / 3)
        standings.append(Standing(candidate, gain, Estimate.of(-source)))
    return sorted(standings, key=lambda standing: -standing.gain.mean)
