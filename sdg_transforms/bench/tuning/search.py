"""The probe, the check of the labels and successive halving, inside the time given."""

import math
import time
import timeit
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from torch import nn

from sdg_transforms.bench.tuning.candidates import NONE, Menu, trained_on
from sdg_transforms.bench.tuning.families import with_involved
from sdg_transforms.bench.tuning.label_check import SUSPECTS, check_families, kept_views
from sdg_transforms.bench.tuning.proxy import CHUNKS, Proxy
from sdg_transforms.bench.tuning.ranking import CLEAN, rank, survivors
from sdg_transforms.bench.tuning.state import Measurements, Round, TuningFolder
from sdg_transforms.training.progress import Progress

#: The shares of the time for the probe, for retraining it in the check, and for all validation.
_PROBE, _CHECK, _VALIDATION = 0.17, 0.08, 0.2
#: The check retrains for no more steps than this, so that it takes seconds.
_MOST_CHECK_STEPS = 200
_LEAST_CHUNK, _MOST_CHUNK = 4, 64
#: A training step costs about this many forward passes.
_PASSES = 4.5


@dataclass(frozen=True)
class Request:
    """What the user knows and asks."""

    expect: list[str]
    keep: list[str]
    max_source_drop: float
    minutes: float


def forbidden(request: Request, measured: Measurements) -> set[str]:
    return {*request.keep, *(name for name, check in measured.checks.items() if check.destroys)}


def changes(candidate: str, menu: Menu) -> set[str]:
    return with_involved(trained_on(candidate) & menu.families.keys(), menu.families)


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
        """Fill in `measured`. Each finished training run is saved."""
        measured, network = self.measured, self.proxy.network()
        step = self.proxy.seconds_per_step(network, self.proxy.augment(NONE))
        self._size_validation(step)
        if not measured.probe_steps:
            steps = self._steps(_PROBE * self._left, step)
            self.display.say(f"Training a probe on the clean data for {steps} steps")
            with self._bar("Probe"):
                began = time.monotonic()
                probe = self.proxy.trained(network, self.proxy.augment(NONE), steps, "probe", True)
            measured.probe_steps, step = steps, (time.monotonic() - began) / steps
            self._keep(probe=probe)
        if not measured.kept:
            self._check(self.folder.load("probe", network), step)
        while not measured.rounds or not self._is_over(measured.rounds[-1]):
            if not measured.rounds or len(measured.rounds[-1].scores) == len(
                measured.rounds[-1].candidates
            ):
                measured.rounds.append(self._next_round(network, step))
            step = self._play(measured.rounds[-1], network) or step
        self._keep()

    def _size_validation(self, step: float) -> None:
        settings, count = self.proxy.experiment.settings, len(self.menu.candidates)
        passes = (2 * count + 2) * (len(self.menu.families) + 1) * CHUNKS
        affordable = _VALIDATION * self._left * _PASSES * settings.batch_size / (step * passes)
        held_out = len(self.proxy.experiment.source_tensors[1])
        chunk = max(min(round(affordable), held_out // CHUNKS, _MOST_CHUNK), _LEAST_CHUNK)
        self.measured.chunk = self.measured.chunk or chunk
        self.measured.distinct = min(held_out, CHUNKS * self.measured.chunk)
        self.proxy = replace(self.proxy, chunk=self.measured.chunk)

    def _check(self, probe: nn.Module, step: float) -> None:
        steps = min(self._steps(_CHECK * self._left / SUSPECTS, step), _MOST_CHECK_STEPS)
        with self._bar("Checking the labels"):
            self.measured.checks = check_families(self.proxy, probe, steps)
            self.measured.kept = kept_views(self.proxy, probe, self.menu.candidates)
        self._keep()
        for name, check in self.measured.checks.items():
            if check.destroys:
                self.display.say(
                    f"The classes differ by {self.menu.families[name].cue}: it is kept"
                )

    def _next_round(self, network: nn.Module, step: float) -> Round:
        """It gets an equal share of the time that is left."""
        banned, rounds = forbidden(self.request, self.measured), self.measured.rounds
        names = [x for x in self.menu.candidates if not changes(x, self.menu) & banned]
        if rounds:
            standings = rank(rounds[-1].scores, self.request.expect)
            names = survivors(standings, self.request.max_source_drop, self.menu.default)
        self.proxy.scores(network, [CLEAN])  # The first pass at a size is slow.
        scoring = timeit.timeit(lambda: self.proxy.scores(network, [CLEAN]), number=1)
        scoring *= len(names) * len(self._families)
        to_go = 1 + math.ceil(math.log2(max((len(names) - 1) / 2, 1 if rounds else 2)))
        cost = sum(step + self.proxy.seconds_to_augment(name) for name in names)
        return Round(steps=self._steps(self._left / to_go - scoring, cost), candidates=names)

    def _play(self, round_: Round, network: nn.Module) -> float | None:
        """Returns the seconds that a plain step took, which change as a network learns."""
        number, step = len(self.measured.rounds), None
        self.display.say(
            f"Round {number}: {len(round_.candidates)} candidate(s), {round_.steps} steps each"
        )
        for name in (x for x in round_.candidates if x not in round_.scores):
            slot = self.menu.candidates.index(name)
            model = self.folder.load(f"{slot}-{number - 1}" if number > 1 else "probe", network)
            with self._bar(name):
                began = time.monotonic()
                model = self.proxy.trained(
                    model, self.proxy.augment(name), round_.steps, f"round {number}"
                )
                step = (time.monotonic() - began) / round_.steps if name == NONE else step
                round_.scores[name] = self.proxy.scores(model, self._families)
            self._keep(**{f"{slot}-{number}": model})
        return step

    def _is_over(self, round_: Round) -> bool:
        played = len(round_.scores) == len(round_.candidates)
        last = len(round_.candidates) <= 3 and len(self.measured.rounds) > 1
        return played and (last or self._left <= 0)

    @property
    def _families(self) -> list[str]:
        """Those that leave the labels as they are."""
        banned, families = forbidden(self.request, self.measured), self.menu.families
        return [CLEAN, *(x for x in families if not with_involved([x], families) & banned)]

    @property
    def _left(self) -> float:
        return 60 * self.request.minutes - (time.monotonic() - self.start)

    def _steps(self, seconds: float, step: float) -> int:
        return max(int(seconds / step), 2)

    def _bar(self, description: str) -> AbstractContextManager[object]:
        return self.display.clock(description, self.start, 60 * self.request.minutes)

    def _keep(self, **models: nn.Module) -> None:
        self.measured.seconds = round(time.monotonic() - self.start, 1)
        self.folder.keep(self.measured, **models)
