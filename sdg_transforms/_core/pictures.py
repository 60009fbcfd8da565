"""Draw heat maps and spectrograms, and render rows of captioned images as one PNG."""

import io
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from sdg_transforms._core.numbers import to_float
from sdg_transforms._core.waveforms import LogMel

_HEAT = [[0.0, 0.0, 0.1], [0.35, 0.05, 0.45], [0.8, 0.2, 0.3], [1.0, 0.6, 0.05], [1.0, 1.0, 0.7]]
_GAP, _LINE = 4, 17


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


def heat(shade: Tensor) -> Tensor:
    """Colour a map (H, W) in [0, 1] as RGB (3, H, W), from black through red to pale yellow."""
    palette = F.interpolate(torch.tensor(_HEAT).T[None], 256, mode="linear", align_corners=True)
    return palette[0][:, (shade * 255).long()]


def picture_row(title: str, samples: dict[str, Tensor], rate: int | None = None) -> Row:
    """Show images by their captions or, given a sample `rate`, clips' spectrograms on one scale."""
    pictures = list(samples.values())
    if rate:
        mels = torch.stack([LogMel.short_time(rate)(clip.mean(0)) for clip in pictures])
        shades = (mels - mels.min()) / (mels.max() - mels.min()).clamp(min=1e-6)
        pictures = [heat(x) for x in F.interpolate(shades.flip(1)[None], (128, 128))[0]]
    return Row(title + (f" ({rate} Hz)" if rate else ""), list(map(Tile, samples, pictures)))
