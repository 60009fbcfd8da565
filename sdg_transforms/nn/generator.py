"""GEADA's style-modulated generator."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.nn import drawing
from sdg_transforms.nn.draws import layout_size, unpack
from sdg_transforms.nn.modulated import EqualLinear, MappingNetwork, StyleBlock
from sdg_transforms.nn.resizing import enlarge, lift, shrink, within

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

    def forward(self, x: Tensor, code: Tensor | None = None, strength: float = 1.0) -> Tensor:
        return self.render(x, code, strength)[0]

    def render(
        self, x: Tensor, code: Tensor | None = None, strength: float = 1.0, drawn: bool = True
    ) -> tuple[Tensor, Tensor]:
        """The views, and each style's painting before any texture: (B, styles, 3, h, w).

        `drawn=False` leaves out the drawings, which have no weights to fit.
        """
        if code is None:
            code = torch.randn(len(x), self.code_size, device=x.device, dtype=x.dtype)
        draw, even = (unpack(y, self._layout) for y in (code, torch.special.ndtr(code)))
        small = shrink(x, within(x.shape, self.resolution))
        view, painted = self._paint(small, draw, even)
        share, polarity = even["blend"].unbind(1)
        weight = strength * (self.min_blend + (1 - self.min_blend) * share)
        view = _blend(small, view, weight, polarity)
        if self.drawings and drawn:
            view = drawing.finish(small, view, draw, self.drawings, min(strength, 1.0))
        return (view if small is x else lift(view, small, x)).clamp_(0, 1), painted

    def _paint(
        self, x: Tensor, draw: dict[str, Tensor], even: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """`draw` holds standard normal parts, and `even` the same ones made uniform."""
        styles = self.mapping(draw["z"])
        # The sign is drawn, not learned: a fitted generator would settle on one polarity.
        signed = 2 * even["contrast"] - 1
        contrast = (0.25 + 1.75 * signed.abs()).copysign(signed)
        offset = 3.2 * even["offset"] - 1.6
        painted = self._synthesise(x, styles)
        painted = painted - painted.mean((-2, -1), keepdim=True)
        variance = torch.linalg.vector_norm(painted, dim=(-2, -1), keepdim=True).square()
        contrast = contrast * (variance / x[0, 0].numel() + 1e-6).rsqrt()
        fade, region, clutter = self._difficulty(even, styles[:, 0])
        view, *others = (painted * contrast).add_(offset).unbind(1)
        for other in others:
            mask = enlarge(8 * (draw["mask"] + draw["mask_bias"] + region - 1), x)
            view = view.lerp(other, mask.sigmoid())
        if self.texture_mix is not None:
            texture = self._texture(draw, self.texture_mix(styles[:, 0]))
            amount = 2 * even["grain"].square() * clutter.exp()
            view = view + enlarge(2 * amount * texture, x)
        view = view[:, 1:2].lerp(view, even["saturation"].sqrt()).sigmoid()
        if self.difficulty is not None:
            view = view.lerp(view.mean((2, 3), keepdim=True), 0.8 * fade)
        return view, painted

    def _difficulty(self, even: dict[str, Tensor], style: Tensor) -> tuple[Tensor, ...]:
        """How far a view fades, grows its second region and gains texture: (B, 1, 1, 1) each.

        The style sets the most, from 0 to 1, and the view draws its share of that. So the fit
        adds hard views, and cannot take the easy ones away.
        """
        if self.difficulty is None:
            return style.new_zeros(3, len(style), 1, 1, 1).unbind()
        # A sigmoid would saturate at zero while the classifier is weak, and never come back.
        most = (self.difficulty(style) / 2 + 0.2).sin().square()[:, :, None, None]
        return (most * even["severity"]).split(1, dim=1)

    def _synthesise(self, x: Tensor, styles: Tensor) -> Tensor:
        """One image for each style, (B, styles, 3, H, W); they share the first style's features."""
        features = (2 * x - 1).contiguous(memory_format=torch.channels_last)
        images = []
        for index, block in enumerate(self.blocks):
            assert isinstance(block, StyleBlock)
            if index:
                features = F.avg_pool2d(features, 2, ceil_mode=True)
            features = block(features, styles[:, 0])
            images.append(block.to_rgb(features, styles))
        image = images.pop()
        for finer in reversed(images):
            image = finer + enlarge(image, finer)
        return image.unflatten(1, (-1, 3))

    def _texture(self, draw: dict[str, Tensor], mix: Tensor) -> Tensor:
        """Noise at several scales; the style sets the grey and coloured amount of each."""
        amounts = self.texture * torch.sigmoid(mix).view(len(mix), -1, 2, 1, 1, 1)
        finest = draw[f"texture{_TEXTURE_GRIDS[-1]}"]
        texture = torch.zeros_like(finest[:, 1:])
        for side, amount in zip(_TEXTURE_GRIDS, amounts.unbind(1), strict=True):
            grey, colour = draw[f"texture{side}"].split([1, 3], dim=1)
            texture = texture + enlarge(amount[:, 0] * grey + amount[:, 1] * colour / 2, finest)
        return texture / len(_TEXTURE_GRIDS) ** 0.5


def _blend(x: Tensor, view: Tensor, weight: Tensor, polarity: Tensor) -> Tensor:
    """Move `x` towards `view` without the two cancelling into grey.

    Where a channel of the view is a negative of the input, one of the two is inverted first: the
    input with probability `weight`, otherwise the view.
    """
    centred = x - x.mean((-2, -1), keepdim=True)
    opposed = torch.linalg.vecdot(centred.flatten(2), view.flatten(2))[..., None, None] < 0
    view_leads = polarity <= weight
    own, other = (1 - weight) * (opposed & view_leads), weight * (opposed & ~view_leads)
    return (x * (1 - weight - 2 * own)).addcmul_(view, weight - 2 * other).add_(own + other)
