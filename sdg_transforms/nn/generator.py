"""GEADA's style-modulated generator."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sdg_transforms.nn import drawing
from sdg_transforms.nn.colouring import colour
from sdg_transforms.nn.draws import layout_size, unpack
from sdg_transforms.nn.modulated import EqualLinear, MappingNetwork, StyleBlock
from sdg_transforms.nn.resizing import enlarge, lift, resize, within
from sdg_transforms.nn.synthesis import synthesise

_MASK_GRID = 3
_TEXTURE_GRIDS = (4, 8, 16)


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
    """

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
    ) -> None:
        super().__init__()
        self.texture = texture
        self.min_blend = min_blend
        self.drawings = drawings
        self.resolution = resolution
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
        if drawings:
            self._layout |= drawing.LAYOUT
        #: All the randomness of one view is one standard normal vector of this length.
        self.code_size = layout_size(self._layout)

    def forward(
        self, x: Tensor, code: Tensor | None = None, strength: float = 1.0, drawn: bool = True
    ) -> Tensor:
        """`drawn=False` leaves out the drawings."""
        code = self.draw(x) if code is None else code
        small = resize(x, within(x.shape, self.resolution))

        def paint(images: Tensor, codes: Tensor) -> Tensor:
            return self._paint(images, codes, strength)[0]

        if self.drawings and drawn:
            redraw = drawing.redraw_sorted if x.is_cpu else drawing.redraw
            view = redraw(paint, small, code, self.drawings, min(strength, 1.0))
        else:
            view = paint(small, code)
        return (view if small is x else lift(view, small, x)).clamp_(0, 1)

    def render(self, x: Tensor, code: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """What a fit needs: views without drawings, which have no weights, and each style's
        painting before any texture, (B, styles, 3, h, w).
        """
        small = resize(x, within(x.shape, self.resolution))
        view, painted = self._paint(small, self.draw(x) if code is None else code, 1.0)
        return (view if small is x else lift(view, small, x)).clamp_(0, 1), painted

    def draw(self, x: Tensor) -> Tensor:
        """A code for each image."""
        return torch.randn(len(x), self.code_size, device=x.device, dtype=x.dtype)

    def _paint(self, x: Tensor, code: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        draw = unpack(code, self._layout)
        styles = self.mapping(draw["z"])
        painted = synthesise(self.blocks, x, styles)
        return colour(x, painted, self._look(draw, styles[:, 0], strength)), painted

    def _look(self, draw: dict[str, Tensor], style: Tensor, strength: float) -> dict[str, Tensor]:
        """How each painting is coloured and blended, from a standard normal `draw`."""
        uniform = torch.special.ndtr
        # The sign is drawn, not learned: a fitted generator would settle on one polarity.
        signed = 2 * uniform(draw["contrast"]) - 1
        share, polarity = uniform(draw["blend"]).unbind(1)
        weight = strength * self.min_blend + strength * (1 - self.min_blend) * share
        look = {
            "contrast": (0.25 + 1.75 * signed.abs()).copysign(signed),
            "offset": 3.2 * uniform(draw["offset"]) - 1.6,
            "saturation": uniform(draw["saturation"]).sqrt(),
            "weight": weight,
            # A negative is a large change at any weight, so half the strength or less makes none.
            "view_leads": polarity <= weight * min(2 * strength - 1, 1),
        }
        region: Tensor | float = 0.0
        clutter: Tensor | float = 1.0
        if self.difficulty is not None:
            # The style sets the most, from 0 to 1, and the view draws its share of that. So the
            # fit adds hard views, and cannot take the easy ones away. A sigmoid would saturate at
            # zero while the classifier is weak, and never come back.
            most = (self.difficulty(style) / 2 + 0.2).sin().square()[:, :, None, None]
            fade, region, clutter = (most * uniform(draw["severity"])).split(1, dim=1)
            look["fade"], clutter = 0.8 * fade, clutter.exp()
        if "mask" in draw:
            look["mask"] = 8 * (draw["mask"] + draw["mask_bias"] + region - 1)
        if self.texture_mix is not None:
            amounts = 4 * self.texture * uniform(draw["grain"]).square() * clutter
            look["texture"] = _texture(
                draw, amounts * self.texture_mix(style).sigmoid()[..., None, None]
            )
        return look


def _texture(draw: dict[str, Tensor], amounts: Tensor) -> Tensor:
    """Noise at several scales. `amounts` has the grey and the coloured amount of each."""
    amounts = amounts / len(_TEXTURE_GRIDS) ** 0.5
    scales = []
    for side, amount in zip(_TEXTURE_GRIDS, amounts.split(2, dim=1), strict=True):
        grey, tinted = draw[f"texture{side}"].split([1, 3], dim=1)
        scales.append((tinted * (amount[:, 1:] / 2)).add_(amount[:, :1] * grey))
    texture = scales.pop()
    for coarser in scales:
        texture = texture.add_(enlarge(coarser, texture))
    return texture
