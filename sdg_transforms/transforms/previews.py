"""Each transform's row in a preview: the input, then draws from weak to strong."""

import copy

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._random import seeded
from sdg_transforms.data import bundled
from sdg_transforms.preview.grid import Row, Tile, grid_png
from sdg_transforms.preview.plots import BOX_COLOURS, heat_map, spectrograms
from sdg_transforms.transforms.base import FrozenTransform
from sdg_transforms.transforms.cropping import pixel_box
from sdg_transforms.transforms.slnp import SLNPAugment
from sdg_transforms.transforms.xcrop import XCrop

_DRAWS = 7


def image_row(transform: FrozenTransform, image: Tensor, title: str) -> Row:
    """`image` is (1 or 3, H, W). Grey is shown as RGB, as a model's loader would convert it."""
    transform = _always(transform)
    image = image.expand(3, -1, -1)
    if isinstance(transform, SLNPAugment):
        tiles = [Tile(*draw) for draw in _levels(transform, image).items()]
    elif isinstance(transform, XCrop):
        tiles = _crops(transform, image)
    else:
        tiles = _styles(transform, image)
    return Row(f"{type(transform).__name__}: {title}", [Tile("input", image), *tiles])


def audio_row(
    transform: SLNPAugment, waveform: Tensor, rate: int, title: str
) -> tuple[Row, dict[str, Tensor]]:
    """Spectrograms, and the clips that they show by label."""
    transform = copy.copy(transform)
    transform.sample_rate = rate
    clips = {"input": waveform} | _levels(transform, waveform)
    tiles = map(Tile, clips, spectrograms(list(clips.values()), rate))
    return Row(f"SLNPAugment: {title} ({rate} Hz)", list(tiles)), clips


def card_preview(transform: FrozenTransform) -> bytes:
    """Drawn on bundled samples alone, so that publishing weights never publishes their data."""
    rate, size = transform.origin.sample_rate, transform.origin.size or 0
    with seeded("card"):
        if isinstance(transform, SLNPAugment) and rate:
            return grid_png([audio_row(transform, bundled.vowel(rate), rate, "synthetic vowel")[0]])
        rows = [image_row(transform, tvf.resize(bundled.photo(), [128]), "photo (CC0)")]
        if size <= 48:
            digit = tvf.resize(bundled.mnist_sample()[0][0], [32])
            rows.append(image_row(transform, digit, "MNIST digit (CC BY-SA 3.0)"))
        return grid_png(rows)


def _always(transform: FrozenTransform) -> FrozenTransform:
    transform = copy.copy(transform)
    transform.p = 1
    transform.mean = transform.std = None
    return transform


def _levels(transform: SLNPAugment, sample: Tensor) -> dict[str, Tensor]:
    count = transform.weights.architecture.levels
    draws = {}
    for level in torch.linspace(count - 1, 0, min(count, _DRAWS)).round().long():
        params = transform.make_params([sample]) | {
            "level": level[None],
            "apply": torch.ones(1) > 0,
        }
        draws[f"level {count - level} of {count}"] = transform.transform(sample, params)
    return draws


def _styles(transform: FrozenTransform, image: Tensor) -> list[Tile]:
    full = transform.strength
    tiles = []
    for draw in range(1, _DRAWS + 1):
        transform.strength = full * min(draw / 4, 1)
        tiles.append(Tile(f"strength {transform.strength:.2g}", transform(image)))
    return tiles


def _crops(transform: XCrop, image: Tensor) -> list[Tile]:
    transform.size = (128, 128)
    drawn = transform._draw([image], len(BOX_COLOURS), {})
    boxes = [pixel_box(params["boxes"].tolist(), *tvf.get_size(image)) for params in drawn]
    crops = [
        Tile(f"{colour} box", transform.transform(image, params))
        for colour, params in zip(BOX_COLOURS, drawn, strict=True)
    ]
    return [Tile("heat map, boxes", heat_map(image, transform.probabilities(image), boxes)), *crops]
