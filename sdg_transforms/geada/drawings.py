"""Redraw images as line drawings or cartoons. This is not in the paper."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import binomial_blur, spatial_mean, to_grey, upsample_like
from sdg_transforms._core.noise import NoiseLayout
from sdg_transforms._core.numbers import between
from sdg_transforms.checkpoint.ranges import Pen

#: The first number of `finish` chooses the effect, and the others are a `Strokes`.
DRAWING_LAYOUT: NoiseLayout = {"finish": (11, 1, 1, 1), "outline": (1, 5, 5)}
#: The standard deviation of the frame's waves, and its edge's width, in half image sides.
_WAVES, _EDGE = 0.2, 0.1


class Canvas(NamedTuple):
    """What a finish works with: `image` and its `styled` version, both (B, 3, H, W) in [0, 1]."""

    image: Tensor
    styled: Tensor
    #: Standard normal noise, by the names in the finish's layout.
    noise: dict[str, Tensor]
    pen: Pen
    #: 1 on the subject and 0 elsewhere, (B, 1, H, W), for a generator that finds one.
    subject: Any = None


class Finish(NamedTuple):
    """A fixed last step for styled images, such as a sketch. A view gets at most one."""

    apply: Callable[[Canvas], Tensor]
    layout: NoiseLayout
    #: Whether it may hide parts of the image, so that images with masks or boxes skip it.
    hides: bool = True
    #: Whether the option `drawings` sets its probability.
    drawing: bool = True
    #: Whether a low strength blends it with the styled image, or else with the input.
    from_styled: bool = True


class Strokes(NamedTuple):
    """The random numbers that set the look of each image's line drawing or cartoon.

    Each is from U(0, 1), with the shape (B, 1, 1, 1). Most pick a value for the field of `Pen` that
    has the same name.
    """

    steepness: Tensor
    vividness: Tensor
    brightness: Tensor
    darkness: Tensor
    framed: Tensor
    radius: Tensor
    contours: Tensor
    width: Tensor
    threshold: Tensor
    pressure: Tensor

    @classmethod
    def of(cls, canvas: Canvas) -> "Strokes":
        return cls(*torch.special.ndtr(canvas.noise["finish"]).unbind(1)[1:])


def gradient_norm(x: Tensor) -> Tensor:
    """Compute each pixel's edge strength: the image gradient's length, by central differences."""
    padded = F.pad(x, [1] * 4, mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return across.square().addcmul_(down, down).add_(1e-8).sqrt_()


def distance_from_centre(like: Tensor) -> Tensor:
    """Return each pixel's distance from the centre, (H, W), for an image of the size of `like`."""
    down, across = (
        torch.linspace(-1, 1, side, device=like.device, dtype=like.dtype)
        for side in like.shape[-2:]
    )
    return down[:, None].hypot(across)


def ink(grey: Tensor, strokes: Strokes, ranges: Pen, region: Tensor | None = None) -> Tensor:
    """Extract a drawing's lines, along the edges or the dark ridges of the grey images `grey`.

    The result is (B, 1, H, W), from 0 for paper to 1 for full ink. `strokes` holds each image's
    random numbers, which pick its settings from `ranges`. With a mask `region`, keep only the lines
    inside it, and set the threshold from those alone.
    """
    sharp = binomial_blur(grey)
    soft = sharp.lerp(binomial_blur(sharp), strokes.width)
    relief = (-soft).lerp(gradient_norm(soft), (strokes.contours < ranges.contours).to(soft))
    crests = (relief - binomial_blur(relief)).relu_()
    crests = crests if region is None else crests * region
    area = 1 if region is None else spatial_mean(region) + 1e-3
    scale = (spatial_mean(crests.square()) / area + 1e-7).rsqrt()
    pressure = between(ranges.pressure, strokes.pressure)
    threshold = between(ranges.threshold, strokes.threshold)
    return (crests * (scale * pressure)).sub_(threshold * pressure).clamp_(0, 1)


def margin(canvas: Canvas, strokes: Strokes) -> Tensor:
    """Return a soft mask (B, 1, H, W) that is 1 where a drawing is left blank."""
    return outside_ellipse(canvas, strokes) * (strokes.framed < canvas.pen.framed)


def outside_ellipse(canvas: Canvas, strokes: Strokes) -> Tensor:
    radius = between(canvas.pen.radius, strokes.radius)
    waves = upsample_like((_WAVES * canvas.noise["outline"] - radius) / _EDGE, canvas.image)
    return waves.add(distance_from_centre(canvas.image), alpha=1 / _EDGE).sigmoid_()


def line_drawing(canvas: Canvas) -> Tensor:
    """Redraw the input images as grey lines on white paper, (B, 3, H, W)."""
    strokes = Strokes.of(canvas)
    lines = ink(to_grey(canvas.image), strokes, canvas.pen)
    return (1 - lines * (1 - margin(canvas, strokes))).expand(-1, 3, -1, -1)


def cartoon(canvas: Canvas) -> Tensor:
    """Redraw the images as cartoons, (B, 3, H, W): flat, vivid colours with dark lines."""
    strokes, grey = Strokes.of(canvas), to_grey(canvas.image)
    outside = margin(canvas, strokes)
    lines = ink(grey, strokes, canvas.pen) * strokes.darkness.sqrt()
    tones = _flat_tones(grey, canvas.styled, strokes, canvas.pen)
    return (tones * (1 - lines).mul_(1 - outside)).add_(outside)


def _flat_tones(grey: Tensor, styled: Tensor, strokes: Strokes, ranges: Pen) -> Tensor:
    """Make a cartoon's colours, (B, 3, H, W), before its lines are drawn."""
    centred = grey - grey.mean((2, 3), keepdim=True)
    scale = (centred.square().mean((2, 3), keepdim=True) + 1e-4).rsqrt()
    tone = centred * (between(ranges.steepness, strokes.steepness) * scale)
    vividness = ranges.vividness * strokes.vividness
    tone = tone.add_(ranges.brightness * strokes.brightness).sub_(to_grey(styled) * vividness)
    return tone.addcmul(styled, vividness).sigmoid_()


DRAWINGS = {
    "line-drawing": Finish(line_drawing, DRAWING_LAYOUT),
    "cartoon": Finish(cartoon, DRAWING_LAYOUT),
}
