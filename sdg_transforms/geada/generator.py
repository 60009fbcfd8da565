"""GEADA's style-modulated generator, and our colouring of its output.

Below, `noise` is each image's standard normal numbers by name, and `slices` is how many consecutive
images form one volume, and so share their statistics.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.special import ndtr as uniform

from sdg_transforms._core import imaging
from sdg_transforms._core.imaging import resize, size_within, spatial_mean, upsample_like
from sdg_transforms._core.randomness import Noise, layout_size, unpack
from sdg_transforms._core.tensors import between
from sdg_transforms.checkpoint.config import ColourRanges, Pen
from sdg_transforms.geada.drawings import DRAWING_LAYOUT, DRAWINGS, Canvas
from sdg_transforms.geada.modulated import EqualLinear, MappingNetwork, StyleBlock, synthesise
from sdg_transforms.inputs.strips import Render, Rows, Styler, ThumbnailStyler, upsample_rows

TEXTURE_GRIDS = (4, 8, 16)


class Request(NamedTuple):
    strength: float = 1.0
    #: The probabilities of a drawing and of a negative. None keeps the generator's own.
    drawings: float | None = None
    inversion: float | None = None
    #: Whether the images have masks, boxes or keypoints, so that no part of them may be hidden.
    labelled: bool = False
    #: How many consecutive images are the slices of one volume.
    slices: int = 1
    #: For the light generator: the factors of the option `effects`.
    effects: Mapping[str, float] | None = None
    #: If given, the light generator fits its views between this and 1, instead of clipping them.
    floor: float | None = None


class StyleGenerator(nn.Module):
    """Restyle images in [0, 1] of any size: (B, 3, H, W), (B, code_size) → (B, 3, H, W).

    The second input is each image's code: one standard normal vector that holds all its randomness.
    As in StyleGAN2, a mapping network turns a part of it, z, into a style vector w, which modulates
    the convolutions. Their output is standardised, lest it collapse to flat colours. It then gets a
    random contrast, offset and saturation, and passes through a sigmoid.

    The arguments are GEADA's settings of the same names, which the manual's API page describes.
    """

    #: The last steps that a view may get, and the rows of context that a strip needs.
    finishes, margin = DRAWINGS, 0

    def __init__(
        self,
        blocks: int = 2,
        channels: int = 8,
        convolutions: int = 1,
        mapping_width: int = 64,
        mapping_depth: int = 3,
        regions: bool = True,
        texture: float = 0.6,
        min_blend: float = 1.0,
        adaptive: bool = True,
        drawings: float = 0.0,
        resolution: int = 96,
        colours: ColourRanges | None = None,
        standardise: bool = True,
    ) -> None:
        super().__init__()
        self.min_blend, self.resolution, self.standardise = min_blend, resolution, standardise
        self.texture, self.colours, self.pen = texture, colours or ColourRanges(), Pen()
        self.chances = dict.fromkeys(DRAWINGS, drawings / len(DRAWINGS))
        self.mapping = MappingNetwork(mapping_width, mapping_depth)
        widths = [channels * 2**index for index in range(blocks)]
        self.blocks = nn.ModuleList(
            StyleBlock(inputs, outputs, mapping_width, convolutions)
            for inputs, outputs in zip([3, *widths], widths, strict=False)
        )
        self.texture_mix = EqualLinear(mapping_width, 2 * len(TEXTURE_GRIDS)) if texture else None
        self.difficulty = EqualLinear(mapping_width, 3) if adaptive else None
        styles = 2 if regions else 1
        self._layout: dict[str, Sequence[int]] = {"z": (styles, mapping_width)}
        self._layout |= dict.fromkeys(["contrast", "offset"], (styles, 3, 1, 1))
        self._layout |= {"saturation": (1, 1, 1), "blend": (2, 1, 1, 1)}
        if regions:
            self._layout |= {"mask": (1, 3, 3), "mask_bias": (1, 1, 1)}
        if texture:
            self._layout |= {f"texture{x}": (4, x, x) for x in TEXTURE_GRIDS} | {"grain": (1, 1, 1)}
        if self.difficulty is not None:
            nn.init.zeros_(self.difficulty.weight)
            self._layout |= {"severity": (3, 1, 1)}
        self._layout |= DRAWING_LAYOUT

    @property
    def code_size(self) -> int:
        """The length of the standard normal vector that holds all the randomness of one view."""
        return layout_size(self._layout)

    def draw(self, x: Tensor) -> Tensor:
        """Sample the standard normal numbers that set each image's style: (B, code_size)."""
        return torch.randn(len(x), self.code_size, device=x.device, dtype=x.dtype)

    def forward(
        self, x: Tensor, code: Tensor | None = None, strength: float = 1.0, drawn: bool = True
    ) -> Tensor:
        """Return a styled copy of the images `x`, (B, 3, H, W) in [0, 1].

        `code` is sampled if not given. `strength` scales the change, and 0 gives the input. With
        `drawn=False`, no image becomes a sketch or a cartoon.
        """
        code = self.draw(x) if code is None else code
        styler = self.styler(x.shape[-2:], code, Request(strength, None if drawn else 0.0))
        return styler(x[:, None])[:, 0]

    def render(self, x: Tensor, code: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return views without drawings, for training, and the raw output (B, styles, 3, h, w)."""
        small = resize(x, size_within(x.shape, self.resolution))
        noise = unpack(self.draw(x) if code is None else code, self._layout)
        view, raw = self._stylize(small, noise, Request(), None)
        return enlarger(view, small, x.shape[-2:], False, 1)(x, Rows.all_of(x)), raw

    def styler(self, size: Sequence[int], code: Tensor, request: Request) -> Styler:
        """Prepare to restyle images of `size`, (H, W), with one row of `code` for each frame."""
        request = request._replace(strength=min(request.strength, 1))  # More would blank views.
        prepare = partial(self._prepare, size, unpack(code, self._layout), request)
        return ThumbnailStyler(size_within(size, self.resolution), prepare, self.margin)

    def _prepare(self, size: Sequence[int], noise: Noise, request: Request, x: Tensor) -> Render:
        return enlarger(self._finished(x, noise, request, None), x, size, False, request.slices)

    def _finished(self, x: Tensor, noise: Noise, request: Request, subject: Any) -> Tensor:
        """Stylize the thumbnails `x`, and give each the finish that its noise picks, if any."""
        view = styled = self._stylize(x, noise, request, subject)[0]
        canvas = Canvas(x, styled, noise, self.pen, request.labelled, subject)
        pick, start = canvas.uniform("finish"), 0.0
        eager = x.is_cpu and not torch.compiler.is_compiling()
        for name, chance in self._chances(request.drawings).items():
            finish, chosen = self.finishes[name], (pick >= start) & (pick < start + chance)
            start += chance
            refused = request.slices > 1 or (request.labelled and finish.hides)
            if chance and not refused and (not eager or chosen.any()):
                base = styled if finish.from_styled else x
                view = base.lerp(finish.apply(canvas), request.strength).where(chosen, view)
        return view

    def _chances(self, drawings: float | None) -> dict[str, float]:
        """Return each finish's probability, rescaled so that the drawings' sum is `drawings`."""
        if drawings is None:
            return self.chances
        drawn = {name: x for name, x in self.chances.items() if x and self.finishes[name].drawing}
        rest = (1 - drawings) / max(1 - sum(drawn.values()), 1e-9)
        drawn = drawn or dict.fromkeys(DRAWINGS, 1.0)
        others = {name: x * rest for name, x in self.chances.items() if name not in drawn}
        return {name: x * drawings / sum(drawn.values()) for name, x in drawn.items()} | others

    def _stylize(
        self, x: Tensor, noise: Noise, request: Request, subject: Any
    ) -> tuple[Tensor, Tensor]:
        """Return views and the raw output. A `subject` mask says where the second style applies."""
        styles, ranges, strength = self.mapping(noise["z"]), self.colours, request.strength
        raw = synthesise(self.blocks, x, styles)
        if not self.standardise:
            return x.lerp(raw[:, 0].sigmoid(), strength), raw
        raw = raw.sub_(spatial_mean(raw, request.slices))
        logits, *second = recoloured(raw, noise, ranges, request.slices).unbind(1)
        fade, spread, clutter = self._severities(styles[:, 0], noise).split(1, dim=1)
        texture: Tensor | float = 0.0
        if self.texture_mix is not None:  # The 4 undoes the sigmoid's slope.
            amount = 4 * self.texture * uniform(noise["grain"]).square() * clutter.exp()
            amounts = amount * self.texture_mix(styles[:, 0]).sigmoid()[..., None, None]
            texture = upsample_like(texture_of(noise, amounts), x)
        fraction, polarity = uniform(noise["blend"]).unbind(1)
        weight = between((strength * self.min_blend, strength), fraction)
        inversion = ranges.inversion if request.inversion is None else request.inversion
        # Inverting is a large change at any weight, so it never happens at strength ≤ 0.5.
        negative = polarity < (weight if inversion is None else inversion) * (2 * strength - 1)

        def to_view(logits: Tensor) -> Tensor:
            logits, whole = logits + texture, inversion is not None
            view = logits[:, 1:2].lerp(logits, uniform(noise["saturation"]).sqrt()).sigmoid_()
            view = view.lerp(spatial_mean(view, request.slices), ranges.fade * fade)
            return blend(x, view, weight, negative, whole, request.slices)

        if subject is not None:  # Each region is blended alone, so that neither cancels to grey.
            return to_view(logits).lerp(to_view(second[0]), subject), raw
        if second:
            field = ranges.region_sharpness * (noise["mask"] + noise["mask_bias"] + spread - 1)
            logits = logits.lerp(second[0], upsample_like(field, x).sigmoid())
        return to_view(logits), raw

    def _severities(self, style: Tensor, noise: Noise) -> Tensor:
        """Choose each view's fade, share of the second style and extra texture: (B, 3, 1, 1).

        Each is uniform below a limit that the style sets, so the fit can add hard views but cannot
        remove easy ones. The limit is a sin², since a sigmoid would saturate at zero for good.
        """
        if self.difficulty is None:
            return style.new_zeros(len(style), 3, 1, 1)
        limit = (0.5 * self.difficulty(style) + 0.2).sin().square()
        return limit[:, :, None, None] * uniform(noise["severity"])


def recoloured(raw: Tensor, noise: Noise, ranges: ColourRanges, slices: int) -> Tensor:
    """Give each channel of the zero-mean `raw`, (B, styles, 3, H, W), a new contrast and offset."""
    # The sign is random, not learned: a fitted generator would settle on one polarity.
    signed = 2 * uniform(noise["contrast"]) - 1
    contrast = between(ranges.contrast, signed.abs()).copysign(signed)
    offset = between((-ranges.offset, ranges.offset), uniform(noise["offset"]))
    energy = imaging.pooled(
        torch.linalg.vector_norm(raw, dim=(-2, -1), keepdim=True).square(), slices
    )
    return (raw * (contrast * (energy / raw.shape[-2:].numel() + 1e-6).rsqrt())).add_(offset)


def texture_of(noise: Noise, amounts: Tensor) -> Tensor:
    """Sum grids of grey and coloured noise, by their `amounts` (B, 2·grids, 1, 1): (B, 3, h, w)."""
    amounts, grids = amounts / len(TEXTURE_GRIDS) ** 0.5, []
    for side, amount in zip(TEXTURE_GRIDS, amounts.split(2, dim=1), strict=True):
        grey, tinted = noise[f"texture{side}"].split([1, 3], dim=1)
        grids.append((tinted * (amount[:, 1:] / 2)).add_(amount[:, :1] * grey))
    coarse, middle, fine = grids
    return fine + upsample_like(coarse, fine) + upsample_like(middle, fine)


def blend(
    x: Tensor, view: Tensor, weight: Tensor, negative: Tensor, whole: bool, slices: int
) -> Tensor:
    """Move `x` by `weight` towards `view`.

    An image and its negative would cancel into grey, so in each channel where the two are
    anticorrelated, one is inverted first: `x` if `negative` is set, and otherwise `view`. With
    `whole`, `negative` inverts the other channels too.
    """
    centred = x.detach() - spatial_mean(x.detach(), slices)
    opposed = spatial_mean(centred.mul_(view.detach()), slices) < 0
    negative = negative if whole else negative & opposed
    return (1 - x).where(negative, x).lerp((1 - view).where(opposed != negative, view), weight)


def enlarger(view: Tensor, small: Tensor, size: Sequence[int], local: bool, slices: int) -> Render:
    """Return a function that enlarges `view`, the styled thumbnail `small`, to strips of `size`.

    The detail lost in shrinking is added back, scaled by how strongly `view` follows the image's
    edges. With `local`, that scale varies over the image, so a blank background stays blank.
    """
    if tuple(size) == small.shape[-2:]:
        return lambda strip, rows: view[..., rows.top : rows.bottom, :].clamp(0, 1)
    edges = [y[..., 1:, 1:] - y[..., :-1, :-1] for y in (view, small)]
    if local and min(small.shape[-2:]) > 2:
        products = [imaging.box_blur(F.avg_pool2d(y * edges[1], 2), 3) for y in edges]
    else:
        products = [(y * edges[1]).sum((2, 3), keepdim=True) for y in edges]
    shared, own = (imaging.pooled(y, slices) + 1e-6 for y in products)
    slope = upsample_like((shared / own).clamp(-2, 2), small)
    base = view - slope * small

    def render(strip: Tensor, rows: Rows) -> Tensor:
        gain = upsample_rows(slope, strip, rows) if local else slope[..., :1, :1]
        return upsample_rows(base, strip, rows).addcmul(gain, strip).clamp_(0, 1)

    return render
