"""Draw previews as one PNG, and load the samples for them. `assets/CREDITS.md` has their terms."""

import io
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.tensors import to_float
from sdg_transforms._core.waveforms import LogMel

_HEAT = [[0.0, 0.0, 0.1], [0.35, 0.05, 0.45], [0.8, 0.2, 0.3], [1.0, 0.6, 0.05], [1.0, 1.0, 0.7]]
_GAP, _LINE = 4, 17
#: A title, and pictures by their captions: (1 or 3, H, W), uint8 or in [0, 1].
Row = tuple[str, dict[str, Tensor]]
_ASSETS = Path(__file__).parent / "assets"


def grid_png(rows: list[Row], side: int = 128) -> bytes:
    columns, row_height = max(len(tiles) for _, tiles in rows), side + 2 * _LINE + _GAP
    page = Image.new("RGB", (_GAP + columns * (side + _GAP), len(rows) * row_height), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(13)
    for number, (title, tiles) in enumerate(rows):
        top = number * row_height + _GAP
        pen.text((_GAP, top), " ".join(title.split()), "black", font)
        for column, (caption, pixels) in enumerate(tiles.items()):
            levels = (to_float(pixels).cpu().clamp(0, 1) * 255).round().to(torch.uint8)
            picture = Image.fromarray(levels.expand(3, -1, -1).permute(1, 2, 0).numpy())
            scale, left = side / max(picture.size), _GAP + column * (side + _GAP)
            width, height = (max(round(x * scale), 1) for x in picture.size)
            mode = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BOX
            place = left, top + _LINE + (side - height) // 2
            page.paste(picture.resize((width, height), mode), place)
            pen.text((left, top + _LINE + side), caption, "dimgrey", font)
    buffer = io.BytesIO()
    page.save(buffer, "PNG")
    return buffer.getvalue()


def heat(shade: Tensor) -> Tensor:
    """Colour a map (H, W) in [0, 1] as RGB (3, H, W), from black through red to pale yellow."""
    palette = F.interpolate(torch.tensor(_HEAT).T[None], 256, mode="linear", align_corners=True)
    return palette[0][:, (shade * 255).long()]


def picture_row(title: str, samples: dict[str, Tensor], rate: int | None = None) -> Row:
    """Show images by their captions or, given a sample `rate`, clips' spectrograms on one scale."""
    if not rate:
        return title, samples
    mels = torch.stack([LogMel.short_time(rate)(clip.mean(0)) for clip in samples.values()])
    shades = (mels - mels.min()) / (mels.max() - mels.min()).clamp(min=1e-6)
    pictures = map(heat, F.interpolate(shades.flip(1)[None], (128, 128))[0])
    return f"{title} ({rate} Hz)", dict(zip(samples, pictures, strict=True))


def photo(name: str = "cat") -> Tensor:
    """Load the "cat", as uint8 (3, 256, 256), or the "retina", as (1, 192, 192)."""
    with Image.open(_ASSETS / f"{name}.jpg") as image:
        return tvf.pil_to_tensor(image)


def mnist_sample() -> tuple[Tensor, Tensor]:
    """Load 3,000 MNIST digits as uint8 (N, 1, 28, 28), and their labels."""
    with np.load(_ASSETS / "mnist-sample.npz") as arrays:
        images, labels = torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])
    return images.view(-1, 1, 28, 28), labels.long()


def vowel(sample_rate: int) -> Tensor:
    """Synthesise one second of a vowel with a wavering pitch, of shape (1, sample_rate)."""
    time = torch.arange(sample_rate) / sample_rate
    pitch = 130 + 30 * torch.sin(2 * math.pi * 1.5 * time)
    harmonics = torch.arange(1, 12)[:, None]
    formants = sum(torch.exp(-(((harmonics * pitch - peak) / 200) ** 2)) for peak in (500, 1400))
    phase = 2 * math.pi * pitch.cumsum(0) / sample_rate
    voice = (formants * torch.sin(harmonics * phase)).sum(0, keepdim=True)
    return 0.05 * voice * torch.sin(math.pi * time) ** 2
