"""From accuracies under each family to a ranking with its uncertainty, and a choice."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms.bench.tuning.candidates import NONE, trained_on

CLEAN = "clean"
#: A family counts as costing at least this many points, so that no share divides by zero.
_LEAST_LOSS = 5.0

#: Per cent on each chunk of the validation data, under each family and under `CLEAN`.
Scores = Mapping[str, Sequence[float]]


class Estimate(NamedTuple):
    mean: float
    #: The standard error over the chunks. It leaves out the luck of a training run.
    error: float

    @classmethod
    def of(cls, chunks: Tensor) -> "Estimate":
        return cls(chunks.mean().item(), chunks.std().item() / math.sqrt(len(chunks)))


@dataclass(frozen=True)
class Standing:
    candidate: str
    #: On each chunk: the points that it should gain over no augmentation on an unseen domain.
    gains: Tensor
    #: The points that it loses on the clean source.
    drop: Estimate

    @property
    def gain(self) -> Estimate:
        return Estimate.of(self.gains)

    @property
    def change(self) -> Estimate:
        """On the clean source."""
        return Estimate(-self.drop.mean, self.drop.error)

    def is_within(self, most_drop: float, errors: float = 1.0) -> bool:
        return self.drop.mean - errors * self.drop.error <= most_drop


def rank(round_: Mapping[str, Scores], expected: Sequence[str]) -> list[Standing]:
    """The candidates of one round, from the best."""
    standings = [_standing(name, scores, round_[NONE], expected) for name, scores in round_.items()]
    return sorted(standings, key=lambda standing: -standing.gain.mean)


def _standing(candidate: str, own: Scores, plain: Scores, expected: Sequence[str]) -> Standing:
    """A candidate is not validated on a family that it trained on, unless the user expects it.

    On the others it wins back a share of what no augmentation loses. That share of the loss over
    all the families is its gain, so that candidates with different families can be compared.
    """
    gains = {name: torch.tensor(own[name]) - torch.tensor(plain[name]) for name in plain}
    home = gains.pop(CLEAN)
    losses = {
        name: max((sum(plain[CLEAN]) - sum(plain[name])) / len(home), _LEAST_LOSS) for name in gains
    }
    estimates: list[Tensor] = []
    if unseen := [name for name in gains if name not in trained_on(candidate)]:
        share = torch.stack([gains[x] for x in unseen]).sum(0) / sum(losses[x] for x in unseen)
        estimates.append(share * sum(losses.values()) / len(losses))
    if foreseen := [gains[name] for name in expected if name in gains]:
        estimates += [torch.stack(foreseen).mean(0)] * 2  # They make up two thirds.
    return Standing(candidate, torch.stack(estimates or [home]).mean(0), Estimate.of(-home))


def survivors(standings: list[Standing], most_drop: float, default: str) -> list[str]:
    """The better half, with those that lose too much at home last, and no augmentation.

    The default is always in it, since a first short round is hardest on a strong augmentation.
    """
    rivals = [x for x in standings if x.candidate != NONE]
    ranked = sorted(rivals, key=lambda x: (x.candidate != default, not x.is_within(most_drop)))
    return [NONE, *(x.candidate for x in ranked[: max(-(-len(rivals) // 2), 2)])]


def leaders(standings: list[Standing], most_drop: float, mildest_first: list[str]) -> list[str]:
    """The best that is within the bound at home, and those within noise of it, from the mildest."""
    best, *others = (x for x in standings if x.is_within(most_drop))
    leads = {x.candidate: Estimate.of(best.gains - x.gains) for x in others}
    close = [name for name, lead in leads.items() if lead.mean <= lead.error]
    return sorted([best.candidate, *close], key=mildest_first.index)
