"""Fit the light generator on images, with or without masks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from sdg_transforms._core.records import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable, Weights
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import SMALL_SIDE, Format, classifier_side
from sdg_transforms.data.loading import Data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.geada.light.generator import LightGenerator
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.pretrain.backbones import TORCHVISION_RESNET
from sdg_transforms.pretrain.batches import BatchLoader
from sdg_transforms.pretrain.loop import Objective
from sdg_transforms.pretrain.optimisation import cosine_schedule, optimizer_step
from sdg_transforms.pretrain.patches import Patches, usual_shrink
from sdg_transforms.pretrain.resuming import State
from sdg_transforms.pretrain.settings import BatchSize, Settings
from sdg_transforms.pretrain.stylemod.measures import (
    Measures,
    Perception,
    generator_loss,
    measure,
    measure_borders,
)

_MOST_HELD_OUT = 64
#: The generator is saved after this many steps, so that a killed fit resumes.
_SAVE_EVERY = 50


class FeatureTraining(Record):
    """Settings for training the style generator: its steps, inputs, loss and optimiser."""

    steps: Count = 300  #: Training steps. With masks: 600.
    batch_size: BatchSize = 4  #: Images in a step. With masks: 8.
    size: config.ImageSize = 96  #: The images' side in pixels. Small images: 32. With masks: 48.
    learning_rate: Positive = 0.02  #: The generator's learning rate.
    #: The frozen ResNet whose features measure style and content.
    backbone: config.BackboneName = TORCHVISION_RESNET
    pretrained: bool = True  #: Download the backbone's weights.
    content_weight: NonNegative = 8.0  #: The weight of keeping the image's content.
    coverage_weight: NonNegative = 1.0  #: The weight of making the style changes diverse.
    train_generator: bool = True  #: False leaves the generator untrained, as a control.
    #: The mask value of pixels that belong to no class.
    ignore_index: Annotated[int | None, ADDED] = None


class LightDesign(Record):
    """Settings for the generator's chances."""

    design: Literal["light"] = "light"  #: The only design that this fit makes.
    inversion: Fraction = 0.15  #: The probability of a negative.
    drawings: Fraction = 0.15  #: The probability of a line drawing. Small images, or masks: 0.
    default_p: Fraction = 0.8  #: The transform's default `p`, which is saved with the weights.


class StyleModSettings(LightDesign, FeatureTraining, Settings):
    groups: ClassVar[dict[str, type[Record]]] = {
        "training": FeatureTraining,
        "generator": LightDesign,
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "quick": {"steps": 5}}

    def for_data(self, samples: SampleSet) -> Self:
        self.require_images(samples, "StyleMod")
        if samples.masks:
            return self.with_defaults(size=48, steps=600, batch_size=8, drawings=0.0)
        sized = self.with_defaults(size=classifier_side(samples.extent))
        return sized.with_defaults(drawings=0.0) if sized.size <= SMALL_SIDE else sized


@dataclass(frozen=True)
class StyleModFit(Publishable):
    """The result of `fit_stylemod`. It makes no `crop`: use `XCrop.for_dataset`."""

    augment: StyleModAugment
    crop: None = None

    def _parts(self) -> list[SavedNetwork]:
        return self.augment._parts()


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
    contrast at the masks' borders.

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
        **settings: `steps`, `size`, `seed` or any other setting in `docs/api.md`.
    """
    chosen = StyleModSettings.resolve(preset, config, settings)
    objective = StyleObjective(chosen)
    return objective.fit(data, columns, device, workers, distributed, out, overwrite, progress)


class StyleObjective(Objective[StyleModSettings, StyleModFit]):
    """The StyleMod fit, which trains a generator to change style strongly but keep content."""

    name = part = "stylemod"

    def reading_options(self) -> dict[str, Any]:
        return {"masks": self.settings.use_labels, "ignore_index": self.settings.ignore_index}

    def load(self, folder: Path) -> StyleModFit:
        return StyleModFit(StyleModAugment.from_pretrained(folder))

    def prepare(self, saved: State) -> None:
        settings, samples, device = self.settings, self.samples, self.processes.device
        self.rows, self.held_out = samples.split(_MOST_HELD_OUT)
        self.generator = LightGenerator(settings.drawings, settings.inversion).to(device)
        if samples.masks:
            patches, cpu = (
                Patches(samples, settings.size, usual_shrink(samples, settings.size)),
                torch.device("cpu"),
            )
            self.loader = BatchLoader(
                lambda rows: _with_mask(*patches.batch(rows, cpu)), device, self.workers
            )
            return
        self.loader = BatchLoader(
            partial(samples.batch, form=Format(settings.size)), device, self.workers
        )
        self.perception = Perception(settings.backbone, settings.size, settings.pretrained).to(
            device
        )
        with torch.no_grad():
            styles = [self.perception(x)[0] for x in self.loader.stream(self.rows[:256].split(16))]
        self.deviation = torch.cat(styles).std(0) + 1e-3

    def measure(self, batch: Tensor) -> Measures:
        """Measure two views of each image. A mask, if there is one, is the fourth channel."""
        views = self.generator.render(batch[:, :3].repeat_interleave(2, dim=0))[0].unflatten(
            0, (-1, 2)
        )
        if self.samples.masks:
            return measure_borders(batch[:, :3], batch[:, 3].long(), views)
        return measure(self.perception, self.deviation, batch, views)

    def train(self, saved: State) -> Iterator[tuple[State, str]]:
        settings, device = self.settings, self.processes.device
        self.display.say(
            f"Fitting at {settings.size} px on {device}: {len(self.rows):,} images, "
            f"and {len(self.held_out)} held out"
        )
        self.generator.load_state_dict(saved or self.generator.state_dict())
        if not self.report:
            yield self._evaluate(0)
        while settings.train_generator and (first := int(self.report[-1]["step"])) < settings.steps:
            steps = range(first, min(first + _SAVE_EVERY, settings.steps))
            with seeded_stage(device, settings.seed, "steps", first):
                self._train_steps(steps)
            yield self._evaluate(steps.stop)

    def _train_steps(self, steps: range) -> None:
        """Run the training `steps` with a new Adam, so that resuming needs only the weights."""
        settings, rows = self.settings, self.rows
        optimiser = torch.optim.Adam(
            self.generator.parameters(), settings.learning_rate, betas=(0.5, 0.95)
        )
        schedule = cosine_schedule(optimiser, settings.steps, 0.03, steps.start)
        batches = [rows[torch.randperm(len(rows))[: settings.batch_size]] for _ in steps]
        tracked = self.display.track(steps, "Generator")
        for step, images in zip(tracked, self.loader.stream(batches), strict=True):
            measures = self.measure(images)
            loss = generator_loss(measures, settings.content_weight, settings.coverage_weight)
            optimizer_step(loss, optimiser, 1.0, f"the generator, at step {step + 1},")
            schedule.step()

    def _evaluate(self, step: int) -> tuple[State, str]:
        with seeded_stage(self.processes.device, self.settings.seed, "evaluation"), torch.no_grad():
            batches = self.loader.stream(self.held_out.split(8))
            rows = [[x.mean() for x in self.measure(batch)] for batch in batches]
        means = dict(zip(Measures._fields, torch.tensor(rows).mean(0).tolist(), strict=True))
        self.report.append({"step": step} | means)
        line = "style distance {distance:.2f}, coverage {coverage:.2f}, content {content:.2f}"
        return self.generator.state_dict(), f"Step {step}: {line.format(**means)}"

    def result(self) -> StyleModFit:
        settings = self.settings
        outside = settings.backbone if settings.pretrained and not self.samples.masks else None
        origin = self.origin(size=settings.size, pretrained_network=outside)
        architecture = config.LightArchitecture(
            drawings=settings.drawings, inversion=settings.inversion
        )
        weights = Weights(self.generator, architecture, origin)
        return StyleModFit(StyleModAugment(weights=weights, p=settings.default_p))


def _with_mask(images: Tensor, masks: Tensor) -> Tensor:
    return torch.cat([images, masks[:, None]], dim=1)
