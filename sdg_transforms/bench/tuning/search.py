"""Take the measurements from which `tune` chooses.

First train the probe, a small network, without augmentation. Use it to check which shifts destroy
the labels. Then, in the round, continue training a copy of it with each candidate, and score it.
"""

import copy
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from torch import Tensor, nn

from sdg_transforms.bench.tuning.candidates import NONE, Menu, in_words
from sdg_transforms.bench.tuning.families import with_involved
from sdg_transforms.bench.tuning.proxy import OutOfTimeError, Proxy, check_time
from sdg_transforms.bench.tuning.ranking import CLEAN
from sdg_transforms.bench.tuning.state import Check, Measurements, Round, TuningFolder
from sdg_transforms.training.backbones import TORCHVISION_RESNET
from sdg_transforms.training.progress import Progress

#: By backbone, the steps that train the probe, and the steps of each run that continues from it.
STEPS = {TORCHVISION_RESNET: (100, 100), "bcresnet-speech": (600, 300), "other": (400, 150)}
#: The least skill for checking the labels, and for comparing candidates, since any augmentation
#: slows a weak network. Skill is the score rescaled so that chance is 0 and perfect is 100.
_SKILL_TO_CHECK, _SKILL_TO_COMPARE = 30.0, 60.0
#: A shift may destroy the labels if the probe keeps less than this per cent of its skill under it.
_LOST = 55.0
#: If retraining on a shift recovers this many points of skill, it is worth training for longer.
_RECOVERING = 10.0
#: The most families of shifts to retrain the probe on, and the most augmentations to compare.
_SUSPECTS, _CONTESTANTS = 2, 3
#: A network that gains this many points in the round without augmentation is still learning.
_STILL_LEARNING = 5.0
_LEAST_HELD_OUT = 32


@dataclass(frozen=True)
class Request:
    """The user's arguments to `tune`, validated."""

    expect: list[str]
    keep: list[str]
    max_source_drop: float
    minutes: float


def forbidden(request: Request, measured: Measurements) -> set[str]:
    return {*request.keep, *(name for name, check in measured.checks.items() if check.destroys)}


def contestants(menu: Menu, banned: set[str]) -> list[str]:
    """List the augmentations to compare: the `menu`'s first three allowed ones, and "none".

    One is allowed if it alters nothing in `banned`, such as "colour".
    """
    allowed = [x for x in menu.candidates if not menu.changes(x) & banned]
    return list(dict.fromkeys([*allowed[:_CONTESTANTS], NONE]))


@dataclass
class Search:
    proxy: Proxy
    menu: Menu
    request: Request
    measured: Measurements
    folder: TuningFolder
    display: Progress
    #: When the run would have started, had it never been stopped.
    start: float

    def run(self) -> None:
        """Train a small network, check which shifts destroy the labels, and score the candidates.

        Results go into `measured`, which is saved after each stage. If the search ends early,
        `measured.stopped` says why.
        """
        try:
            with self.display.clock("Tuning", self.start, 60 * self.request.minutes):
                self.measured.stopped = self._measure()
        except OutOfTimeError:
            self.measured.stopped = (
                "the time ran out. Run it again with more --minutes, and --overwrite"
            )
        self._save()

    def _measure(self) -> str:
        probe, experiment = self._probe(), self.proxy.experiment
        clean, chance = self._score(probe, CLEAN), self.proxy.chance
        skill = 100 * (clean - chance) / max(100 - chance, 1)
        if skill >= _SKILL_TO_CHECK and not self.measured.checks:
            self.measured.checks = self._check_labels(probe, clean)
            self._save()
        if skill < _SKILL_TO_COMPARE:
            return f"the network learned too little, and scores {clean:.0f}% on your data"
        if not experiment.task.dense and len(experiment.validation) < _LEAST_HELD_OUT:
            return f"only {len(experiment.validation)} samples could be held out"
        return self._play(probe, clean)

    def _probe(self) -> nn.Module:
        check_time(self._deadline)
        probe = self.proxy.network()
        if self.measured.has_probe:
            return self.folder.load_probe(probe)
        self.display.say("Training a network on the clean data")
        with suppress(OutOfTimeError):  # It stops early to leave time for the label check.
            deadline = (time.monotonic() + self._deadline) / 2
            self.proxy.train(probe, self.proxy.augment(NONE), self._steps[0], deadline, first=True)
        self.measured.has_probe = True
        self._save(probe)
        return probe

    def _check_labels(self, probe: nn.Module, clean: float) -> dict[str, Check]:
        """Test whether the labels survive each simulated shift of a cue, such as colour.

        `probe` is a network trained without augmentation, and `clean` is its score without a shift.
        It may fail under a shift only because it has seen nothing like it. So a shift counts as
        destructive only if further training on it does not restore the score. Only the two worst
        shifts get that training.
        """

        def kept(model: nn.Module, family: str) -> float:
            skill = max(self._score(model, family) - self.proxy.chance, 0)
            return round(100 * skill / (clean - self.proxy.chance), 1)

        self.display.say("Checking which changes keep the labels")
        checks = {x: Check(kept=kept(probe, x)) for x, y in self.menu.families.items() if y.cue}
        for name, check in sorted(checks.items(), key=lambda pair: pair[1].kept)[:_SUSPECTS]:
            if check.kept < _LOST:
                model = self._continued(probe, shift := self.proxy.shift(name))
                if check.kept + _RECOVERING <= kept(model, name) < _LOST:
                    self.proxy.train(model, shift, 2 * self._steps[1], self._deadline)
                check.relearned = kept(model, name)
                check.destroys = check.relearned < _LOST
        return checks

    def _play(self, probe: nn.Module, clean: float) -> str:
        banned, families = forbidden(self.request, self.measured), self.menu.families
        shifts = [x for x in families if not with_involved([x], families) & banned]
        if not self.measured.rounds:
            names = contestants(self.menu, banned)
            self.measured.rounds = [Round(steps=self._steps[1], candidates=names)]
        (round_,) = self.measured.rounds
        for name in sorted(round_.candidates, key=lambda name: name != NONE):
            if name in round_.scores:
                continue
            self.display.say(f"Trying {in_words(name)}")
            augment = self.proxy.augment(name)
            model = self._continued(probe, augment)
            if name == NONE and self._score(model, CLEAN) > clean + _STILL_LEARNING:
                return "the network was still learning, so any augmentation would look harmful"
            if name == self.menu.default:
                # A short run exaggerates a strong recipe's loss, so let it try to catch up.
                least = statistics.fmean(round_.scores[NONE][CLEAN]) - self.request.max_source_drop
                if self._score(model, CLEAN) < least:
                    self.proxy.train(model, augment, 2 * round_.steps, self._deadline)
            round_.scores[name] = {
                x: self.proxy.scores(model, x, self._deadline) for x in (CLEAN, *shifts)
            }
            self._save()
        return ""

    def _continued(self, probe: nn.Module, augment: Callable[..., Tensor]) -> nn.Module:
        model = copy.deepcopy(probe)
        self.proxy.train(model, augment, self._steps[1], self._deadline)
        return model

    def _score(self, model: nn.Module, family: str) -> float:
        return statistics.fmean(self.proxy.scores(model, family, self._deadline))

    @property
    def _steps(self) -> tuple[int, int]:
        return STEPS.get(self.proxy.experiment.settings.backbone, STEPS["other"])

    @property
    def _deadline(self) -> float:
        return self.start + 60 * self.request.minutes

    def _save(self, probe: nn.Module | None = None) -> None:
        self.measured.seconds = round(time.monotonic() - self.start, 1)
        self.folder.save(self.measured, probe)
