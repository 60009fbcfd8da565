"""Synthetic scans with their masks, on which the `scans` weights are fitted.

Each is a few tissues, as blobs, rings and thin curves, with texture, shading, blur and noise.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

COUNT, SIDE, TISSUES = 400, 64, 5
#: Shapes are drawn this much larger, so that their edges are smooth.
_OVERSAMPLING = 3


def write_phantoms(folder: Path, count: int = COUNT) -> Path:
    for number in range(count):
        pictures = phantom(np.random.default_rng(number))
        for name, picture in zip(("images", "masks"), pictures, strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            picture.save(folder / name / f"{number:04}.png")
    return folder


def phantom(random: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    labels = _shapes(random)
    # Half are grey. The others are stained, faintly or strongly.
    stain = random.uniform(0, 0.2) * random.integers(2)
    tones = random.permutation(np.linspace(-0.5, 0.5, TISSUES))[:, None] * random.uniform(0.2, 0.9)
    colours = random.uniform(0.3, 0.6) + tones + stain * random.normal(size=(TISSUES, 3))
    clean = Image.fromarray((255 * colours.clip(0, 1)).astype(np.uint8)[np.asarray(labels)])
    clean = clean.filter(ImageFilter.GaussianBlur(random.uniform(0, 2))).resize((SIDE, SIDE))
    shading, texture, noise = (_field(random, side)[..., None] for side in (3, 16, SIDE))
    grain = np.ptp(tones) * (random.uniform(0, 0.05) * texture + random.uniform(0, 0.04) * noise)
    pixels = np.asarray(clean) * np.exp(0.15 * shading) + 255 * grain
    mask = labels.resize((SIDE, SIDE), Image.Resampling.NEAREST)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), mask


def _shapes(random: np.random.Generator) -> Image.Image:
    side = _OVERSAMPLING * SIDE
    labels = Image.new("L", (side, side))
    pen = ImageDraw.Draw(labels)
    for radius in sorted(side * 0.4 * random.uniform(0.3, 1, 10) ** 2, reverse=True):
        centre, axes = random.uniform(0, side, 2), radius * random.uniform(0.6, 1.2, 2)
        inside, wall = map(int, random.integers(TISSUES, size=2))
        pen.ellipse([*(centre - axes), *(centre + axes)], inside, wall, int(random.integers(12)))
    for _ in range(random.integers(4)):
        turns = random.uniform(0, 2 * np.pi) + random.normal(0, 0.3, 24).cumsum()
        path = random.uniform(0, side, 2) + 8 * np.stack([np.cos(turns), np.sin(turns)], 1).cumsum(
            0
        )
        pen.line(path.flatten().tolist(), int(random.integers(TISSUES)), int(random.integers(3, 9)))
    return labels


def _field(random: np.random.Generator, side: int) -> np.ndarray:
    coarse = Image.fromarray(random.normal(size=(side, side)).astype(np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE)))
