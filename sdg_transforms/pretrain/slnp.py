"""Fit SLNP on images or audio. The settings' `#:` comments go into the manual."""

import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms._core.checks import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms._core.randomness import seeded_stage
from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.dataset import Format, SampleSet
from sdg_transforms.data.folders import list_audio
from sdg_transforms.data.items import read_response
from sdg_transforms.data.loading import Data
from sdg_transforms.pretrain.clusters import with_classes
from sdg_transforms.pretrain.loop import Run, optimizer_step
from sdg_transforms.pretrain.settings import BatchSize, Settings
from sdg_transforms.slnp import mmd
from sdg_transforms.slnp.augment import Level, SLNPAugment, build_level
from sdg_transforms.slnp.perturbation import Perturbation, sample_blend
from sdg_transforms.slnp.speech.channel import BANDS, ChannelPerturbation, ResponseFlow, band_of

# The paper's values, and then our departures from it, turned off.
_PAPER = {
    "steps": 200,
    "mmd_weight": 1.0,
    "budget": 1.0,
    "least_budget": 0.0001,
    "calibrate": False,
    **dict.fromkeys(["diversity_weight", "content_weight", "level_spread", "clip"], 0.0),
    **dict.fromkeys(["relative_mmd", "mean_noise", "antithetic", "blend_in_fit"], False),
    **dict.fromkeys(["multiscale", "soft_clamp", "alternate", "relative_level"], False),
}
_IMAGES = _PAPER | {"levels": 15, "max_log_scale": 7.0}
_AUDIO = _PAPER | {"levels": 3, "max_log_scale": 2.0, "sample_rate": 16000, "clip_seconds": 10.0}
_WAVEFORM_DEFAULTS = {"alpha": 0.3, "level_spread": 0.0, "budget": 0.3}
_CHANNEL_DEFAULTS = {"levels": 1, "layers": 2, "budget": 0.57, "level_spread": 0.7}
#: Views whose correlation with their input falls below this are penalised.
_CONTENT_FLOOR = 0.8
#: Scales the budget of unlabelled data, since clusters lie further apart than real classes.
_CLUSTER_BUDGET = 0.5
_SUMMARY = "Level {level}: MMD {measured_mmd:.4f}, target {target_mmd:.4f}, content {content:.2f}"
_RATE, _FFT = 48_000, 2**14
#: Spectra are normalised by their mean over this band in Hz, and floored 35 dB below that.
_VOICE, _FLOOR = (300.0, 3000.0), -4.0
#: Augments the spectra: the largest shift in bands, and the std of the log scale and of noise.
_SHIFT, _SCALE, _JITTER = 3.0, 0.3, 0.08
_STEPS, _BATCH = 300, 256


class LevelTraining(Record):
    levels: config.Levels = 4  #: K, the levels of strength. Each is a flow with its own target MMD.
    steps: Count = 80  #: Training steps for each level.
    batch_size: BatchSize = 16  #: Samples in a step.
    learning_rate: Positive = 0.005  #: The flows' learning rate.
    #: The strongest level's target MMD, as a multiple of ε_max, the limit that the nearest two
    #: classes set. Audio: 0.57. Waveform flows: 0.3.
    budget: Positive = 0.75
    train_flow: bool = True  #: False leaves the flows untrained, as a control.
    calibrate: Annotated[bool, ADDED] = True  #: Scale the noise so that it meets the target MMD.
    least_budget: Annotated[Positive, ADDED] = 0.04  #: The lower bound on ε_max.
    clip: Annotated[NonNegative, ADDED] = 1.0  #: The bound on the gradient's norm; 0 for none.


class ObjectiveWeights(Record):
    noise_weight: NonNegative = 0.01  #: λ₁, which rewards latent noise.
    mmd_weight: NonNegative = 1.0  #: λ₂, which holds the MMD at its target.
    diversity_weight: NonNegative = 0.3  #: Rewards views that differ from each other.
    content_weight: NonNegative = 10.0  #: Penalises low correlation with the input.
    relative_mmd: Annotated[bool, ADDED] = True  #: Divide the MMD's error by its target.
    #: Average the squared latent noise. False sums it.
    mean_noise: Annotated[bool, ADDED] = True
    #: Give a sample's two views opposite noise, δ and −δ.
    antithetic: Annotated[bool, ADDED] = True
    #: Compute the loss on views blended with the input.
    blend_in_fit: Annotated[bool, ADDED] = True


class FlowDesign(Record):
    layers: config.Layers = 4  #: The flow's coupling layers. Audio: 2.
    width: config.Width = 8  #: Channels of a coupling layer.
    max_log_scale: config.LogScale = 1.0  #: The bound on a coupling's log-scale.
    alpha: config.Factor = 0.1  #: α, the scale of the latent noise. Waveform flows: 0.3.
    bound: config.Factor = 1.0  #: The bound on S, the learned mean of the latent noise.
    multiscale: bool = True  #: Use noise at several scales. False uses the paper's white noise.
    min_blend: Fraction = 0.7  #: Views are blended with the input, at a weight from this to 1.
    soft_clamp: Annotated[bool, ADDED] = True  #: Bound the log-scales by tanh. False clamps them.
    #: Audio: swap the even and odd samples between coupling layers.
    alternate: Annotated[bool, ADDED] = True
    relative_level: Annotated[bool, ADDED] = True  #: Audio: scale clips to unit RMS for the flow.
    #: Audio, where it is the default: change the voice, room, microphone and noise, with one level.
    #: False, or `multiscale = false`, fits the paper's waveform flow.
    channel: Annotated[bool, ADDED] = False


class InputFormat(Record):
    #: The side in pixels. By default the images' median, up to 96.
    size: config.ImageSize | None = None
    #: The rate in Hz. By default the clips' median, up to 16 kHz.
    sample_rate: config.SampleRate | None = None
    #: The length of a training excerpt. By default the clips' median, up to 1 s.
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    #: Audio: the standard deviation of the random log gain, by default 0.7.
    level_spread: config.Amount | None = None


class SLNPSettings(InputFormat, FlowDesign, ObjectiveWeights, LevelTraining, Settings):
    """All settings of `fit_slnp`. The defaults shown are for images."""

    groups = {
        "training": LevelTraining,
        "objective": ObjectiveWeights,
        "flow": FlowDesign,
        "inputs": InputFormat,
    }
    presets = {
        "default": {},
        "quick": {"levels": 2, "steps": 10},
        "paper-pacs": _IMAGES | {"noise_weight": 1.0, "alpha": 0.05, "size": 224, "batch_size": 32},
        "paper-cifar": _IMAGES | {"noise_weight": 0.1, "alpha": 0.1, "size": 32, "batch_size": 128},
        "paper-tau": _AUDIO | {"noise_weight": 0.01, "alpha": 1.0, "batch_size": 100},
    }

    def for_data(self, samples: SampleSet) -> Self:
        Format.of(self).check(samples.modality, samples.name)
        if self.multiscale and not (self.soft_clamp and self.alternate and self.relative_level):
            raise ValueError("soft_clamp, alternate and relative_level stay on with multiscale.")
        if self.channel and not samples.rate:
            raise ValueError(f"channel and responses are for audio. {samples.name} holds images.")
        usual = asdict(Format.usual(samples.extent, samples.rate))
        filled = self.with_defaults(**usual, channel=bool(samples.rate and self.multiscale))
        if not samples.rate:
            return filled
        if filled.channel:
            return filled.with_defaults(**_CHANNEL_DEFAULTS)
        return filled.model_copy(update={"multiscale": False}).with_defaults(**_WAVEFORM_DEFAULTS)

    def architecture(self, modality: Any) -> config.SLNPArchitecture:
        fields = set(config.SLNPArchitecture.model_fields)
        shared = self.model_dump(include=fields, exclude_none=True)
        return config.SLNPArchitecture(modality=modality, voice=self.channel, **shared)


def fit_slnp(data: Data, *, responses: Source | None = None, **options: Any) -> SLNPAugment:
    """Fit an `SLNPAugment` on images or audio.

    Each level of strength is a normalising flow, trained so that noise in its latent space shifts
    the data by a target MMD (maximum mean discrepancy). The result's `origin.report` has each MMD.

    Args:
        data: A folder, a manifest or a `Dataset`, with or without classes.
        responses: A folder of microphones' impulse responses. Without it, the microphones are
            random equalisers.
        **options: `out`, `device` and the other keywords of `sdg_transforms.pretrain`, and settings
            such as `levels` and `steps`. The papers' presets are "paper-{pacs,cifar,tau}".
    """
    run = Run("slnp", SLNPSettings, **options)
    spectra = None if responses is None else read_responses(Path(responses).expanduser())
    run.settings = run.settings if spectra is None else run.settings.with_defaults(channel=True)
    run.read(data, sample_rate=run.settings.sample_rate)
    if folder := run.resume("" if spectra is None else spectra.tolist()):
        return SLNPAugment.from_pretrained(folder)
    with run.seeded("data"):
        trainer = LevelTrainer(run, spectra)
    levels = trainer.train()
    for line in run.report:
        _warn_of_bad_level(line)
    origin = run.origin(size=run.settings.size, sample_rate=run.settings.sample_rate)
    weights = Weights(levels, trainer.architecture, origin)
    rate, clipping = run.samples.rate, "rescale" if run.settings.channel else None
    run.finish(transform := SLNPAugment(weights=weights, sample_rate=rate, clipping=clipping))
    return transform


class LevelTrainer:
    """Train each level of strength to reach its target MMD, which the data's classes set."""

    def __init__(self, run: Run[SLNPSettings], responses: Tensor | None) -> None:
        self.run, self.settings, self.responses = run, run.settings, responses
        settings, form = run.settings, Format.of(run.settings)
        self.architecture = settings.architecture(run.samples.modality)
        #: Computes the feature maps on which MMD and content are measured.
        self.features = form.features(run.device)
        self.samples = with_classes(run.samples, form, run.display.track)
        self.rows, self.held_out = self.samples.split(256)
        self.loader = run.loader(partial(self.samples.batch, form=form))
        if not self.samples.rate:  # Audio is read as a new random excerpt each time.
            self.loader.hold(len(self.samples))
        geometry = self._class_geometry()
        self.bandwidth = geometry.bandwidth
        # ε_max is the paper's limit on the shift. A very small one is mostly sampling error.
        if geometry.epsilon_max < settings.least_budget:
            warn_of_fit(
                "The nearest two classes are hard to tell apart by MMD, so the views' strength is "
                f"set from the least ε_max, {settings.least_budget}, and not from your data. Look "
                "at a preview."
            )
        budget = settings.budget * (1 if run.samples.classes else _CLUSTER_BUDGET)
        largest = budget * max(geometry.epsilon_max, settings.least_budget)
        self.targets = mmd.linear_levels(largest, settings.levels)
        self.levels = nn.ModuleList(build_level(self.architecture) for _ in run.report)
        self.levels.load_state_dict(run.saved)

    def _class_geometry(self) -> mmd.ClassGeometry:
        groups = [group for group in self.samples.by_class(self.rows) if len(group) >= 2]
        groups = [groups[index] for index in torch.randperm(len(groups))[:32].tolist()]
        indices = torch.cat([group[: 1024 // len(groups)] for group in groups])
        shape = self.features(next(self.loader.stream([indices[:1]]))).shape[1:]
        features = torch.empty(len(indices), *shape, dtype=torch.float16)
        batches = self.loader.stream(indices.split(32))
        for rows, batch in zip(features.split(32), batches, strict=True):
            rows.copy_(self.features(batch))
        return mmd.class_geometry(features, self.samples.labels[indices])

    def train(self) -> nn.ModuleList:
        """Train the remaining levels, which the processes share out, and return all of them."""
        run, processes, count = self.run, self.run.processes, self.settings.levels
        run.announce(f"{count} level(s)", self.samples, self.held_out)
        for indices in processes.rounds(range(len(run.report), count)):
            own = [self.fit_level(index) for index in processes.own(indices)]
            for level, line in processes.gather_objects(own):
                self.levels.append(level)
                run.report.append(line)
                run.save_stage(self.levels.state_dict(), _SUMMARY.format(**line))
        return self.levels

    def fit_level(self, index: int) -> tuple[Level, dict[str, float]]:
        settings = self.settings
        # Levels are numbered from the weakest, and stored from the strongest as in the paper.
        number, target = settings.levels - index, self.targets[index]
        with self.run.seeded("level", index):
            level = build_level(self.architecture)
            responses = self.responses if settings.train_flow else None
            if responses is not None and isinstance(level, ChannelPerturbation):
                fit_response_flow(level.flow, responses)
            level.to(self.run.device).log_gain.requires_grad_(settings.calibrate)
            self._calibrate(level, target, self._some(48))
            if settings.train_flow and isinstance(level, Perturbation):
                self._train_flow(level, target, number)
            self._calibrate(level, target, self._some(256))
            measured, content = self.measure(level, self.held_out)
        line = {"level": number, "target_mmd": target, "measured_mmd": measured, "content": content}
        return level.cpu(), line

    def _some(self, count: int) -> Tensor:
        return self.rows[torch.randperm(len(self.rows))[:count]]

    def _train_flow(self, level: Perturbation, target: float, number: int) -> None:
        settings = self.settings
        optimiser = torch.optim.Adam(level.parameters(), settings.learning_rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
        batches = [self._some(settings.batch_size) for _ in range(settings.steps)]
        steps = self.run.display.track(range(1, settings.steps + 1), f"Level {number}")
        for step, batch in zip(steps, self.loader.stream(batches), strict=True):
            inputs, views, epsilon = self._views(level, batch)
            squared_mmd = mmd.paired_mmd_squared(inputs, views.flatten(0, 1), self.bandwidth)
            spread = (views[0] - views[1]).square().flatten(1).sum(1).mean() / self.bandwidth
            loss = mmd.level_loss(epsilon, squared_mmd, target, settings)
            loss = loss - settings.diversity_weight * ((spread + 1e-8).log() + level.entropy())
            lost = (_CONTENT_FLOOR - _correlation(inputs, views)).relu().mean()
            loss = loss + settings.content_weight * lost
            optimizer_step(loss, optimiser, settings.clip, f"level {number}, step {step},")
            schedule.step()

    def _views(self, level: Level, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features (B, ...) of a batch and (2, B, ...) of two views, and their noise ε.

        Opposite draws, δ and −δ, cancel the sampling error that would swamp a weak level's MMD.
        """
        noise = level.draw(batch)
        blend = sample_blend(self.settings.min_blend, len(batch)).to(batch.device)
        blend = blend if self.settings.blend_in_fit else torch.ones_like(blend)
        noise = torch.cat([noise, -noise if self.settings.antithetic else level.draw(batch)])
        views, epsilon = level(torch.cat([batch, batch]), noise, blend.repeat(2))
        return self.features(batch), self.features(views).unflatten(0, (2, -1)), epsilon

    @torch.no_grad()
    def measure(self, level: Level, indices: Tensor) -> tuple[float, float]:
        """Measure the MMD between samples and their views, and their mean correlation."""
        squares, contents = [], []
        for group in indices.tensor_split(math.ceil(len(indices) / 128)):
            chunks = [self._views(level, batch) for batch in self.loader.stream(group.split(8))]
            inputs = torch.cat([chunk[0] for chunk in chunks])
            views = torch.cat([chunk[1] for chunk in chunks], dim=1)
            squares.append(mmd.paired_mmd_squared(inputs, views.flatten(0, 1), self.bandwidth))
            contents.append(_correlation(inputs, views).mean())
        square, content = torch.stack(squares).mean(), torch.stack(contents).mean()
        return square.clamp(min=0).sqrt().item(), content.item()

    @torch.no_grad()
    def _calibrate(self, level: Level, target: float, indices: Tensor) -> None:
        """Find the gain that meets the target, by secant steps on log MMD against log gain."""
        slope, last = 1.5, None
        for _ in range(8 if self.settings.calibrate else 0):
            with seeded_stage(self.run.device, torch.initial_seed()):  # Always the same noise.
                error = math.log(max(self.measure(level, indices)[0] / target, 0.05))
            if abs(error) < 0.03 or not math.isfinite(error):
                return
            if last:
                slope = min(max((error - last[0]) / last[1], 0.5), 2.5)
            step = min(max(-error / slope, -1.5), 1.0)
            level.log_gain.add_(step).clamp_(-12, 5)
            last = error, step


def _correlation(inputs: Tensor, views: Tensor) -> Tensor:
    """Correlate inputs (B, C, H, W) with V augmented copies (V, B, C, H, W), giving (V, B)."""
    inputs, views = ((x - x.mean((-2, -1), keepdim=True)).flatten(-3) for x in (inputs, views))
    return torch.cosine_similarity(inputs, views, dim=-1)


def _warn_of_bad_level(line: dict[str, float]) -> None:
    error = line["measured_mmd"] / line["target_mmd"] - 1
    if abs(error) > 0.25:
        warn_of_fit(
            f"Level {line['level']} is off its MMD target by {error:+.0%} on held-out samples. "
            "More samples or steps bring it closer. Look at a preview."
        )
    if line["content"] < 0.5:
        warn_of_fit(
            f"Level {line['level']} erases content: its views correlate {line['content']:.2f} "
            "with their inputs. Lower `budget`, by keyword or in a --config file."
        )


def read_responses(folder: Path) -> Tensor:
    """Read a folder of N impulse responses as log amplitude spectra (N, BANDS)."""
    files = list_audio(folder)
    if len(files) < 4:
        raise ValueError(f"{folder} has {len(files)} impulse response(s), and a fit needs 4.")
    spectra = [torch.fft.rfft(read_response(x, _RATE), _FFT) for x in files]
    power = torch.stack([x.abs().square() for x in spectra])
    hertz = torch.fft.rfftfreq(_FFT, 1 / _RATE)
    weights = (1 - (band_of(hertz) - torch.arange(BANDS)[:, None]).abs()).relu()
    curves = (power @ weights.T / weights.sum(1) + 1e-20).log() / 2
    low, high = band_of(torch.tensor(_VOICE)).long().tolist()
    return (curves - curves[:, low:high].mean(1, keepdim=True)).clamp(min=_FLOOR)


def fit_response_flow(flow: ResponseFlow, responses: Tensor) -> None:
    many = _varied(responses, 16 * _BATCH)
    flow.mean.copy_(many.mean(0))
    flow.factor.copy_(torch.linalg.cholesky(many.T.cov()))
    optimiser = torch.optim.AdamW(flow.parameters(), 0.005, weight_decay=0.1)
    for _ in range(_STEPS):
        loss = -flow(_varied(responses, _BATCH))[1].mean() / BANDS
        optimizer_step(loss, optimiser, 1.0, "the flow of responses")


def _varied(responses: Tensor, count: int) -> Tensor:
    chosen = responses[torch.randint(len(responses), (count,))]
    across = torch.linspace(-1, 1, BANDS) + (2 * torch.rand(count, 1) - 1) * 2 * _SHIFT / BANDS
    grid = torch.stack([across, torch.zeros_like(across)], dim=2)[:, None]
    moved = F.grid_sample(chosen[:, None, None], grid, padding_mode="border", align_corners=True)
    scaled = moved[:, 0, 0] * (_SCALE * torch.randn(count, 1)).exp()
    return scaled + _JITTER * torch.randn(count, BANDS)
