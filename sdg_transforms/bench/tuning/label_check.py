"""Which kinds of change destroy this task's labels.

A probe that was trained on clean data may fail on a view only because it has seen none like it. So
a family is condemned only if training on its views does not bring their labels back.
"""

import statistics

from torch import nn

from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.tuning.proxy import Proxy
from sdg_transforms.bench.tuning.ranking import CLEAN
from sdg_transforms.bench.tuning.state import Check

#: Under this per cent of what the probe knows, the labels are lost.
_LOST = 55.0
#: Training that wins back this many points would win back more, given time. With fewer steps than
#: these it could not have, and then only labels under half of `_LOST` count as lost.
_RECOVERING, _ENOUGH_STEPS = 10.0, 100
#: A probe that is no more than this many points over chance can condemn nothing.
_LEAST_SKILL = 25.0
#: The most families that are trained on.
SUSPECTS = 2


def check_families(proxy: Proxy, probe: nn.Module, steps: int) -> dict[str, Check]:
    source = proxy.experiment.train
    chance = 100 * int(source.labels.bincount().max()) / len(source) if source.classes else 0

    def skill(model: nn.Module, family: str) -> float:
        return max(statistics.fmean(proxy.scores(model, [family])[family]) - chance, 0)

    def relative(model: nn.Module, family: str) -> float:
        return round(100 * skill(model, family) / max(clean, 1), 1)

    clean = skill(probe, CLEAN)
    checks = {
        name: Check(kept=relative(probe, name), judged=clean > _LEAST_SKILL)
        for name, x in proxy.families.items()
        if x.cue
    }
    for name in sorted(checks, key=lambda name: checks[name].kept)[:SUSPECTS]:
        if checks[name].kept < _LOST and checks[name].judged:
            relearned = relative(proxy.trained(probe, proxy.shift(name), steps, "check"), name)
            kept = checks[name].kept
            destroys = is_destroyed(kept, relearned, steps)
            checks[name] = Check(kept=kept, relearned=relearned, destroys=destroys)
    return checks


def is_destroyed(kept: float, relearned: float, steps: int) -> bool:
    stuck = steps >= _ENOUGH_STEPS and relearned < kept + _RECOVERING
    return relearned < (_LOST if stuck else _LOST / 2)


def kept_views(proxy: Proxy, probe: nn.Module, candidates: list[str]) -> dict[str, float]:
    """The probe's score on each candidate's views, in per cent of that on the clean samples."""
    inputs, targets = proxy.validation(CLEAN)
    given = (inputs, targets) if proxy.experiment.task.dense else (inputs,)
    clean = max(sum(proxy.chunk_scores(probe, inputs, targets)), 1)
    with seeded("views"):
        views = {name: proxy.augment(name)(*given) for name in candidates}
    return {
        name: round(100 * sum(proxy.chunk_scores(probe, x, targets)) / clean, 1)
        for name, x in views.items()
    }
