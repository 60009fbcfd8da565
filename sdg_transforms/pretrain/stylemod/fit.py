"""Fit the light generator on images, with or without masks."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from sdg_transforms._core.records import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms.checkpoint.config import BackboneName, ImageSize
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable, Weights, load_weights
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import SMALL_SIDE, Format, classifier_side
from sdg_transforms.data.loading import Data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.geada.light.generator import LightGenerator
from sdg_transforms.geada.light.mapping import StyleMapping
from sdg_transforms.geada.light.prior import EFFECTS
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.pretrain.backbones import TORCHVISION_RESNET
from sdg_transforms.pretrain.loop import Run
from sdg_transforms.pretrain.optimisation import cosine_schedule, optimizer_step
from sdg_transforms.pretrain.patches import Patches, usual_shrink
from sdg_transforms.pretrain.settings import BatchSize, Settings
from sdg_transforms.pretrain.stylemod.measures import Measures, Perception, measure_borders

#: The weights that a fit starts from.
_START = "general-v2"
#: A view whose content agrees less than this with its image's is penalised.
_CONTENT_FLOOR = 0.75
#: The generator is saved after this many steps, so that a killed fit resumes.
_SAVE_EVERY = 50


class FeatureTraining(Record):
    """Settings for training the style generator: its steps, inputs, loss and optimiser."""

    steps: Count = 300  #: Training steps. With masks: 600.
    batch_size: BatchSize = 4  #: Images in a step. With masks: 8.
    size: ImageSize = 96  #: The images' side in pixels. Small images: 32. With masks: 48.
    learning_rate: Positive = 0.02  #: The generator's learning rate.
    #: The frozen ResNet whose features measure style and content.
    backbone: BackboneName = TORCHVISION_RESNET
    pretrained: bool = True  #: Download the backbone's weights.
    content_weight: NonNegative = 8.0  #: The weight of keeping the image's content.
    coverage_weight: NonNegative = 1.0  #: The weight of making the style changes diverse.
    train_generator: bool = True  #: False leaves the generator untrained, as a control.
    #: The mask value of pixels that belong to no class.
    ignore_index: Annotated[int | None, ADDED] = None


class LightDesign(Record):
    """Settings for how often the generator makes each kind of view."""

    design: Literal["light"] = "light"  #: The only design that this fit makes.
    inversion: Fraction = 0.098  #: The probability of a negative.
    drawings: Fraction = 0.15  #: The probability of a line drawing. Small images, or masks: 0.
    default_p: Fraction = 0.758  #: The transform's default `p`, which is saved with the weights.


class StyleModSettings(LightDesign, FeatureTraining, Settings):
    """All settings of `fit_stylemod`. The defaults shown are for photos."""

    groups: ClassVar = {"training": FeatureTraining, "generator": LightDesign}
    presets: ClassVar = {"default": {}, "quick": {"steps": 5}}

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

    It starts from `general-v2`, and turns each of its effects up or down. Content is measured by a
    pretrained ResNet's features or, if the images have masks, by the contrast at their borders.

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
    run = Run("stylemod", chosen, device, workers, distributed, out, overwrite, progress)
    run.read(data, columns=columns, masks=chosen.use_labels, ignore_index=chosen.ignore_index)
    if folder := run.resume():
        return StyleModFit(StyleModAugment.from_pretrained(folder))
    with run.seeded("data"):
        trainer = StyleTrainer(run)
    trainer.train()
    chosen = run.settings
    outside = chosen.backbone if chosen.pretrained and not run.samples.masks else None
    origin = run.origin(size=chosen.size, pretrained_network=outside)
    weights = Weights(trainer.generator, trainer.architecture, origin)
    run.finish(fit := StyleModFit(StyleModAugment(weights=weights, p=chosen.default_p)))
    run.display.say(describe_changes(trainer.generator.mapping))
    return fit


class StyleTrainer:
    """Train a light generator to change style strongly and variously, but to keep content."""

    def __init__(self, run: Run[StyleModSettings]) -> None:
        self.run, self.settings = run, run.settings
        settings, samples = run.settings, run.samples
        self.rows, self.held_out = samples.split(64)
        start = load_weights(_START, None, "stylemod", StyleModAugment.build_network)[0]
        chances = settings.model_dump(include={"drawings", "inversion"})
        self.architecture = start.architecture.model_copy(update=chances)
        self.generator = LightGenerator(**chances, mixture=self.architecture.mixture).to(run.device)
        self.generator.load_state_dict(run.saved or start.network.state_dict())
        if samples.masks:
            patches = Patches(samples, settings.size, usual_shrink(samples, settings.size))
            self.loader = run.loader(partial(_with_masks, patches))
        else:
            self.loader = run.loader(partial(samples.batch, form=Format(settings.size)))
            self.perception = Perception(settings.backbone, settings.size, settings.pretrained)
            self.perception.to(run.device).calibrate(self.loader.stream(self.rows[:256].split(16)))

    def measure(self, batch: Tensor) -> Measures:
        """Measure two views of each image. A mask, if there is one, is the fourth channel."""
        images = batch[:, :3]
        views = self.generator.render(images.repeat_interleave(2, dim=0))[0].unflatten(0, (-1, 2))
        if self.run.samples.masks:
            return measure_borders(images, batch[:, 3].long(), views)
        return self.perception.measure(images, views)

    def train(self) -> None:
        run, settings = self.run, self.settings
        run.display.say(
            f"Fitting at {settings.size} px on {run.device}: {len(self.rows):,} images, "
            f"and {len(self.held_out)} held out"
        )
        if not run.report:
            self._evaluate_and_save(0)
        last = settings.steps if settings.train_generator else 0
        for first in range(int(run.report[-1]["step"]), last, _SAVE_EVERY):
            steps = range(first, min(first + _SAVE_EVERY, last))
            with run.seeded("steps", first):
                self.train_steps(steps)
            self._evaluate_and_save(steps.stop)

    def train_steps(self, steps: range) -> None:
        """Run the training `steps` with a new Adam, so that resuming needs only the weights."""
        settings, rows, parameters = self.settings, self.rows, self.generator.parameters()
        optimiser = torch.optim.Adam(parameters, settings.learning_rate, betas=(0.5, 0.95))
        schedule = cosine_schedule(optimiser, settings.steps, 0.03, steps.start)
        batches = [rows[torch.randperm(len(rows))[: settings.batch_size]] for _ in steps]
        tracked = self.run.display.track(steps, "Generator")
        for step, images in zip(tracked, self.loader.stream(batches), strict=True):
            distance, coverage, content = self.measure(images)
            penalty = settings.content_weight * (_CONTENT_FLOOR - content).relu().mean()
            loss = penalty - distance.log() - settings.coverage_weight * coverage
            optimizer_step(loss, optimiser, 1.0, f"the generator, at step {step + 1},")
            schedule.step()

    def _evaluate_and_save(self, step: int) -> None:
        with self.run.seeded("evaluation"), torch.no_grad():
            batches = self.loader.stream(self.held_out.split(8))
            rows = [[x.mean() for x in self.measure(batch)] for batch in batches]
        means = dict(zip(Measures._fields, torch.tensor(rows).mean(0).tolist(), strict=True))
        self.run.report.append({"step": step} | means)
        line = "style distance {distance:.2f}, coverage {coverage:.2f}, content {content:.2f}"
        self.run.save_stage(self.generator.state_dict(), f"Step {step}: {line.format(**means)}")


def _with_masks(patches: Patches, rows: Tensor) -> Tensor:
    images, masks = patches.batch(rows, torch.device("cpu"))
    return torch.cat([images, masks[:, None]], dim=1)


def describe_changes(mapping: StyleMapping) -> str:
    """Say in one line which effects a fit turned up or down, and by what share of their size.

    An effect's factor differs from view to view, so this compares its mean size over many views.
    """
    uniform = torch.rand(4096, len(mapping.sizes), generator=torch.Generator().manual_seed(0))
    ramps = mapping.ramp_start + mapping.ramp_slope * (2 * uniform - 1)
    amounts = ramps.relu() ** mapping.ramp_power
    before = (amounts @ mapping.sizes).abs()
    after = before * (amounts @ mapping.rescale).tanh().exp2()
    changes = zip(EFFECTS, (after.sum(0) / before.sum(0) - 1).tolist(), strict=True)
    largest_first = sorted(changes, key=lambda change: -abs(change[1]))
    up = ", ".join(f"{name} {x:+.0%}" for name, x in largest_first if x >= 0.01)
    down = ", ".join(f"{name} {x:+.0%}" for name, x in largest_first if x <= -0.01)
    return f"Effects turned up: {up or 'none'}. Turned down: {down or 'none'}."
