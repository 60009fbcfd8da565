"""Build a transform's row of a preview: the input, then views from weak to strong."""

import copy
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.seeding import seeded
from sdg_transforms.nn.xcrop.boxes import pixel_box
from sdg_transforms.preview.grid import Row, Tile, grid_png
from sdg_transforms.preview.plots import BOX_COLOURS, heat_map
from sdg_transforms.samples.kinds import KINDS
from sdg_transforms.samples.kinds.base import Format, Item

_DRAWS = 7
#: `SLNPAugment`, `StyleModAugment` or `XCrop`.
Transform = Any


def views(transform: Transform, item: Item, keep_grey: bool = False) -> dict[str, Tensor]:
    """Return a sample and several augmented copies of it for a preview, keyed by caption.

    The copies go from weak to strong. For `XCrop`, they are its heat map and four crops. A grey
    image is converted to RGB first, unless `keep_grey`.
    """
    transform = copy.copy(transform)
    transform.p = 1
    transform.mean = transform.std = transform.value_range = None
    transform.spatial_dims = 2
    if item.rate:
        transform.sample_rate = item.rate
    sample = KINDS[transform.origin.modality].previewed(item)
    if keep_grey and transform.kind != "xcrop" and len(item.content) == 1:
        sample = sample[:1]
    return {"input": sample} | _VIEWS[transform.kind](transform, sample)


def preview_row(
    transform: Transform, item: Item, title: str, keep_grey: bool = False
) -> tuple[Row, dict[str, bytes]]:
    """Build one row of a preview picture: the sample `item`, then augmented copies of it.

    Also return each clip as the bytes of a WAV file, keyed by file name, or {} for an image.
    """
    kind, drawn = KINDS[transform.origin.modality], views(transform, item, keep_grey)
    tiles = list(map(Tile, drawn, kind.pictures(list(drawn.values()), item.rate)))
    rate = f" ({item.rate} Hz)" if item.rate else ""
    named = {caption.split(" of ")[0].replace(" ", ""): x for caption, x in drawn.items()}
    return Row(f"{type(transform).__name__}: {title}{rate}", tiles), kind.files(named, item.rate)


def card_preview(transform: Transform) -> bytes:
    """Render a model card's preview from bundled samples, so no training data is published."""
    examples = KINDS[transform.origin.modality].examples(Format.of(transform.origin))
    with seeded("card"):
        return grid_png([preview_row(transform, x, title)[0] for title, x in examples.items()])


def _levels(transform: Transform, sample: Tensor) -> dict[str, Tensor]:
    count = transform.weights.architecture.levels
    draws = {}
    for level in torch.linspace(count - 1, 0, min(count, _DRAWS)).round().long():
        params = transform.make_params([sample]) | {"level": level[None]}
        draws[f"level {count - level} of {count}"] = transform.transform(sample, params)
    if count == 1:
        draws |= {f"draw {number}": transform(sample) for number in range(2, _DRAWS + 1)}
    return draws


def _styles(transform: Transform, image: Tensor) -> dict[str, Tensor]:
    full, draws = transform.strength, {}
    for draw in range(1, _DRAWS + 1):
        transform.strength = full * min(draw / 4, 1)
        draws[f"{draw}: strength {transform.strength:.2g}"] = transform(image)
    return draws


def _crops(transform: Transform, image: Tensor) -> dict[str, Tensor]:
    transform.size = (128, 128)
    drawn = {colour: transform.make_params([image]) for colour in BOX_COLOURS}
    boxes = [pixel_box(x["boxes"].tolist(), *image.shape[-2:]) for x in drawn.values()]
    crops = {f"{colour} box": transform.transform(image, x) for colour, x in drawn.items()}
    return {"heat map, boxes": heat_map(image, transform.probabilities(image), boxes)} | crops


_VIEWS = {"slnp": _levels, "stylemod": _styles, "xcrop": _crops}
