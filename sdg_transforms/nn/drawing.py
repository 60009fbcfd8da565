"""The finish that turns a view into a cartoon or a line drawing."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.draws import Layout, layout_size, unpack
from sdg_transforms.nn.resizing import enlarge, mix

#: These parts end a view's code.
LAYOUT: Layout = {"finish": (11, 1, 1, 1), "outline": (1, 5, 5)}
PAINTING, CARTOON, LINES = range(3)

#: From images and their codes to painted views.
Paint = Callable[[Tensor, Tensor], Tensor]


def redraw(paint: Paint, x: Tensor, code: Tensor, share: float, amount: float) -> Tensor:
    """Paint `x`, (B, 3, H, W), and turn `share` of the views into drawings, by `amount` up to 1.

    Every image goes through every step, so the host never waits to learn which kind it is.
    """
    kinds, view = _kinds(code, share), paint(x, code)
    return mix(view, _finish(x, view, code, kinds), amount * (kinds != PAINTING).to(view))


def redraw_sorted(paint: Paint, x: Tensor, code: Tensor, share: float, amount: float) -> Tensor:
    """`redraw` for a CPU: in the order of their kinds, images skip the steps that they can."""
    kinds = _kinds(code, share)
    order = kinds.flatten().argsort()
    x, code, kinds = (rows.index_select(0, order) for rows in (x, code, kinds))
    paintings, cartoons, _ = kinds.flatten().bincount(minlength=3).tolist()
    painted = paintings + cartoons if amount == 1 else len(x)
    view = paint(x[:painted], code[:painted]) if painted else x[:0]
    if paintings < len(x):
        drawn = _finish(*(rows[paintings:] for rows in (x, view, code, kinds)))
        drawn = drawn if amount == 1 else view[paintings:].lerp(drawn, amount)
        view = torch.cat([view[:paintings], drawn])
    return view.index_select(0, order.argsort())


def _kinds(code: Tensor, share: float) -> Tensor:
    """The kind of each code's view, (B, 1, 1, 1). Cartoons and line drawings make up `share`."""
    place = torch.special.ndtr(code[:, -layout_size(LAYOUT), None, None, None])
    return (place < share).long() + (place < share / 2)


def _finish(x: Tensor, view: Tensor, code: Tensor, kinds: Tensor) -> Tensor:
    """A drawing of each image. `view` may stop short, where only line drawings follow.

    A cartoon has the flattened tones of `x` under its lines, and a line drawing has blank paper.
    Some of either kind lose their margins too.
    """
    draw = unpack(code[:, -layout_size(LAYOUT) :], LAYOUT)
    finish = torch.special.ndtr(draw["finish"])
    _, steep, vivid, light, dark, framed, radius, *pen = finish.unbind(1)
    grey, blank = _grey(x), kinds == LINES
    margin = _margin(x, draw["outline"], 0.7 + 0.4 * radius) * (framed < 0.6)
    ink = _lines(grey, *pen) * dark.sqrt().maximum(blank)
    drawn = (1 - ink).mul_(1 - margin).repeat(1, 3, 1, 1)
    if toned := len(view):
        tones = (rows[:toned] for rows in (grey, view, steep, vivid, light + 1e4 * blank))
        drawn[:toned].mul_(_tones(*tones))
    return drawn.add_(margin)


def _tones(grey: Tensor, view: Tensor, steep: Tensor, vivid: Tensor, light: Tensor) -> Tensor:
    """The shapes of `grey` in the colours of `view`, both pushed towards their extremes."""
    centred = grey - grey.mean((2, 3), keepdim=True)
    slope = (1 + 3 * steep) * (centred.square().mean((2, 3), keepdim=True) + 1e-4).rsqrt()
    tone = (centred * slope).add_(2 * light).addcmul_(_grey(view), vivid, value=-16)
    return tone.addcmul(view, vivid, value=16).sigmoid_()


def _lines(grey: Tensor, kind: Tensor, width: Tensor, least: Tensor, pressure: Tensor) -> Tensor:
    """Ink from 0 to 1, (B, 1, H, W): along the contours of `grey`, or else its dark ridges."""
    sharp = _blur(grey)
    soft = mix(sharp, _blur(sharp), width)
    padded = F.pad(soft, [1] * 4, mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    contours = across.square().addcmul_(down, down).add_(1e-8).sqrt_()
    relief = mix(-soft, contours, (kind < 0.6).to(soft))
    crests = (relief - _blur(relief)).relu_()
    scale, pressure = (
        (crests.square().mean((2, 3), keepdim=True) + 1e-7).rsqrt(),
        0.15 + 0.5 * pressure,
    )
    return (crests * (scale * pressure)).sub_((0.3 + 0.9 * least) * pressure).clamp_(0, 1)


def _margin(x: Tensor, outline: Tensor, radius: Tensor) -> Tensor:
    """1 outside a wavy ellipse and 0 inside, (B, 1, H, W)."""
    down, across = (torch.linspace(-1, 1, n, device=x.device, dtype=x.dtype) for n in x.shape[-2:])
    waves = enlarge(2 * outline - 10 * radius, x)
    return waves.add(down[:, None].hypot(across), alpha=10).sigmoid_()


def _grey(x: Tensor) -> Tensor:
    """The mean of three channels, which `mean` is slower at."""
    red, green, blue = x.split(1, dim=1)
    return (red + green).add_(blue).mul_(1 / 3)


def _blur(x: Tensor) -> Tensor:
    """The 3×3 binomial filter."""
    x = F.pad(x, [1] * 4, mode="replicate")
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:, :] + x[..., :-1, :]
    return (x[..., 1:, :] + x[..., :-1, :]).mul_(1 / 16)
