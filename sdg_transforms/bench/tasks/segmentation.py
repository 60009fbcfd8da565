"""Segment images and volumes, slice by slice."""

import itertools
import math
import re
import statistics
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import upsample_like
from sdg_transforms._core.pictures import Tile
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Augment, Score, Sites, Task, unchanged
from sdg_transforms.bench.unet import UNet
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import as_rgb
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
            raise ValueError(
                f"{train.name} has masks, so it takes no drift, and a backbone unet-WIDTH, "
                "unet-WIDTH-instance or unet-WIDTH-batch, such as unet-8."
            )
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

    def score(self, model: nn.Module, data: Patches, augment: Augment = unchanged) -> Score:
        """Average the foreground Dice over each case's classes, and then over the cases."""
        cases, worst = {}, list[tuple[float, Tile]]()
        for rows in data.samples.groups("case"):
            name = data.samples.cases[int(rows[0])]
            cases[name], picture = _score_case(model, data, rows, augment)
            if cases[name]:
                dice = statistics.fmean(cases[name].values())
                worst.append((dice, Tile(f"Dice {dice:.0f}: {name}", picture)))
                worst = sorted(worst, key=lambda pair: pair[0])[:_WORST_CASES]
        means = [statistics.fmean(figures.values()) for figures in cases.values() if figures]
        return Score(statistics.fmean(means or [100]), cases, [tile for _, tile in worst])


def _score_case(
    model: nn.Module, data: Patches, rows: Tensor, augment: Augment
) -> tuple[dict[str, float], Tensor]:
    """Return a case's Dice for each class that is true or predicted, and its worst slice."""
    names = list(data.samples.mask_classes)
    # Instance norm depends on the window's size, so it is tested at the size of its patches.
    per_window = any(isinstance(x, nn.InstanceNorm2d | nn.GroupNorm) for x in model.modules())
    window = (data.size, data.size // 4) if per_window else (_WINDOW, _OVERLAP)
    counts, most_errors = torch.zeros(2, len(names)), -1
    for row in rows.tolist():
        image, true = data.whole(row)
        probs = sliding_window(model, augment(data.reduced(image)[None])[0], *window)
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
    green, magenta = map(_border, (true, found))
    return torch.where(green | magenta, torch.stack([magenta, green, magenta]).float(), 0.8 * image)


def _border(labels: Tensor) -> Tensor:
    down, across = labels.diff(dim=0) != 0, labels.diff(dim=1) != 0
    return F.pad(down, (0, 0, 0, 1)) | F.pad(across, (0, 1))
