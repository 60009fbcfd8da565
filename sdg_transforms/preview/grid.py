"""Render rows of captioned images as one PNG."""

import io
from typing import NamedTuple

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from sdg_transforms.samples.values import to_float

_GAP = 4
_LINE = 17


class Tile(NamedTuple):
    label: str
    #: (1 or 3, H, W), uint8 or in [0, 1].
    pixels: Tensor


class Row(NamedTuple):
    title: str
    tiles: list[Tile]


def grid_png(rows: list[Row], side: int = 128) -> bytes:
    columns = max(len(row.tiles) for row in rows)
    row_height = side + 2 * _LINE + _GAP
    page = Image.new("RGB", (_GAP + columns * (side + _GAP), len(rows) * row_height), "white")
    pen = ImageDraw.Draw(page)
    font = ImageFont.load_default(13)
    for number, row in enumerate(rows):
        top = number * row_height + _GAP
        pen.text((_GAP, top), " ".join(row.title.split()), "black", font)
        for column, tile in enumerate(row.tiles):
            left = _GAP + column * (side + _GAP)
            picture = _thumbnail(tile.pixels, side)
            page.paste(picture, (left, top + _LINE + (side - picture.height) // 2))
            pen.text((left, top + _LINE + side), tile.label, "dimgrey", font)
    buffer = io.BytesIO()
    page.save(buffer, "PNG")
    return buffer.getvalue()


def _thumbnail(pixels: Tensor, side: int) -> Image.Image:
    levels = (to_float(pixels).cpu().clamp(0, 1) * 255).round().to(torch.uint8)
    picture = Image.fromarray(levels.expand(3, -1, -1).permute(1, 2, 0).numpy())
    scale = side / max(picture.size)
    size = (max(round(picture.width * scale), 1), max(round(picture.height * scale), 1))
    return picture.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BOX)
