"""Fit a style generator, and optionally a subject finder, on images with or without masks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.loading import Data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.nn.stylemod.earlier.finder import THUMBNAIL
from sdg_transforms.pretrain.loop import Objective, State
from sdg_transforms.pretrain.stylemod.earlier.finder import (
    distilled_finder,
    stored_finder,
    subject_crop,
)
from sdg_transforms.pretrain.stylemod.earlier.teacher import TEACHER
from sdg_transforms.pretrain.stylemod.measuring import by_borders, by_features
from sdg_transforms.pretrain.stylemod.objective import Measures, generator_loss
from sdg_transforms.pretrain.stylemod.settings import StyleModSettings
from sdg_transforms.training.optimisation import cosine_schedule, optimizer_step
from sdg_transforms.transforms.publishing import Publishable
from sdg_transforms.transforms.stylemod import StyleModAugment
from sdg_transforms.transforms.weights import Weights
from sdg_transforms.transforms.xcrop import XCrop

_MOST_HELD_OUT = 64
#: The generator is saved after this many steps, so that a killed fit resumes.
_SAVE_EVERY = 50


@dataclass(frozen=True)
class StyleModFit(Publishable):
    """The transforms from `fit_stylemod`, which are saved and pushed together."""

    augment: StyleModAugment
    #: None unless the generator has a subject finder.
    crop: XCrop | None

    def _parts(self) -> list[SavedNetwork]:
        return [*self.augment._parts(), *(self.crop._parts() if self.crop else [])]


def fit_stylemod(
    data: Data,
    *,
    preset: str | None = None,
    config: Source | None = None,
    columns: Columns | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    distributed: bool = True,
    out: Source | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> StyleModFit:
    """Fit a `StyleModAugment` that changes style as much as it can while keeping the content.

    Content is measured by a pretrained ResNet's features or, if the images have masks, by the
    contrast at the masks' borders. `design="light"` uses the architecture of the `general`
    weights. The default uses that of `photos` or, given masks, of `scans`.

    Args:
        data: Images in a folder, a manifest or a `Dataset`. Their classes are not used.
        preset: "quick".
        config: A TOML file of settings, which override the preset's.
        columns: A manifest's nonstandard column names, as in `{"label": "diagnosis"}`.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        workers: The number of data-loading processes; by default up to 8 with a GPU, and else 0.
        distributed: Under `torchrun`, every process makes the same fit, and one writes it.
        out: A folder for the checkpoint. Progress is saved there, and the same call resumes.
        overwrite: Replace StyleMod weights, or another unfinished fit, in `out`.
        progress: Show progress and the result on standard error.
        **settings: `steps`, `finder`, `seed` or any other setting in `docs/api.md`.
    """
    chosen = StyleModSettings.resolve(preset, config, settings)
    objective = StyleObjective(chosen)
    return objective.fit(data, columns, device, workers, distributed, out, overwrite, progress)


class StyleObjective(Objective[StyleModSettings, StyleModFit]):
    """The StyleMod fit, which trains a generator to change style strongly but keep content.

    It saves every 50 steps.
    """

    name = part = "stylemod"
    finder_origin: Origin | None = None

    def reading_options(self) -> dict[str, Any]:
        return {"masks": self.settings.use_labels, "ignore_index": self.settings.ignore_index}

    def load(self, folder: Path) -> StyleModFit:
        crop = XCrop.from_pretrained(folder) if self.settings.subject == "finder" else None
        return StyleModFit(StyleModAugment.from_pretrained(folder), crop)

    def prepare(self, saved: State) -> None:
        settings, samples, device = self.settings, self.samples, self.processes.device
        self.rows, self.held_out = samples.split(_MOST_HELD_OUT)
        self.generator = StyleModAugment.build_network(settings.generator_architecture()).to(device)
        measuring = by_borders if samples.masks else by_features
        self.loader, self.measure = measuring(samples, self.rows, settings, device, self.workers)

    def train(self, saved: State) -> Iterator[tuple[State, str]]:
        settings, device = self.settings, self.processes.device
        self.display.say(
            f"Fitting at {settings.size} px on {device}: {len(self.rows):,} images, "
            f"and {len(self.held_out)} held out"
        )
        if settings.subject == "finder":
            self._add_finder(resumed=bool(saved))
        self.generator.to(device).load_state_dict(saved or self.generator.state_dict())
        if not self.report:
            yield self._evaluate(0)
        while settings.train_generator and (first := int(self.report[-1]["step"])) < settings.steps:
            steps = range(first, min(first + _SAVE_EVERY, settings.steps))
            with seeded_stage(device, settings.seed, "steps", first):
                self._train_steps(steps)
            yield self._evaluate(steps.stop)

    def _add_finder(self, resumed: bool) -> None:
        settings, device = self.settings, self.processes.device
        if settings.finder != "distil":
            self.generator.finder, self.finder_origin = stored_finder(settings.finder)
            return
        self.finder_origin = settings.origin(
            self.samples, size=THUMBNAIL, pretrained_network=TEACHER
        )
        if not resumed:
            with seeded_stage(device, settings.seed, "finder"):
                self.generator.finder = distilled_finder(
                    self.samples, settings, device, self.workers, self.display
                )

    def _train_steps(self, steps: range) -> None:
        """Run the training `steps` with a new Adam, so that resuming needs only the weights."""
        settings, rows = self.settings, self.rows
        weights = [
            x for name, x in self.generator.named_parameters() if not name.startswith("finder.")
        ]
        optimiser = torch.optim.Adam(weights, settings.learning_rate, betas=(0.5, 0.95))
        schedule = cosine_schedule(optimiser, settings.steps, 0.03, steps.start)
        batches = [rows[torch.randperm(len(rows))[: settings.batch_size]] for _ in steps]
        tracked = self.display.track(steps, "Generator")
        for step, images in zip(tracked, self.loader.stream(batches), strict=True):
            measures = self.measure(self.generator, images)
            loss = generator_loss(measures, settings.content_weight, settings.coverage_weight)
            optimizer_step(loss, optimiser, 1.0, f"the generator, at step {step + 1},")
            schedule.step()

    def _evaluate(self, step: int) -> tuple[State, str]:
        with seeded_stage(self.processes.device, self.settings.seed, "evaluation"), torch.no_grad():
            batches = self.loader.stream(self.held_out.split(8))
            rows = [[x.mean() for x in self.measure(self.generator, batch)] for batch in batches]
        means = dict(zip(Measures._fields, torch.tensor(rows).mean(0).tolist(), strict=True))
        self.report.append({"step": step} | means)
        line = "style distance {distance:.2f}, coverage {coverage:.2f}, content {content:.2f}"
        return self.generator.state_dict(), f"Step {step}: {line.format(**means)}"

    def result(self) -> StyleModFit:
        settings, finder_origin = self.settings, self.finder_origin
        outside = [
            settings.backbone if settings.pretrained and not self.samples.masks else None,
            finder_origin.pretrained_network if finder_origin else None,
        ]
        networks = ", ".join(filter(None, outside)) or None
        origin = self.origin(size=settings.size, pretrained_network=networks)
        weights = Weights(self.generator, settings.generator_architecture(), origin)
        crop = None
        if finder_origin:
            crop = subject_crop(self.generator.get_submodule("finder"), finder_origin)
        return StyleModFit(StyleModAugment(weights=weights, p=settings.default_p), crop)
