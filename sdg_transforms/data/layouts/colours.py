"""A task whose classes differ only by colour: digits in five inks."""

import colorsys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts import digits
from sdg_transforms.data.layouts.domains import Domains, Loader
from sdg_transforms.samples.kinds.base import Item
from sdg_transforms.samples.values import to_float

#: Each class's hue in degrees. A sample's hue lies within `_SPREAD` degrees of it.
_HUES = {"blue": 225, "green": 120, "orange": 30, "red": 0, "yellow": 60}
_SPREAD = 12


def inked(root: Path) -> Domains:
    """List the domains of a task whose class is a digit's ink colour, and not its value.

    It trains on MNIST digits on black, and tests on USPS digits on black and on noisy grey.
    """
    plain = digits.in_folders(root)
    return Domains(
        {"inks": partial(_inked, plain.sources["mnist"], 0)},
        {
            "other strokes": partial(_inked, plain.targets["usps"], 0),
            "grey paper": partial(_inked, plain.targets["usps"], 0.25),
        },
    )


def _inked(load: Loader, paper: float) -> SampleSet:
    strokes = load()
    labels = strokes.digests % len(_HUES)

    def read(index: int, side: int | None) -> Item:
        generator = torch.Generator().manual_seed(index)
        offset, saturation, value = torch.rand(3, generator=generator).tolist()
        hue = list(_HUES.values())[int(labels[index])] + _SPREAD * (2 * offset - 1)
        ink = colorsys.hsv_to_rgb(hue / 360 % 1, 0.7 + 0.3 * saturation, 0.6 + 0.4 * value)
        cover = to_float(strokes.read(index, side).content).mean(0)
        background = paper * torch.rand(3, *cover.shape, generator=generator)
        return Item(background.lerp(torch.tensor(ink)[:, None, None], cover))

    return replace(
        strokes,
        classes=list(_HUES),
        labels=labels,
        read=read,
        digests=strokes.digests // 2,
        ranges=[(0.0, 1.0)] * 3,
    )
