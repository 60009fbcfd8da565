"""The finish that turns a view into a cartoon or a line drawing."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.draws import Layout
from sdg_transforms.nn.resizing import enlarge

LAYOUT: Layout = {"finish": (11, 1, 1, 1), "outline": (1, 5, 5)}


def finish(x: Tensor, view: Tensor, draw: dict[str, Tensor], share: float, amount: float) -> Tensor:
    """Redraw `share` of the views of `x`, (B, 3, H, W), by `amount` from 0 to 1.

    Half of those get the flattened tones of `x` under its lines, and half get the lines on blank
    paper. Some of either kind lose their margins too.
    """
    uniform = torch.special.ndtr(draw["finish"])
    kind, steep, vivid, light, dark, framed, radius, *pen = uniform.unbind(1)
    redrawn, blank = amount * (kind < share).to(x), kind < share / 2
    grey = x.mean(1, keepdim=True)
    centred = grey - grey.mean((2, 3), keepdim=True)
    slope = (1 + 3 * steep) * (centred.square().mean((2, 3), keepdim=True) + 1e-4).rsqrt()
    tone = (2 * light + 20 * blank).addcmul(slope, centred)
    flat = tone.addcmul(view - view.mean(1, keepdim=True), 16 * vivid).sigmoid()
    margin = _margin(x, draw["outline"], 0.7 + 0.4 * radius) * (framed < 0.6)
    clear = 1 - _lines(grey, *pen) * dark.sqrt().maximum(blank)
    return view.lerp(margin.addcmul(flat, clear * (1 - margin)), redrawn)


def _lines(grey: Tensor, kind: Tensor, width: Tensor, least: Tensor, pressure: Tensor) -> Tensor:
    """Ink from 0 to 1, (B, 1, H, W): along the contours of `grey`, or else its dark ridges."""
    sharp = _blur(grey)
    soft = sharp.lerp(_blur(sharp), width)
    padded = F.pad(soft, [1] * 4, mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    relief = (across.square().addcmul(down, down) + 1e-8).sqrt().where(kind < 0.6, -soft)
    crests = (relief - _blur(relief)).relu()
    crests = crests * (crests.square().mean((2, 3), keepdim=True) + 1e-7).rsqrt()
    return ((crests - 0.3 - 0.9 * least) * (0.15 + 0.5 * pressure)).clamp(0, 1)


def _margin(x: Tensor, outline: Tensor, radius: Tensor) -> Tensor:
    """1 outside a wavy ellipse and 0 inside, (B, 1, H, W)."""
    down, across = (torch.linspace(-1, 1, n, device=x.device, dtype=x.dtype) for n in x.shape[-2:])
    return (10 * down[:, None].hypot(across) + enlarge(2 * outline - 10 * radius, x)).sigmoid()


def _blur(x: Tensor) -> Tensor:
    """The 3×3 binomial filter."""
    x = F.pad(x, [1] * 4, mode="replicate")
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:, :] + x[..., :-1, :]
    return (x[..., 1:, :] + x[..., :-1, :]) / 16
