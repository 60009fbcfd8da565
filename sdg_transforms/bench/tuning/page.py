"""Present the result of `tune` as text, a Markdown report and a preview picture."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import torch

from sdg_transforms._core.markdown import plain, table
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.tuning.candidates import NONE, Menu, in_words
from sdg_transforms.bench.tuning.proxy import Proxy
from sdg_transforms.bench.tuning.ranking import Estimate, Standing, rank
from sdg_transforms.bench.tuning.search import Request
from sdg_transforms.bench.tuning.state import Measurements
from sdg_transforms.checkpoint.recipe import PREVIEW_FILE, read_recipe
from sdg_transforms.preview.grid import Row, Tile, grid_png
from sdg_transforms.transforms.recipe import Recipe, load_recipe

_ROWS, _VIEWS = 6, 7


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`. `recipe` is the chosen transform, and `str(tuning)` says why.

    `chosen` names that transform as a method for `run_bench`.
    """

    out: Path
    menu: Menu
    request: Request
    measured: Measurements
    #: The sample rate of the clips, for audio.
    sample_rate: int | None = None

    @property
    def standings(self) -> list[Standing]:
        """Rank the augmentations that were tried by their gain under simulated shifts, best first.

        If none was scored, list only the chosen one, with NaN scores.
        """
        unscored = Standing(self.chosen, torch.full([2], math.nan), Estimate(math.nan, math.nan))
        return rank(self.measured.scores, self.request.expect) or [unscored]

    @property
    def chosen(self) -> str:
        # An earlier release's pickle has its choice only in the recipe's file.
        return self.measured.chosen or str(read_recipe(self.out).tuning["chosen"])

    @property
    def recipe(self) -> Recipe:
        """Load the chosen transform. It takes images to be 2D, so pass a volume slice by slice."""
        if value_range := self.measured.image_options.get("value_range"):
            return load_recipe(self.out, value_range=value_range)
        return load_recipe(self.out)

    def __str__(self) -> str:
        return "\n\n".join([*self._verdict(), self._lines()])

    def markdown(self, proxy: Proxy) -> str:
        experiment = proxy.experiment
        blocks = [
            f"# Recipe for {plain(experiment.train.name)}",
            *map(plain, self._verdict()),
            f"```python\n{self._lines()}\n```",
            f"![Samples, and their views]({PREVIEW_FILE})",
        ]
        if len(self.standings) > 1:
            metric = "Dice" if experiment.task.dense else "balanced accuracy"
            head = ["candidate", "under simulated shifts", "on your own domain"]
            rows = [
                [in_words(x.candidate), str(x.gain), str(x.change)]
                for x in self.standings
                if x.candidate != NONE
            ]
            blocks += [
                "## Gains over no augmentation",
                f"Each candidate trained the same {plain(experiment.settings.backbone)} for "
                f"{self.measured.rounds[-1].steps} more steps. If the manual's recipe fell behind, "
                "it got a second try, three times as long in all. The simulated shifts change "
                f"{', '.join(self.menu.families)}. The figures are points of {metric} on "
                f"{len(experiment.validation)} held-out samples. ± is the noise: two standard "
                "errors, plus two points for the luck of a training run.",
                table([head, *rows]),
            ]
        return "\n\n".join(blocks) + "\n"

    def _verdict(self) -> list[str]:
        manual = ", the manual's recipe for such data" if self.chosen == self.menu.default else ""
        return [f"Chosen: {in_words(self.chosen)}{manual}.", *self.measured.reasons]

    def _lines(self) -> str:
        options = {"sample_rate": self.sample_rate} if self.sample_rate else {}
        arguments = [json.dumps(self.out.as_posix(), ensure_ascii=False)] + [
            f"{name}={json.dumps(value)}"
            for name, value in (options or self.measured.image_options).items()
        ]
        return (
            "from sdg_transforms import load_recipe\n\n"
            f"augment = load_recipe({', '.join(arguments)})  # in the training pipeline only"
        )


def preview(proxy: Proxy, chosen: str, default: str) -> bytes:
    """Render a PNG of held-out samples, each beside copies augmented by the `chosen` recipe.

    If that is "none", show the rejected `default` recipe instead. `proxy` supplies the samples.
    """
    candidate = default if chosen == NONE else chosen
    title = f"{'Rejected' if chosen == NONE else 'Chosen'}: {in_words(candidate)}"
    experiment, augment = proxy.experiment, proxy.augment(candidate)
    inputs, targets = proxy.held_out
    rows: list[Row] = []
    with seeded("preview"):
        for index in torch.linspace(0, len(inputs) - 1, min(_ROWS, len(experiment.validation))):
            copies = index.long().repeat(_VIEWS)
            samples = inputs[copies, :1] if experiment.settings.grey else inputs[copies]
            views = [samples[0], *augment(samples, targets[copies])]
            pictures = experiment.train.kind.pictures(views, experiment.settings.sample_rate)
            tiles = [Tile("" if n else "input", x) for n, x in enumerate(pictures)]
            rows.append(Row("" if rows else title, tiles))
    return grid_png(rows)
