"""GEADA's style-modulated generator."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from sdg_transforms._core.imaging import resize, size_within, spatial_mean, upsample_like
from sdg_transforms._core.noise import layout_size, unpack
from sdg_transforms._core.numbers import between
from sdg_transforms.checkpoint.ranges import ColourRanges, Pen
from sdg_transforms.geada.colouring import Colouring, colour, enlarger
from sdg_transforms.geada.drawings import DRAWING_LAYOUT, DRAWINGS, Canvas, Finish
from sdg_transforms.geada.modulated import EqualLinear, MappingNetwork, StyleBlock, synthesise
from sdg_transforms.geada.request import Request
from sdg_transforms.inputs.strips import Render, Rows, Styler, ThumbnailStyler

_MASK_GRID = 3
_TEXTURE_GRIDS = (4, 8, 16)
#: The inverse of a sigmoid's slope at its middle. It converts pixel amplitudes to logits.
_LOGIT_SLOPE = 4
#: The amplitude of a texture's coloured part, relative to its grey part.
_TINT = 0.5
#: A style's highest difficulty is sin²(rate·x + phase), which starts near zero.
_DIFFICULTY_PHASE, _DIFFICULTY_RATE = 0.2, 0.5


class StyleGenerator(nn.Module):
    """Restyle images in [0, 1] of any size: (B, 3, H, W), (B, code_size) → (B, 3, H, W).

    The second input is each image's code: one standard normal vector that holds all its randomness.
    As in StyleGAN2, a mapping network turns a part of it, z, into a style vector w, which modulates
    the convolutions.

    Each block works at half the resolution of the one before, with twice its channels, and their
    ToRGB images are summed. The sum is standardised, given a random contrast, offset and
    saturation, and passed through a sigmoid. Without the standardising, the output collapses to
    flat colours.

    Args:
        blocks: Number of style blocks, each at its own resolution.
        channels: Number of channels in the first block.
        convolutions: Modulated convolutions in each block.
        mapping_width: Size of z, of w and of the mapping network's layers.
        mapping_depth: Layers of the mapping network.
        regions: Mix two styles in each image, with a smooth random mask.
        texture: Largest amplitude of a random texture, relative to the standardised content.
        min_blend: Each styled image is blended into its input with a weight from U(min_blend, 1).
        adaptive: Learn how hard each style is for the classifier: how much it fades the image,
            mixes in the second style and adds texture.
        drawings: The probability that an image becomes a cartoon or a line drawing.
        resolution: An image of over resolution² pixels is shrunk to about that area and styled.
            It is then enlarged, and its detail is restored.
        colours: The ranges of the random colours.
        standardise: False gives the GEADA paper's output: the sum's sigmoid, with no colouring.
    """

    #: The last steps that a view may get, and the rows of context that a strip needs.
    finishes: ClassVar[dict[str, Finish]] = DRAWINGS
    margin = 0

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
        self.texture, self.standardise = texture, standardise
        self.min_blend = min_blend
        self.chances = dict.fromkeys(DRAWINGS, drawings / len(DRAWINGS))
        self.resolution = resolution
        self.colours, self.pen = colours or ColourRanges(), Pen()
        self.mapping = MappingNetwork(mapping_width, mapping_depth)
        widths = [channels * 2**index for index in range(blocks)]
        self.blocks = nn.ModuleList(
            StyleBlock(inputs, outputs, mapping_width, convolutions)
            for inputs, outputs in zip([3, *widths], widths, strict=False)
        )
        self.texture_mix = EqualLinear(mapping_width, 2 * len(_TEXTURE_GRIDS)) if texture else None
        self.difficulty = EqualLinear(mapping_width, 3) if adaptive else None
        styles = 2 if regions else 1
        self._layout: dict[str, Sequence[int]] = {
            "z": (styles, mapping_width),
            "contrast": (styles, 3, 1, 1),
            "offset": (styles, 3, 1, 1),
            "saturation": (1, 1, 1),
            "blend": (2, 1, 1, 1),
        }
        if regions:
            self._layout |= {"mask": (1, _MASK_GRID, _MASK_GRID), "mask_bias": (1, 1, 1)}
        if texture:
            self._layout |= {f"texture{side}": (4, side, side) for side in _TEXTURE_GRIDS}
            self._layout |= {"grain": (1, 1, 1)}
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
        request = Request(strength, None if drawn else 0.0)
        return self.styler(x.shape[-2:], self.draw(x) if code is None else code, request)(
            x[:, None]
        )[:, 0]

    def render(self, x: Tensor, code: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return views without drawings for training the generator, and its raw output.

        The raw output comes before colouring, at the working size: (B, styles, 3, h, w).
        """
        small = resize(x, size_within(x.shape, self.resolution))
        noise = unpack(self.draw(x) if code is None else code, self._layout)
        view, raw = self._stylize(small, noise, Request(), None)
        return enlarger(view, small, x.shape[-2:], False, 1)(x, Rows.all_of(x)), raw

    def styler(self, size: Sequence[int], code: Tensor, request: Request) -> Styler:
        """Prepare to restyle images of `size`, (H, W), with one row of `code` for each frame."""
        request = request._replace(strength=min(request.strength, 1))  # More would blank views.
        prepare = partial(self._prepare, size, unpack(code, self._layout), request)
        return ThumbnailStyler(size_within(size, self.resolution), prepare, self.margin)

    def _prepare(
        self, size: Sequence[int], noise: dict[str, Tensor], request: Request, small: Tensor
    ) -> Render:
        return enlarger(
            self._finished(small, noise, request, None), small, size, False, request.slices
        )

    def _finished(
        self, x: Tensor, noise: dict[str, Tensor], request: Request, subject: Tensor | None
    ) -> Tensor:
        """Stylize thumbnails `x`, and give each the finish that its noise picks, if any."""
        view = styled = self._stylize(x, noise, request, subject)[0]
        pick, start = torch.special.ndtr(noise["finish"][:, 0]), 0.0
        eager = x.is_cpu and not torch.compiler.is_compiling()
        for name, chance in self._chances(request.drawings).items():
            finish, chosen = self.finishes[name], (pick >= start) & (pick < start + chance)
            start += chance
            refused = request.slices > 1 or (request.labelled and finish.hides)
            if chance and not refused and (not eager or chosen.any()):
                changed = finish.apply(Canvas(x, styled, noise, self.pen, subject))
                changed = (styled if finish.from_styled else x).lerp(changed, request.strength)
                view = torch.where(chosen, changed, view)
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
        self, x: Tensor, noise: dict[str, Tensor], request: Request, subject: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        styles = self.mapping(noise["z"])
        raw = synthesise(self.blocks, x, styles)
        if not self.standardise:
            return x.lerp(raw[:, 0].sigmoid(), request.strength), raw
        raw = raw.sub_(spatial_mean(raw, request.slices))
        colouring = self._colouring(noise, styles[:, 0], request)
        if subject is not None:
            colouring.regions = subject
        elif colouring.regions is not None:
            colouring.regions = upsample_like(colouring.regions, x).sigmoid()
        return colour(x, raw, colouring, request.slices, subject is not None), raw

    def _colouring(self, noise: dict[str, Tensor], style: Tensor, request: Request) -> Colouring:
        """Choose each image's contrast, offset, saturation, regions, texture and blend weight.

        `noise` holds standard normal numbers by name. `style` is the mapping network's output,
        (B, mapping_width), from which the difficulty and the texture's scales are predicted.
        """
        uniform, ranges, strength = torch.special.ndtr, self.colours, request.strength
        inversion = ranges.inversion if request.inversion is None else request.inversion
        # The sign is random, not learned: a fitted generator would settle on one polarity.
        signed = 2 * uniform(noise["contrast"]) - 1
        fraction, polarity = uniform(noise["blend"]).unbind(1)
        weight = between((strength * self.min_blend, strength), fraction)
        colouring = Colouring(
            contrast=between(ranges.contrast, signed.abs()).copysign(signed),
            offset=between((-ranges.offset, ranges.offset), uniform(noise["offset"])),
            saturation=uniform(noise["saturation"]).sqrt(),
            weight=weight,
            # Inverting is a large change at any weight, so it never happens at strength ≤ 0.5.
            negative=polarity
            < (weight if inversion is None else inversion) * min(2 * strength - 1, 1),
            inverts_all=inversion is not None,
        )
        region: Tensor | float = 0.0
        clutter: Tensor | float = 1.0
        if self.difficulty is not None:
            # The style sets an upper limit from 0 to 1, and each view's difficulty is uniform below
            # it. So the fit can add hard views, but cannot remove easy ones. sin² is used because a
            # sigmoid would saturate at zero while the classifier is weak, and never recover.
            most = (_DIFFICULTY_RATE * self.difficulty(style) + _DIFFICULTY_PHASE).sin().square()
            severity = most[:, :, None, None] * uniform(noise["severity"])
            fade, region, clutter = severity.split(1, dim=1)
            colouring.fade, clutter = ranges.fade * fade, clutter.exp()
        if "mask" in noise:
            field = noise["mask"] + noise["mask_bias"] + region - 1
            colouring.regions = ranges.region_sharpness * field
        if self.texture_mix is not None:
            amount = _LOGIT_SLOPE * self.texture * uniform(noise["grain"]).square() * clutter
            amounts = amount * self.texture_mix(style).sigmoid()[..., None, None]
            colouring.texture = _texture(noise, amounts)
        return colouring


def _texture(noise: dict[str, Tensor], amounts: Tensor) -> Tensor:
    """Build a random texture (B, 3, h, w) by summing grids of `noise` at several scales.

    `amounts`, (B, 2·scales, 1, 1), has the amplitudes of each scale's grey and coloured noise.
    """
    amounts = amounts / len(_TEXTURE_GRIDS) ** 0.5
    scales = []
    for side, amount in zip(_TEXTURE_GRIDS, amounts.split(2, dim=1), strict=True):
        grey, tinted = noise[f"texture{side}"].split([1, 3], dim=1)
        scales.append((tinted * (_TINT * amount[:, 1:])).add_(amount[:, :1] * grey))
    texture = scales.pop()
    for coarser in scales:
        texture = texture.add_(upsample_like(coarser, texture))
    return texture
