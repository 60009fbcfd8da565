"""What a tuning run found: its choice, and the page and the picture that explain it."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from sdg_transforms._core.markdown import plain, table
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.tuning.candidates import NONE, Menu, steps_of, trained_on
from sdg_transforms.bench.tuning.proxy import CHUNKS, Proxy
from sdg_transforms.bench.tuning.ranking import CLEAN, Estimate, Standing, leaders, rank
from sdg_transforms.bench.tuning.search import Request, changes, forbidden
from sdg_transforms.bench.tuning.state import Measurements
from sdg_transforms.checkpoint.recipe import PREVIEW_FILE, Step
from sdg_transforms.preview.grid import Row, Tile, grid_png
from sdg_transforms.transforms.recipe import Recipe, load_recipe

#: With fewer steps in its last round, a ranking says little.
_FEW_STEPS = 20
#: A network that gains this many points on clean data in its last round is still learning.
_STILL_LEARNING = 8.0
_NAMES = {
    "noise": "Gaussian noise",
    "affine": "a random affine",
    "colorjitter": "colour jitter",
    "trivialaugment": "TrivialAugment",
    "randconv": "RandConv",
    "gin": "GIN",
    "gain-noise": "gain and noise",
    "slnp": "SLNPAugment",
    "stylemod": "StyleModAugment",
}


def in_words(candidate: str) -> str:
    def words(step: Step) -> str:
        given = [f'"{step.weights}"'] * bool(step.weights) + [
            f"{x}={y:g}" for x, y in step.options.items()
        ]
        return _NAMES[step.transform] + (f" ({', '.join(given)})" if given else "")

    return ", then ".join(map(words, steps_of(candidate))) or "no augmentation"


@dataclass(frozen=True)
class Tuning:
    """`str(tuning)` is the verdict. `chosen` names the recipe as a method of a benchmark."""

    out: Path
    menu: Menu
    request: Request
    measured: Measurements
    #: That of the clips, for audio.
    sample_rate: int | None = None

    @property
    def standings(self) -> list[Standing]:
        """Those of the last round, from the best."""
        return rank(self.measured.rounds[-1].scores, self.request.expect)

    @property
    def chosen(self) -> str:
        return self.menu.default if self._falls_back else self._leaders[0]

    @property
    def _falls_back(self) -> bool:
        """Any augmentation slows a network that is still learning, so no ranking can be trusted."""
        rounds = self.measured.rounds
        clean = [statistics.fmean(x.scores[NONE][CLEAN]) for x in rounds[-2:]]
        learning = clean[-1] - clean[0] > _STILL_LEARNING or rounds[-1].steps < _FEW_STEPS
        return learning and self.menu.default in rounds[0].candidates

    @property
    def recipe(self) -> Recipe:
        return load_recipe(self.out)

    @property
    def _leaders(self) -> list[str]:
        return leaders(self.standings, self.request.max_source_drop, self.menu.candidates)

    def __str__(self) -> str:
        return "\n\n".join([*self._verdict(), self._lines()])

    def markdown(self, proxy: Proxy) -> str:
        settings, source = proxy.experiment.settings, proxy.experiment.train
        method = (
            f"The probe, a {settings.backbone}, was trained on {len(source):,} of your samples for "
            f"{self.measured.probe_steps} steps, and then further with each candidate. The better "
            "half, at least two, went on to each next round beside no augmentation. It took "
            f"{self.measured.seconds / 60:.1f} minutes. "
            f"Figures are {proxy.experiment.task.metric} in % on {self.measured.distinct} "
            "held-out samples, under applied shifts and not on real domains."
        )
        blocks = [
            f"# Recipe for {plain(source.name)}",
            *map(plain, self._verdict()),
            f"```python\n{self._lines()}\n```",
            f"![Samples, and their views]({PREVIEW_FILE})",
            "## Ranking",
            plain(method),
            "A gain is over no augmentation, estimated from the families that the candidate did "
            "not train on and from those that you expect. ± is one standard error over the "
            "samples, and leaves out the luck of a training run. The change on clean data is from "
            "no augmentation in the same round. The probe's score on a candidate's views is in "
            "per cent of its score on clean samples.",
            table(self._ranking()),
            "## Under each family",
            "In each candidate's last round. Compare only rows of one round. Brackets mark a "
            "family that the candidate trained on.",
            table(self._families()),
            "## Which changes keep the labels",
            "In per cent of what a network gets right on clean samples, beyond chance.",
            table(self._checks()),
        ]
        return "\n\n".join(blocks) + "\n"

    def _verdict(self) -> list[str]:
        lines, measured = self._choice(), self.measured
        lines += [
            f"The classes differ by {self.menu.families[name].cue}, so nothing may change that."
            for name, check in measured.checks.items()
            if check.destroys
        ]
        if not all(check.judged for check in measured.checks.values()):
            lines.append(
                "The network learned too little to tell which changes destroy your labels. If "
                "colour or the like decides a class, say so with --keep."
            )
        if measured.distinct < CHUNKS * measured.chunk:
            lines.append(
                f"Only {measured.distinct} samples could be held out, so each ± is too small."
            )
        return lines

    def _choice(self) -> list[str]:
        if self._falls_back:
            return [
                f"Chosen: {in_words(self.chosen)}, which is the manual's default for such data.",
                "The network was still learning when the time ran out, so the ranking and the "
                "changes on clean data mean little. Give more --minutes for a measured choice.",
            ]
        chosen, *close = self._leaders
        own = next(x for x in self.standings if x.candidate == chosen)
        lines = [f"Chosen: {in_words(chosen)}."]
        if chosen == NONE:
            lines[0] += " Nothing that is allowed was clearly better."
        else:
            lines[0] += (
                f" It gains {_figure(own.gain)} points under shifts, and changes the clean source "
                f"by {own.change.mean + 0:+.1f}."
            )
            if not any(step.weights for step in steps_of(chosen)):
                lines[0] += " It is a baseline, which did as well as our weights here, or better."
        if close:
            lines.append(
                f"It is within noise of {'; '.join(map(in_words, close))}, and is the milder."
            )
        best = self.standings[0]
        if not best.is_within(self.request.max_source_drop):
            lines.append(
                f"A larger --max-source-drop would allow {in_words(best.candidate)}, which gains "
                f"{best.gain.mean:.1f} and loses {best.drop.mean:.1f} on the clean source."
            )
        if self.measured.rounds[-1].steps < _FEW_STEPS:
            lines.append(
                "There was time for very few steps, so trust this little. Give more --minutes."
            )
        return lines

    def _lines(self) -> str:
        rate = f", sample_rate={self.sample_rate}" if self.sample_rate else ""
        return (
            "from sdg_transforms import load_recipe\n\n"
            f"augment = load_recipe({json.dumps(self.out.as_posix(), ensure_ascii=False)}{rate})"
            "  # in the training pipeline only"
        )

    def _latest(self) -> dict[str, tuple[int, Standing]]:
        """Each candidate's last round and its standing there, from the best."""
        latest: dict[str, tuple[int, Standing]] = {}
        for number, round_ in reversed(list(enumerate(self.measured.rounds))):
            for standing in rank(round_.scores, self.request.expect):
                latest.setdefault(standing.candidate, (number, standing))
        return latest

    def _ranking(self) -> list[list[str]]:
        rows = [["candidate", "gain", "on clean data", "probe on its views", "outcome"]]
        kept, latest = self.measured.kept, self._latest()
        for name, (number, x) in latest.items():
            outcome = "chosen; " * (name == self.chosen) + f"reached round {number + 1}"
            outcome += (
                ""
                if x.is_within(self.request.max_source_drop)
                else "; loses too much on clean data"
            )
            rows.append(
                [in_words(name), _figure(x.gain), _figure(x.change), f"{kept[name]:.0f}%", outcome]
            )
        for name in (x for x in self.menu.candidates if x not in latest):
            banned = sorted(changes(name, self.menu) & forbidden(self.request, self.measured))
            rows.append(
                [
                    in_words(name),
                    "",
                    "",
                    f"{kept[name]:.0f}%",
                    f"not tried: changes {', '.join(banned)}",
                ]
            )
        return rows

    def _families(self) -> list[list[str]]:
        rows = [["candidate", "round", *self.measured.rounds[0].scores[NONE]]]
        for name, (number, _) in self._latest().items():
            means = {
                x: f"{statistics.fmean(y):.0f}"
                for x, y in self.measured.rounds[number].scores[name].items()
            }
            rows.append(
                [
                    in_words(name),
                    str(number + 1),
                    *(f"({y})" if x in trained_on(name) else y for x, y in means.items()),
                ]
            )
        return rows

    def _checks(self) -> list[list[str]]:
        return [["change", "for the probe", "after training on it", "labels"]] + [
            [
                name,
                f"{x.kept:.0f}",
                "" if x.relearned is None else f"{x.relearned:.0f}",
                ("destroyed" if x.destroys else "kept") if x.judged else "could not tell",
            ]
            for name, x in self.measured.checks.items()
        ]


def preview(proxy: Proxy, candidate: str) -> bytes:
    kind, rate = proxy.experiment.train.kind, proxy.experiment.settings.sample_rate
    recipe, rows = proxy.recipe(candidate), []
    with seeded("preview"):
        for sample in proxy.validation(CLEAN)[0][:6]:
            sample = sample[:1] if proxy.experiment.settings.grey else sample
            pictures = kind.pictures([sample, *(recipe(sample) for _ in range(7))], rate)
            rows.append(Row("", [Tile("" if n else "input", x) for n, x in enumerate(pictures)]))
    return grid_png(rows)


def _figure(estimate: Estimate) -> str:
    return f"{estimate.mean + 0:.1f} ± {estimate.error:.1f}"
