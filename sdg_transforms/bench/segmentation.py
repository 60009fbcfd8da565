"""Segment images and volumes slice by slice, with a small U-Net (Ronneberger et al. 2015)."""

import itertools
import math
import re
import statistics
from contextlib import nullcontext
from functools import partial
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import box_blur, upsample_like
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import Score, Sites, Task
from sdg_transforms.data.dataset import SampleSet, as_rgb
from sdg_transforms.geada.drawings import distance_from_centre
from sdg_transforms.pretrain.patches import Patches, usual_shrink

OUTLINE_LEGEND = "true outlines in green, predicted ones in magenta, and both in white"
_UNET = re.compile(r"unet-(?P<width>\d{1,2})(-(?P<norm>instance|batch))?")
#: The network is convolutional, so it is tested in windows larger than its patches.
_WINDOW = 640
_OVERLAP = 64
#: The largest batch of small windows. A batch also has no more pixels than one large window.
_MOST_WINDOWS = 32
_WORST_CASES = 4
_OPTIMISER = {"batch_size": 8, "learning_rate": 0.01}
#: The fine detail is `_DETAIL_GAIN` × (image − its box blur of side `_DETAIL`).
_DETAIL, _DETAIL_GAIN = 9, 16


class Segmentation(Task):
    methods: ClassVar = ["none", "nnunet", "gin-one-view", "stylemod:weights=general-v2"]
    epochs = 40
    metric = "Dice"
    dense = True
    feeding: ClassVar = {"patches": "bicubic"}

    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        size = min(max(int(train.extent), 8), 64)
        scaled = settings.with_defaults(backbone="unet-8", size=size, **_OPTIMISER)
        if not _UNET.fullmatch(scaled.backbone) or scaled.drift:
            names = "unet-WIDTH, unet-WIDTH-instance or unet-WIDTH-batch, such as unet-8"
            raise ValueError(f"{train.name} has masks, so it takes no drift, and only {names}.")
        some = (train.read(n, None).content for n in range(0, len(train), len(train) // 16 + 1))
        grey = all(bool((x == x[:1]).all()) for x in some)
        if scaled.channels not in (None, train.channels):
            raise ValueError(f"{train.name} has {train.channels} channels. Leave channels out.")
        if train.channels != 3:
            scaled = scaled.with_defaults(channels=train.channels)
        return scaled.with_defaults(shrink=usual_shrink(train, scaled.size or size), grey=grey)

    def load(self, samples: SampleSet, settings: BenchSettings) -> Patches:
        assert settings.size and settings.shrink
        grey = bool(settings.grey)
        return Patches(samples, settings.size, settings.shrink, grey, all_channels=True)

    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module:
        name = _UNET.fullmatch(settings.backbone)
        assert name
        width, channels = max(int(name["width"]), 1), settings.channels or 3
        network = UNet(classes, width, channels, bool(settings.grey), name["norm"])
        return network.to(memory_format=torch.channels_last)

    def sites(self, model: nn.Module, backbone: str) -> Sites:
        width = model.get_parameter("head.weight").shape[1]
        return {"style": {"down.0": width}, "early": {"down.0": width, "down.1": 2 * width}}

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean cross-entropy plus the foreground classes' mean soft Dice loss.

        Each class's Dice is computed over the whole batch, not per image. Pixels whose target
        equals the number of classes are ignored.
        """
        classes = outputs.shape[1]
        labels = torch.arange(classes, device=targets.device)[:, None, None]
        true, log_probs = (targets[:, None] == labels).float(), outputs.log_softmax(1)
        probs, areas = log_probs.exp() * true.sum(1, keepdim=True), true.sum((0, 2, 3))
        dice = (2 * (probs * true).sum((0, 2, 3)) + 1) / (probs.sum((0, 2, 3)) + areas + 1)
        return 1 - dice[1:].mean() - (log_probs * true).sum() / areas.sum().clamp(min=1)

    @torch.no_grad()
    def score(self, model: nn.Module, data: Patches) -> Score:
        cases, worst = {}, list[tuple[float, str, Tensor]]()
        for rows in data.samples.groups("case"):
            name = data.samples.cases[int(rows[0])]
            cases[name], picture = _score_case(model.eval(), data, rows)
            if cases[name]:
                dice = statistics.fmean(cases[name].values())
                worst = sorted([*worst, (dice, f"Dice {dice:.0f}: {name}", picture)])[:_WORST_CASES]
        means = [statistics.fmean(figures.values()) for figures in cases.values() if figures]
        return Score(
            statistics.fmean(means or [100]), cases, {caption: x for _, caption, x in worst}
        )


def _score_case(model: nn.Module, data: Patches, rows: Tensor) -> tuple[dict[str, float], Tensor]:
    """Return a case's Dice for each class that is true or predicted, and its worst slice."""
    names = list(data.samples.mask_classes)
    # Instance norm depends on the window's size, so it is tested at the size of its patches.
    per_window = any(isinstance(x, nn.InstanceNorm2d | nn.GroupNorm) for x in model.modules())
    window = (data.size, data.size // 4) if per_window else (_WINDOW, _OVERLAP)
    counts, most_errors = torch.zeros(2, len(names)), -1
    for row in rows.tolist():
        image, true = data.whole(row)
        probs = sliding_window(model, data.reduced(image), *window)
        predicted = upsample_like(probs[None], true)[0].cpu().max(0).indices
        counts += count_overlap(predicted, true, len(names))
        predicted = predicted.where(true < len(names), true)  # Ignored pixels are never wrong.
        if (errors := int((predicted != true).sum())) > most_errors:
            most_errors, shown = errors, (as_rgb(image), true, predicted)
    dice = zip(names[1:], (200 * counts[0] / counts[1]).tolist()[1:], strict=True)
    return {name: round(x, 2) for name, x in dice if not math.isnan(x)}, _outline(*shown)


def count_overlap(predicted: Tensor, true: Tensor, classes: int) -> Tensor:
    """Count each class's intersection and summed area in two label maps, as (2, classes)."""
    counted = true < classes
    predicted, true = predicted[counted], true[counted].long()
    pixels = (true[predicted == true], torch.cat([predicted, true]))
    return torch.stack([x.bincount(minlength=classes) for x in pixels])


def sliding_window(model: nn.Module, image: Tensor, side: int, overlap: int) -> Tensor:
    """Predict class probabilities (classes, H, W) for an image (C, H, W), window by window."""
    image = image.to(next(model.parameters()).device)
    starts = [[*range(0, x - side, side - overlap), max(x - side, 0)] for x in image.shape[1:]]
    windows = [
        (slice(None), slice(top, top + side), slice(left, left + side))
        for top, left in itertools.product(*starts)
    ]
    count, total = min(max(_WINDOW**2 // side**2, 1), _MOST_WINDOWS), None
    for first in range(0, len(windows), count):
        some = windows[first : first + count]
        probs = model(torch.stack([image[x] for x in some])).softmax(1)
        probs = probs * (1.5 - distance_from_centre(probs[0]))
        total = probs.new_zeros(probs.shape[1], *image.shape[1:]) if total is None else total
        for window, weighted in zip(some, probs, strict=True):
            total[window] += weighted
    assert total is not None
    return total / total.sum(0)


def _outline(image: Tensor, true: Tensor, found: Tensor) -> Tensor:
    """Outline true and predicted (`found`) label maps (H, W) on an image (3, H, W) in [0, 1]."""
    maps = torch.stack([found, true, found])
    borders = F.pad(maps.diff(dim=1) != 0, (0, 0, 0, 1)) | F.pad(maps.diff(dim=2) != 0, (0, 1))
    return torch.where(borders.any(0), borders.float(), 0.8 * image)


class UNet(nn.Module):
    """Map images in [0, 1], (B, channels, H, W), to logits (B, classes, H, W).

    Args:
        width: The channels of the first of four levels. Each further level doubles them.
        grey: Use only the green channel, so that augmentations cannot add colour to grey data.
        norm: "instance", as in nnU-Net and MONAI, or "batch". None is batch norm with the image's
            fine detail as further input channels, which helps a short run to find faint vessels.
    """

    #: Run in bfloat16. The logits stay in float32.
    mixed = False

    def __init__(
        self, classes: int, width: int, channels: int, grey: bool, norm: str | None
    ) -> None:
        super().__init__()
        self.grey, self.detail = grey, norm is None
        widths = [width * 2**level for level in range(4)]
        block = partial(_block, instance_norm=norm == "instance")
        self.down = nn.ModuleList(map(block, [channels * (1 + self.detail), *widths], widths))
        self.up = nn.ModuleList(block(3 * x, x) for x in reversed(widths[:-1]))
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16) if self.mixed else nullcontext():
            return self._logits(images).float()

    def _logits(self, images: Tensor) -> Tensor:
        images = images[:, 1:2].expand_as(images) if self.grey else images
        x, skips = 2 * images - 1, list[Tensor]()
        if self.detail:
            x = torch.cat([x, _DETAIL_GAIN * (images - box_blur(images, _DETAIL))], dim=1)
        x = x.contiguous(memory_format=torch.channels_last)
        for block in self.down:
            skips.append(x := block(F.max_pool2d(x, 2, ceil_mode=True) if skips else x))
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = block(torch.cat([skip, F.interpolate(x, skip.shape[-2:])], dim=1))
        return self.head(x)


class _InstanceNorm(nn.GroupNorm):
    """Instance norm that, unlike torch's, accepts 1×1 maps and returns channels-last memory."""

    def forward(self, x: Tensor) -> Tensor:
        # On a CPU, the backward pass is faster with channels first.
        return super().forward(x.contiguous()).contiguous(memory_format=torch.channels_last)


def _block(inputs: int, outputs: int, instance_norm: bool) -> nn.Sequential:
    block = nn.Sequential()
    for width in (inputs, outputs):
        block.append(nn.Conv2d(width, outputs, 3, padding=1, bias=False))
        block.append(_InstanceNorm(outputs, outputs) if instance_norm else nn.BatchNorm2d(outputs))
        block.append(nn.ReLU(True))
    return block
