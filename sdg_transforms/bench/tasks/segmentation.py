"""Segmenting images and volumes, slice by slice."""

import itertools
import math
import re
import statistics
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Augment, Score, Sites, Task, unchanged
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.backbones.unet import UNet
from sdg_transforms.nn.ops.filters import distance_from_centre
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.preview.grid import Tile
from sdg_transforms.preview.outlines import outlined
from sdg_transforms.training.patches import Patches, usual_shrink

_UNET = re.compile(r"unet-(?P<width>\d{1,2})(-(?P<norm>instance|batch))?")
#: The network is convolutional, so it is tested in windows larger than its patches.
_WINDOW = 640
_OVERLAP = 64
_WORST_CASES = 4


class Segmentation(Task):
    methods: ClassVar = ["none", "nnunet", "gin", "stylemod:weights=scans"]
    epochs = 40
    metric = "Dice"
    dense = True

    def accepts(self, samples: SampleSet) -> bool:
        return bool(samples.masks)

    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        size = min(max(int(train.extent), 8), 64)
        scaled = settings.with_defaults(
            backbone="unet-8", size=size, batch_size=8, learning_rate=0.01
        )
        if not _UNET.fullmatch(scaled.backbone) or scaled.drift:
            raise ValueError(
                f"{train.name} has masks, so it takes no drift, and a backbone unet-WIDTH, "
                "unet-WIDTH-instance or unet-WIDTH-batch, such as unet-8."
            )
        some = (train.read(n, None).content for n in range(0, len(train), len(train) // 16 + 1))
        grey = all(bool((x == x[:1]).all()) for x in some)
        return scaled.with_defaults(shrink=usual_shrink(train, scaled.size or size), grey=grey)

    def load(self, samples: SampleSet, settings: BenchSettings) -> Patches:
        assert settings.size and settings.shrink
        return Patches(samples, settings.size, settings.shrink, bool(settings.grey))

    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module:
        name = _UNET.fullmatch(settings.backbone)
        assert name
        network = UNet(
            classes,
            max(int(name["width"]), 1),
            grey=bool(settings.grey),
            instance_norm=name["norm"] == "instance",
            detail=name["norm"] is None,
        )
        return network.to(memory_format=torch.channels_last)

    def sites(self, model: nn.Module, backbone: str) -> Sites:
        width = model.get_parameter("head.weight").shape[1]
        return {"style": {"down.0": width}, "early": {"down.0": width, "down.1": 2 * width}}

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy, plus one less the soft Dice of the structures over the whole batch."""
        chances, true = outputs.softmax(1), F.one_hot(targets, outputs.shape[1]).movedim(3, 1)
        dice = (2 * (chances * true).sum((0, 2, 3)) + 1) / ((chances + true).sum((0, 2, 3)) + 1)
        return F.cross_entropy(outputs, targets) + 1 - dice[1:].mean()

    def batch_score(self, outputs: Tensor, targets: Tensor) -> float:
        found, true = outputs.max(1).indices.flatten(), targets.flatten()
        shared, both = (
            x.bincount(minlength=outputs.shape[1])[1:]
            for x in (true[found == true], torch.cat([found, true]))
        )
        return (200 * shared / both).nanmean().nan_to_num(100).item()

    def score(self, model: nn.Module, data: Patches, augment: Augment = unchanged) -> Score:
        """The mean over the cases of each one's mean Dice over the structures.

        A structure that is neither in a case nor found in it is left out.
        """
        samples, cases, worst = data.samples, {}, list[tuple[float, Tile]]()
        _, *structures = samples.mask_classes
        for rows in samples.groups("case"):
            counts, errors, shown = torch.zeros(2, len(structures) + 1), -1, None
            for row in rows.tolist():
                image, true = data.whole(row)
                chances = sliding_window(model, augment(data.reduced(image)[None])[0])
                found = upsample_like(chances[None], true)[0].cpu().max(0).indices
                for total, labels in zip(
                    counts, (found[found == true], torch.cat([found, true.long()])), strict=True
                ):
                    total += labels.flatten().bincount(minlength=len(total))
                if (wrong := int((found != true).sum())) > errors:
                    errors, shown = wrong, (image, true, found)
            name, figures = (
                samples.masks[int(rows[0])].case,
                (200 * counts[0] / counts[1]).tolist()[1:],
            )
            cases[name] = {
                x: round(y, 2)
                for x, y in zip(structures, figures, strict=True)
                if not math.isnan(y)
            }
            if cases[name] and shown:
                dice = statistics.fmean(cases[name].values())
                worst.append((dice, Tile(f"Dice {dice:.0f}: {name}", outlined(*shown))))
                worst = sorted(worst, key=lambda pair: pair[0])[:_WORST_CASES]
        means = [statistics.fmean(figures.values()) for figures in cases.values() if figures]
        return Score(statistics.fmean(means or [100]), cases, [tile for _, tile in worst])


def sliding_window(model: nn.Module, image: Tensor) -> Tensor:
    """The chances (classes, H, W) from overlapping windows, each trusted most inside."""
    image = image.to(next(model.parameters()).device)
    starts = [
        [*range(0, side - _WINDOW, _WINDOW - _OVERLAP), max(side - _WINDOW, 0)]
        for side in image.shape[1:]
    ]
    total = None
    for top, left in itertools.product(*starts):
        window = np.s_[:, top : top + _WINDOW, left : left + _WINDOW]
        chances = model(image[window][None])[0].softmax(0)
        total = chances.new_zeros(len(chances), *image.shape[1:]) if total is None else total
        trust = 1.5 - distance_from_centre(chances)
        total[window] += chances * trust
    assert total is not None
    return total / total.sum(0)
