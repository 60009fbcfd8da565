"""Add further finishes, a subject finder or a simulated scanner to GEADA's generator."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.special import ndtr as uniform

from sdg_transforms._core import imaging
from sdg_transforms._core.imaging import box_blur, pooled, spatial_mean, upsample_like
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.randomness import Noise, NoiseLayout, seeded_noise
from sdg_transforms._core.tensors import between
from sdg_transforms.checkpoint.config import Pen, Scanner
from sdg_transforms.checkpoint.earlier.finishes import FINISHES, SubjectFinder, centred_ellipse
from sdg_transforms.geada.generator import Request, StyleGenerator, enlarger
from sdg_transforms.inputs.strips import Render, Rows

SCANNER_LAYOUT: NoiseLayout = {
    **dict.fromkeys(("depth", "frequency", "level", "focus", "seed", "edges"), (1, 1, 1)),
    "wave": (1, 3, 3),
    "bias": (1, 4, 4),
    "cast": (3, 1, 1),
}
#: The probability that a view is blurred. Otherwise it is sharpened.
_BLURRED = 0.6


class EffectsGenerator(StyleGenerator):
    finishes, margin = StyleGenerator.finishes | FINISHES, 2

    def __init__(self, pen: Pen, finishes: dict, subject: str, scanner: Any, **rest: Any) -> None:
        super().__init__(**rest)
        self.pen, self.scanner, self.chances = pen, scanner, self.chances | finishes
        if strays := finishes.keys() - self.finishes.keys():
            raise ValueError(unknown("effect", min(strays), self.finishes))
        self.finder: Any = None
        if subject != "none":
            self.finder = SubjectFinder() if subject == "finder" else centred_ellipse
            self._layout |= {x: (2, *self._layout[x][1:]) for x in ("z", "contrast", "offset")}
        elif any(name.startswith(("subject", "new")) for name, x in finishes.items() if x):
            raise ValueError("The checkpoint's finishes need a subject, and it has none.")
        for layout in [self.finishes[name].layout for name in finishes] + [SCANNER_LAYOUT]:
            self._layout |= layout

    def _prepare(self, size: Sequence[int], noise: Noise, request: Request, x: Tensor) -> Render:
        subject, slices = None, request.slices
        if self.finder:  # A subject that is found slice by slice would flicker through a volume.
            subject = self.finder(x.detach()) if slices == 1 else torch.zeros_like(x[:, :1])
        view = self._finished(x, noise, request, subject)
        if self.scanner:
            return rescanned(view.clamp(0, 1), x, size, noise, self.scanner, request)
        return enlarger(view, x, size, subject is not None, slices)


def rescanned(
    view: Tensor, x: Tensor, size: Sequence[int], noise: Noise, scanner: Scanner, request: Request
) -> Render:
    """Retone `view`, the styled thumbnail `x`. Return a function that renders it at `size`."""
    amount, slices = request.strength, request.slices
    view = _with_edges_of(_retoned(view, noise, scanner, amount), x, noise, scanner, request)
    enlarge = enlarger(view, x, size, True, slices)
    level, focus, seed = (uniform(noise[name]) for name in ("level", "focus", "seed"))
    level = amount * scanner.noise * level.square() * _roughness(view - box_blur(view, 5), slices)
    blur = scanner.blur * (1 - focus / _BLURRED).relu()
    blur = amount * (blur - scanner.sharpen * (focus - _BLURRED).relu() / (1 - _BLURRED))
    seeds = (seed.flatten() * 2**40).long()

    def render(strip: Tensor, rows: Rows) -> Tensor:
        height, width = strip.shape[-2:]
        white = seeded_noise(seeds, strip.device, rows.top * width, height * width)
        noisy = enlarge(strip, rows).addcmul(white.view(-1, 1, height, width), level)
        return noisy.lerp(imaging.binomial_blur(imaging.binomial_blur(noisy)), blur).clamp_(0, 1)

    return render


def _retoned(view: Tensor, noise: Noise, scanner: Scanner, amount: float) -> Tensor:
    """Add a spatially varying sine wave to the tone curve, and apply a smooth bias field."""
    depth = amount * scanner.fold * uniform(noise["depth"])
    frequency = between((math.pi, 3 * math.pi), uniform(noise["frequency"]))
    phase = upsample_like(noise["wave"], view) + math.tau * noise["cast"][:, :1]
    wave = (frequency * view).add_(phase).sin() * (depth / frequency)
    view = 1 - (1 - (view + wave).abs()).abs()  # Reflected, since a clamp would blank the ends.
    logits = upsample_like(scanner.bias * noise["bias"], view) + scanner.cast * noise["cast"]
    lit = view * (amount * logits).exp()
    return lit / (lit + 1 - view)


def _with_edges_of(
    view: Tensor, x: Tensor, noise: Noise, scanner: Scanner, request: Request
) -> Tensor:
    """Restore the edges of `x` wherever its styled version, `view`, has flattened them."""
    amount, slices, window = request.strength, request.slices, 9
    edges, wanted = view - box_blur(view, 5), x - box_blur(x, 5)
    ratio = _roughness(edges, slices) / _roughness(wanted, slices)
    shared, own = (pooled(box_blur(y * wanted, window), slices) for y in (edges, wanted))
    slope = shared / (own + 1e-9)
    lacking = (scanner.least_edges * ratio - slope.abs()).relu_().copysign(slope)
    view = view.addcmul(box_blur(lacking, 3), x - box_blur(x, window), value=amount)
    gain = (amount * scanner.contrast * noise["edges"].clamp(-2, 2)).exp() / ratio
    return spatial_mean(view, slices).lerp(view, gain.clamp(max=1) ** scanner.faintness)


def _roughness(edges: Tensor, slices: int) -> Tensor:
    return spatial_mean(edges.abs(), slices).mean(1, True) + 1e-6
