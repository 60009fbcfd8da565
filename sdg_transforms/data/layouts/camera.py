"""PACS, with held-out photos altered to look as if other cameras had taken them.

The shifts are simulated. They are written in NumPy and Pillow, and share no code with the
transforms or the baselines.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts import folders
from sdg_transforms.data.layouts.domains import Domains, Loader
from sdg_transforms.samples.kinds.base import Item
from sdg_transforms.samples.kinds.image import square

_SIDE = 192
_GAMMA = 2.2
_HELD_OUT_EVERY = 4

Shift = Callable[[Image.Image, np.random.Generator], Image.Image]


def pacs_with_cameras(root: Path) -> Domains:
    """List PACS's domains, and add test domains `camera/...` that simulate other cameras.

    Every fourth image of the photo domain is held out of training. Each added domain alters those
    images in one way, such as exposure, and tests only models trained on photos.
    """
    pacs = folders.pacs(root)

    @cache
    def photos(held_out: bool) -> SampleSet:
        everything = pacs.sources["photo"]()
        rows = torch.arange(len(everything))
        return everything.subset(rows[(rows % _HELD_OUT_EVERY == 0) == held_out])

    def shifted(number: int, shift: Shift) -> SampleSet:
        clean = photos(True)

        def read(index: int, _: int | None) -> Item:
            pixels = (255 * square(clean.read(index, None).content, _SIDE)).round().byte()
            photo = Image.fromarray(pixels.permute(1, 2, 0).numpy())
            taken = shift(photo, np.random.default_rng([number, index]))
            return Item(torch.from_numpy(np.array(taken)).permute(2, 0, 1))

        return replace(clean, read=read)

    cameras: dict[str, Loader] = {
        f"camera/{name}": partial(shifted, number, shift)
        for number, (name, shift) in enumerate(SHIFTS.items())
    }
    return replace(
        pacs,
        sources=pacs.sources | {"photo": partial(photos, False)},
        targets_of=pacs.targets_of | {"photo": pacs.targets_of["photo"] | cameras},
    )


def _exposure(photo: Image.Image, random: np.random.Generator) -> Image.Image:
    """Underexpose by 2.5 to 4 stops or overexpose by 2 to 3, and add shot noise."""
    stops = random.uniform(-4, -2.5) if random.random() < 0.5 else random.uniform(2, 3)
    full_well = 150
    return _gamma_encode(random.poisson(full_well * 2**stops * _linear(photo)) / full_well)


def _white_balance(photo: Image.Image, random: np.random.Generator) -> Image.Image:
    """Shift the white balance far towards warm or cold, with a green or magenta tint."""
    warmth, tint = random.choice([-1, 1]) * random.uniform(0.7, 1.4), random.uniform(-0.5, 0.5)
    return _gamma_encode(_linear(photo) * np.exp([warmth, tint, -warmth]))


def _optics(photo: Image.Image, random: np.random.Generator) -> Image.Image:
    """Simulate a cheap lens: defocus, lateral chromatic aberration, vignetting and glare."""
    soft = photo.filter(ImageFilter.GaussianBlur(random.uniform(1.5, 3)))
    fringe = random.uniform(1, 3)
    bands = [
        band.resize(soft.size, box=(edge, edge, _SIDE - edge, _SIDE - edge))
        for band, edge in zip(soft.split(), (0, fringe, 2 * fringe), strict=True)
    ]
    axis = np.linspace(-1, 1, _SIDE)
    falloff = (1 + random.uniform(0.3, 1) * (axis[:, None] ** 2 + axis**2)) ** -2
    light = _linear(Image.merge("RGB", bands)) * falloff[..., None]
    return _gamma_encode(light + random.uniform(0, 0.1) * light.mean())


def _scale(photo: Image.Image, random: np.random.Generator) -> Image.Image:
    """Shrink the photo to 45–65% of its side, and pad it by repeating its edges."""
    side = round(_SIDE * random.uniform(0.45, 0.65))
    margins = [(before, _SIDE - side - before) for before in random.integers(_SIDE - side, size=2)]
    small = np.asarray(photo.resize((side, side)))
    return Image.fromarray(np.pad(small, [*margins, (0, 0)], mode="edge"))


def _background(photo: Image.Image, random: np.random.Generator) -> Image.Image:
    """Fade the photo's margins into random discs of all sizes (the dead leaves model)."""
    clutter = Image.new("RGB", photo.size, "grey")
    canvas = ImageDraw.Draw(clutter)
    for radius in sorted(4 / random.uniform(0.005, 1, 400) ** 0.5, reverse=True):
        colour = np.clip(random.uniform(30, 220) + random.normal(0, 30, 3), 0, 255)
        canvas.circle(tuple(random.uniform(0, _SIDE, 2)), radius, tuple(map(int, colour)))
    window = Image.new("L", photo.size)
    left, top, right, bottom = random.uniform(0.08, 0.22, 4) * _SIDE
    ImageDraw.Draw(window).rectangle((left, top, _SIDE - right, _SIDE - bottom), 255)
    return Image.composite(photo, clutter, window.filter(ImageFilter.GaussianBlur(4)))


def _linear(photo: Image.Image) -> np.ndarray:
    return (np.asarray(photo) / 255) ** _GAMMA


def _gamma_encode(light: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * light.clip(0, 1) ** (1 / _GAMMA)).round().astype(np.uint8))


SHIFTS: dict[str, Shift] = {
    "exposure": _exposure,
    "white balance": _white_balance,
    "optics": _optics,
    "scale": _scale,
    "background": _background,
}
