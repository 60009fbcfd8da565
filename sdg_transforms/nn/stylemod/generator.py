"""GEADA's style-modulated generator."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from sdg_transforms.nn.ops.noise_layout import layout_size, unpack
from sdg_transforms.nn.ops.resizing import guided_upsample, resize, size_within, upsample_like
from sdg_transforms.nn.stylemod.colouring import Colouring, colour
from sdg_transforms.nn.stylemod.finishing import Finishing
from sdg_transforms.nn.stylemod.modulated import EqualLinear, MappingNetwork, StyleBlock
from sdg_transforms.nn.stylemod.ranges import ColourRanges, Pen, between
from sdg_transforms.nn.stylemod.synthesis import synthesise_fast

_MASK_GRID = 3
_TEXTURE_GRIDS = (4, 8, 16)
#: The logit of a sigmoid moves this much for each unit of its output, at the middle.
_LOGIT_SLOPE = 4
#: The tinted part of a texture, relative to its grey part.
_TINT = 0.5
#: The phase and the rate of the sin² that bounds a style's difficulty. It starts near zero.
_DIFFICULTY_PHASE, _DIFFICULTY_RATE = 0.2, 0.5


class StyleGenerator(nn.Module):
    """Restyles images in [0, 1] of any size: (B, 3, H, W), (B, code_size) → (B, 3, H, W).

    Each block works at half the resolution and twice the width of the one before, and their ToRGB
    images are summed. The sum is standardised, given a random contrast, offset and saturation,
    and squashed: a free output collapses into flat colours, and this one cannot.

    Args:
        blocks: Style blocks, and so resolutions.
        channels: Width of the first block.
        convolutions: Modulated convolutions in each block.
        mapping_width: Size of z, of the style code and of the mapping network's layers.
        mapping_depth: Layers of the mapping network.
        regions: Paint two styles into each image, under a smooth random mask.
        texture: Largest amplitude of a random texture, beside content of unit deviation.
        min_blend: Each view is blended into its input with a weight from U(min_blend, 1).
        adaptive: Let the style fade a view, grow its second region and raise its texture.
        drawings: The share of views that become cartoons or line drawings.
        resolution: Larger images are painted at this side, and get their own detail back.
        colours, pen: The ranges of a view's colours, and of a drawing's strokes.
        finishes: The shares of the views that get other finishes, by name.
    """

    # A pickle of the first release lacks these.
    colours = ColourRanges()
    pen = Pen()
    finishes: Mapping[str, float] = {}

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
        pen: Pen | None = None,
        finishes: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__()
        self.texture = texture
        self.min_blend = min_blend
        self.drawings = drawings
        self.resolution = resolution
        self.colours = colours or ColourRanges()
        self.pen = pen or Pen()
        self.finishes = dict(finishes or {})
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
        self._layout |= self.finishing.layout
        #: All the randomness of one view is one standard normal vector of this length.
        self.code_size = layout_size(self._layout)

    @cached_property
    def finishing(self) -> Finishing:
        drawings = dict.fromkeys(("line-drawing", "cartoon"), self.drawings / 2)
        return Finishing(drawings | dict(self.finishes), self.pen)

    def forward(
        self, x: Tensor, code: Tensor | None = None, strength: float = 1.0, drawn: bool = True
    ) -> Tensor:
        """`drawn=False` leaves out the drawings."""
        code = self.draw(x) if code is None else code
        small = resize(x, size_within(x.shape, self.resolution))

        def paint(images: Tensor, codes: Tensor) -> Tensor:
            return self._paint(images, codes, strength)[0]

        if self.finishing.shares and drawn:
            finish = self.finishing.apply_fast if x.is_cpu else self.finishing.apply
            view = finish(paint, small, code, min(strength, 1.0))
        else:
            view = paint(small, code)
        return (view if small is x else guided_upsample(view, small, x)).clamp_(0, 1)

    def render(self, x: Tensor, code: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """What a fit needs: views without drawings, which have no weights, and each style's
        painting before any texture, (B, styles, 3, h, w).
        """
        small = resize(x, size_within(x.shape, self.resolution))
        view, painted = self._paint(small, self.draw(x) if code is None else code, 1.0)
        return (view if small is x else guided_upsample(view, small, x)).clamp_(0, 1), painted

    def draw(self, x: Tensor) -> Tensor:
        """A code for each image."""
        return torch.randn(len(x), self.code_size, device=x.device, dtype=x.dtype)

    def _paint(self, x: Tensor, code: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        draw = unpack(code, self._layout)
        styles = self.mapping(draw["z"])
        painted = synthesise_fast(self.blocks, x, styles)
        return colour(x, painted, self._colouring(draw, styles[:, 0], strength)), painted

    def _colouring(self, draw: dict[str, Tensor], style: Tensor, strength: float) -> Colouring:
        """How each painting is coloured and blended, from a standard normal `draw`."""
        uniform, ranges = torch.special.ndtr, self.colours
        # The sign is drawn, not learned: a fitted generator would settle on one polarity.
        signed = 2 * uniform(draw["contrast"]) - 1
        share, polarity = uniform(draw["blend"]).unbind(1)
        weight = between((strength * self.min_blend, strength), share)
        colouring = Colouring(
            contrast=between(ranges.contrast, signed.abs()).copysign(signed),
            offset=between((-ranges.offset, ranges.offset), uniform(draw["offset"])),
            saturation=uniform(draw["saturation"]).sqrt(),
            weight=weight,
            # A negative is a large change at any weight, so half the strength or less makes none.
            negative=polarity <= weight * min(2 * strength - 1, 1),
        )
        region: Tensor | float = 0.0
        clutter: Tensor | float = 1.0
        if self.difficulty is not None:
            # The style sets the most, from 0 to 1, and the view draws its share of that. So the
            # fit adds hard views, and cannot take the easy ones away. A sigmoid would saturate at
            # zero while the classifier is weak, and never come back.
            most = (_DIFFICULTY_RATE * self.difficulty(style) + _DIFFICULTY_PHASE).sin().square()
            severity = most[:, :, None, None] * uniform(draw["severity"])
            fade, region, clutter = severity.split(1, dim=1)
            colouring.fade, clutter = ranges.fade * fade, clutter.exp()
        if "mask" in draw:
            field = draw["mask"] + draw["mask_bias"] + region - 1
            colouring.regions = ranges.region_sharpness * field
        if self.texture_mix is not None:
            amount = _LOGIT_SLOPE * self.texture * uniform(draw["grain"]).square() * clutter
            amounts = amount * self.texture_mix(style).sigmoid()[..., None, None]
            colouring.texture = _texture(draw, amounts)
        return colouring


def _texture(draw: dict[str, Tensor], amounts: Tensor) -> Tensor:
    """Noise at several scales. `amounts` has the grey and the coloured amount of each."""
    amounts = amounts / len(_TEXTURE_GRIDS) ** 0.5
    scales = []
    for side, amount in zip(_TEXTURE_GRIDS, amounts.split(2, dim=1), strict=True):
        grey, tinted = draw[f"texture{side}"].split([1, 3], dim=1)
        scales.append((tinted * (_TINT * amount[:, 1:])).add_(amount[:, :1] * grey))
    texture = scales.pop()
    for coarser in scales:
        texture = texture.add_(upsample_like(coarser, texture))
    return texture
