"""Fit the light generator without class labels. This method is ours, and not in the papers.

For photos, a frozen ResNet measures style and content. For scans, content is the contrast of
labelled borders.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.checks import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms.checkpoint.config import BackboneName, ImageSize
from sdg_transforms.checkpoint.weights import Publishable, SavedNetwork, Weights, load_weights
from sdg_transforms.data.dataset import SMALL_SIDE, Format, SampleSet, classifier_side
from sdg_transforms.data.loading import Data
from sdg_transforms.geada.light.generator import LightGenerator
from sdg_transforms.geada.light.mapping import StyleMapping
from sdg_transforms.geada.light.prior import EFFECTS
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.pretrain.loop import Run, cosine_schedule, optimizer_step
from sdg_transforms.pretrain.networks import TORCHVISION_RESNET, ImageNetwork
from sdg_transforms.pretrain.patches import Patches, usual_shrink
from sdg_transforms.pretrain.settings import BatchSize, Settings

#: The weights that a fit starts from.
_START = "general-v2"
#: A view whose content agrees less than this with its image's is penalised.
_CONTENT_FLOOR = 0.75
#: The generator is saved after this many steps, so that a killed fit resumes.
_SAVE_EVERY = 50
_STYLE_LAYERS, _CONTENT_LAYER = ("layer1", "layer2"), "layer3"
#: Pixels are compared with those this far away, since a real border is a little blurred.
_REACH = 2


class Measures(NamedTuple):
    #: The RMS change of style, in units of its standard deviation over the data.
    distance: Tensor
    #: From 0 to 1: how evenly the changes of style point in all directions.
    coverage: Tensor
    #: The cosine between each view's content and its image's, (B·M,).
    content: Tensor


class FeatureTraining(Record):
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


def fit_stylemod(data: Data, **options: Any) -> StyleModFit:
    """Fit a `StyleModAugment` that changes style as much as it can while keeping the content.

    It starts from `general-v2`, and turns each of its effects up or down. Content is measured by a
    pretrained ResNet's features or, if the images have masks, by the contrast at their borders.

    Args:
        data: Images in a folder, a manifest or a `Dataset`. Their classes are not used.
        **options: `out`, `device` and the other keywords of `sdg_transforms.pretrain`, and settings
            such as `steps` and `size`. Under `torchrun`, every process makes the same fit.
    """
    run = Run("stylemod", StyleModSettings, **options)
    run.read(data, masks=run.settings.use_labels, ignore_index=run.settings.ignore_index)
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
            self.loader = run.loader(partial(patches.batch, device=torch.device("cpu")))
        else:
            self.loader = run.loader(partial(samples.batch, form=Format(settings.size)))
            self.perception = Perception(settings.backbone, settings.size, settings.pretrained)
            self.perception.to(run.device).calibrate(self.loader.stream(self.rows[:256].split(16)))

    def measure(self, batch: Any) -> Measures:
        """Measure two views of each image of a batch, which may be (images, masks)."""
        images = batch[0] if self.run.samples.masks else batch
        views = self.generator.render(images.repeat_interleave(2, dim=0))[0].unflatten(0, (-1, 2))
        if self.run.samples.masks:
            return measure_borders(images, batch[1], views)
        return self.perception.measure(images, views)

    def train(self) -> None:
        run, settings = self.run, self.settings
        run.announce(f"at {settings.size} px", run.samples, self.held_out)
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


def describe_changes(mapping: StyleMapping) -> str:
    """Say which effects a fit turned up or down, by their mean size over many views."""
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


class Perception(nn.Module):
    """A frozen ResNet. Its early layers' moments are an image's style, and a later map content."""

    def __init__(self, backbone: str, size: int, pretrained: bool) -> None:
        super().__init__()
        self.network = ImageNetwork(backbone, 1, size, pretrained)
        if not hasattr(self.network.backbone, _CONTENT_LAYER):
            raise ValueError(f"Style and content are read off a ResNet, and {backbone} is none.")
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        resnet: Any = self.network.backbone
        x = (images - self.network.mean) / self.network.std
        x = resnet.maxpool(resnet.act1(resnet.bn1(resnet.conv1(x))))
        statistics = []
        for name in _STYLE_LAYERS:
            x = getattr(resnet, name)(x)
            variance, mean = torch.var_mean(x, (2, 3), correction=0)
            statistics += [mean, (variance + 1e-5).sqrt()]
        content = getattr(resnet, _CONTENT_LAYER)(x)
        return torch.cat(statistics, dim=1), content - content.mean((2, 3), keepdim=True)

    def calibrate(self, batches: Iterable[Tensor]) -> None:
        """Take the standard deviation of each style feature over `batches` as its unit."""
        self.deviation = torch.cat([self(images)[0] for images in batches]).std(0) + 1e-3

    def measure(self, images: Tensor, views: Tensor) -> Measures:
        """Measure how M styled copies (B, M, 3, H, W) of each image differ in style and content."""
        style, content = (x.repeat_interleave(views.shape[1], dim=0) for x in self(images))
        new_style, new_content = self(views.flatten(0, 1))
        change = (new_style - style) / self.deviation
        directions, count = F.normalize(change, dim=1), len(change)
        overlap = ((directions @ directions.T).square().sum() - count) / (count * (count - 1))
        agreement = torch.cosine_similarity(content.flatten(1), new_content.flatten(1))
        return Measures((change.square().mean(1) + 1e-6).sqrt().mean(), 1 - overlap, agreement)


def border_contrast(images: Tensor, masks: Tensor, classes: int) -> Tensor:
    """Measure how visible each class's border is: (B, C, H, W), (B, H, W) → (B, classes).

    The contrast is the mean difference of pixel pairs across the border, divided by that of nearby
    pairs with the same label. It is 1 for an invisible border, and NaN if there is no border.
    """
    sums = []
    for x, labels in ((images, masks), (images.mT, masks.mT)):
        steps = ((x[:, :, _REACH:] - x[:, :, :-_REACH]).square().sum(1, True) + 1e-8).sqrt()
        member = F.one_hot(labels, classes).movedim(3, 1).to(x)
        across = (member[:, :, _REACH:] - member[:, :, :-_REACH]).abs()
        near = F.avg_pool2d(across, 4 * _REACH + 1, 1, 2 * _REACH) > 0
        beside = near * (1 - across.amax(1, True))
        sums.append(torch.stack([y.sum((2, 3)) for w in (across, beside) for y in (w * steps, w)]))
    across, crossings, beside, pairs = sums[0] + sums[1]
    contrast = (across / crossings.clamp(min=1)) / (beside / pairs.clamp(min=1) + 1e-3)
    return contrast.where(crossings > 0, torch.nan)


def measure_borders(images: Tensor, masks: Tensor, views: Tensor) -> Measures:
    """Measure two `views` (B, 2, 3, H, W) of each image, whose classes are `masks` (B, H, W).

    In the result, `distance` is the mean fraction of a copy's variance that no linear function of
    its image explains, and `coverage` is the same between the two copies. `content` has, for each
    copy and visible border, the fraction of the border's log contrast that remains, up to 1.
    """
    classes = int(masks.max()) + 1
    before = border_contrast(images, masks, classes).repeat_interleave(2, dim=0)
    after = border_contrast(views.flatten(0, 1), masks.repeat_interleave(2, dim=0), classes)
    visible = before > 1.1
    content = after[visible].log() / before[visible].log().clamp(min=0.3)
    content = content.clamp(max=1) if len(content) else images.new_ones(1)
    distance = _unexplained(views, images[:, None].expand_as(views))
    return Measures(distance, _unexplained(views[:, 0], views[:, 1]), content)


def _unexplained(first: Tensor, second: Tensor) -> Tensor:
    """Compute 1 − r², the fraction of the variance of `first` that `second` does not explain."""
    x, y = (F.avg_pool2d(z.flatten(0, -4), 2).flatten(2) for z in (first, second))
    x, y = x - x.mean(2, True), y - y.mean(2, True)
    return (1 - torch.cosine_similarity(x, y, dim=2).square()).mean() + 1e-3
