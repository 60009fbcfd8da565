"""Redraw images as line drawings or cartoons. This is not in the paper."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import binomial_blur, spatial_mean, to_grey, upsample_like
from sdg_transforms._core.randomness import Noise, NoiseLayout
from sdg_transforms._core.tensors import between
from sdg_transforms.checkpoint.config import Pen

#: The random numbers of a drawing. Most pick a value for the field of `Pen` with the same name.
_PAINT = ("steepness", "vividness", "brightness", "darkness")
_LINES = ("framed", "radius", "contours", "width", "threshold", "pressure")
DRAWING_LAYOUT = dict.fromkeys(("finish", *_PAINT, *_LINES), (1, 1, 1)) | {"outline": (1, 5, 5)}


class Canvas(NamedTuple):
    """What a finish works with: `image` and its `styled` version, both (B, 3, H, W) in [0, 1]."""

    image: Tensor
    styled: Tensor
    noise: Noise
    pen: Pen
    labelled: bool
    #: 1 on the subject and 0 elsewhere, (B, 1, H, W), for a generator that finds one.
    subject: Any

    def uniform(self, name: str) -> Tensor:
        return torch.special.ndtr(self.noise[name])

    def pick(self, name: str) -> Tensor:
        """Return each image's value from the pen's range `name`. A lone bound starts from 0."""
        bounds = getattr(self.pen, name)
        return between(bounds if isinstance(bounds, tuple) else (0, bounds), self.uniform(name))

    def chooses(self, name: str) -> Tensor:
        return self.uniform(name) < getattr(self.pen, name)


class Finish(NamedTuple):
    """A fixed last step for styled images, such as a sketch. A view gets at most one."""

    apply: Callable[[Canvas], Tensor]
    #: The noise that it needs beyond `DRAWING_LAYOUT`.
    layout: NoiseLayout
    #: Whether it may hide parts of the image, so that images with masks or boxes skip it.
    hides: bool = True
    #: Whether the option `drawings` sets its probability.
    drawing: bool = True
    #: Whether a low strength blends it with the styled image, or else with the input.
    from_styled: bool = True


def gradient_norm(x: Tensor) -> Tensor:
    padded = F.pad(x, [1] * 4, mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return across.square().addcmul_(down, down).add_(1e-8).sqrt_()


def distance_from_centre(like: Tensor) -> Tensor:
    """Return each pixel's distance from the centre, (H, W), in half sides of the image `like`."""
    axis = partial(torch.linspace, -1, 1, device=like.device, dtype=like.dtype)
    return axis(like.shape[-2])[:, None].hypot(axis(like.shape[-1]))


def ink(canvas: Canvas, grey: Tensor, region: Tensor | None = None) -> Tensor:
    """Trace the edges or the dark ridges of `grey` inside `region`: 0 is paper, and 1 full ink."""
    sharp = binomial_blur(grey)
    soft = sharp.lerp(binomial_blur(sharp), canvas.uniform("width"))
    relief = gradient_norm(soft).where(canvas.chooses("contours"), -soft)
    crests = (relief - binomial_blur(relief)).relu_()
    crests, area = (crests, 1) if region is None else (crests * region, spatial_mean(region) + 1e-3)
    scale = (spatial_mean(crests.square()) / area + 1e-7).rsqrt()
    return ((crests * scale - canvas.pick("threshold")) * canvas.pick("pressure")).clamp_(0, 1)


def outside_ellipse(canvas: Canvas) -> Tensor:
    """Return a soft mask (B, 1, H, W) that is 1 outside a central ellipse with a wavy border."""
    border = upsample_like(canvas.pick("radius") - 0.2 * canvas.noise["outline"], canvas.image)
    return (10 * (distance_from_centre(canvas.image) - border)).sigmoid_()


def line_drawing(canvas: Canvas) -> Tensor:
    blank = outside_ellipse(canvas) * canvas.chooses("framed")
    return (1 - ink(canvas, to_grey(canvas.image)) * (1 - blank)).expand(-1, 3, -1, -1)


def cartoon(canvas: Canvas) -> Tensor:
    grey, blank = to_grey(canvas.image), outside_ellipse(canvas) * canvas.chooses("framed")
    centred = grey - spatial_mean(grey)
    gain = canvas.pick("steepness") * (spatial_mean(centred.square()) + 1e-4).rsqrt()
    chroma = canvas.pick("vividness") * (canvas.styled - to_grey(canvas.styled))
    colours = (gain * centred + canvas.pick("brightness") + chroma).sigmoid_()
    lines = ink(canvas, grey) * canvas.uniform("darkness").sqrt()
    return (colours * ((1 - lines) * (1 - blank))).add_(blank)


DRAWINGS = {"line-drawing": Finish(line_drawing, {}), "cartoon": Finish(cartoon, {})}
