"""GEADA's style-modulated generator."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from sdg_transforms.nn.ops.noise_layout import layout_size, unpack
from sdg_transforms.nn.ops.resizing import resize, size_within, upsample_like
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.ops.strips import Rows
from sdg_transforms.nn.stylemod.colouring import Colouring, colour
from sdg_transforms.nn.stylemod.earlier.acquisition import ACQUISITION_LAYOUT
from sdg_transforms.nn.stylemod.earlier.choosing import EffectChooser, chooser_for
from sdg_transforms.nn.stylemod.earlier.effects import EFFECTS
from sdg_transforms.nn.stylemod.earlier.finder import CentredEllipse, SubjectFinder
from sdg_transforms.nn.stylemod.modulated import EqualLinear, MappingNetwork, StyleBlock, synthesise
from sdg_transforms.nn.stylemod.ranges import ColourRanges, Pen, Scanner, between
from sdg_transforms.nn.stylemod.styler import GeneratorStyler, Request
from sdg_transforms.nn.stylemod.upsampling import GuidedUpsampler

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
        colours, pen: The ranges of the random colours, and of a drawing's strokes.
        finishes: The probabilities of further effects, such as "relight", keyed by name.
        subject: How to find the foreground, which gets its own style and guides the effects:
            "finder" (a network), "ellipse" (a fixed central one) or "none".
        standardise: False gives the GEADA paper's output: the sum's sigmoid, with no colouring.
        scanner: The ranges of a simulated scanner's tone curve, bias field, noise and focus, which
            are applied to each styled image. None leaves that step out.
    """

    # A pickle of the first release lacks these.
    colours = ColourRanges()
    pen = Pen()
    finishes: Mapping[str, float] = {}
    subject = "none"
    scanner: Scanner | None = None
    standardise = True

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
        subject: str = "none",
        scanner: Scanner | None = None,
        standardise: bool = True,
    ) -> None:
        super().__init__()
        self.texture, self.standardise = texture, standardise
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
        self.subject, self.scanner = subject, scanner
        if subject != "none":
            self.finder = SubjectFinder() if subject == "finder" else CentredEllipse()
        elif any(EFFECTS[name].needs_subject for name in self._chooser().probabilities):
            raise ValueError('The effects in finishes need a subject: set subject to "finder".')
        styles = 2 if regions or subject != "none" else 1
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
        if scanner:
            self._layout |= ACQUISITION_LAYOUT
        self._layout |= self._chooser().layout
        #: All the randomness of one view is one standard normal vector of this length.
        self.code_size = layout_size(self._layout)

    def forward(
        self, x: Tensor, code: Tensor | None = None, strength: float = 1.0, drawn: bool = True
    ) -> Tensor:
        """Return a styled copy of the images `x`, (B, 3, H, W) in [0, 1].

        `code`, (B, code_size), holds each image's standard normal random numbers, and is sampled if
        not given. `strength` scales the change, and 0 gives the input. With `drawn=False`, no image
        becomes a drawing, such as a sketch or a cartoon.
        """
        code = self.draw(x) if code is None else code
        return GeneratorStyler(self, x.shape, code, Request(strength, drawn=drawn))(x)

    def working_size(self, shape: Sequence[int]) -> tuple[int, int]:
        """Return the height and width at which an image of this shape is styled."""
        return size_within(shape, self.resolution)

    def code_length(self, drawings: float | None = None) -> int:
        """Count the random numbers that one image needs, given the probability of `drawings`.

        Sketches and cartoons need numbers of their own. None gives `code_size`.
        """
        return self.code_size - self._chooser().code_size + self._chooser(drawings).code_size

    def render(self, x: Tensor, code: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Stylize `x` while the generator is trained: return the styled images and the raw output.

        The styled images, (B, 3, H, W), get no effects, such as drawings, and no simulated scanner.
        The raw output is the network's before colouring, at the working size, with an image for
        each style: (B, styles, 3, h, w). `code` holds the random numbers, as in `forward`.
        """
        small = resize(x, self.working_size(x.shape))
        with torch.no_grad():
            subject = small[:, :1] if self.subject == "none" else self.finder(small)
        view, raw = self._stylize(small, self.draw(x) if code is None else code, subject, Request())
        return self._upsampler(view, small, x.shape, 1)(x, Rows.all_of(x)), raw

    def draw(self, x: Tensor) -> Tensor:
        """Sample the standard normal numbers that set each image's style: (B, code_size)."""
        return torch.randn(len(x), self.code_size, device=x.device, dtype=x.dtype)

    def _chooser(self, drawings: float | None = None) -> EffectChooser:
        return chooser_for(self.drawings, tuple(self.finishes.items()), self.pen, drawings)

    def _upsampler(
        self, view: Tensor, small: Tensor, shape: Sequence[int], slices: int
    ) -> GuidedUpsampler:
        local = self.subject != "none" or self.scanner is not None
        return GuidedUpsampler(view, small, shape, local, slices)

    def _unpacked(self, code: Tensor) -> dict[str, Tensor]:
        """Split each image's random vector, `code`, into named tensors such as "z" and "contrast".

        The numbers at its end, which belong to effects such as drawings, are left out.
        """
        effects = self._chooser().layout
        layout = {name: shape for name, shape in self._layout.items() if name not in effects}
        return unpack(code[:, : layout_size(layout)], layout)

    def _stylize(
        self, x: Tensor, code: Tensor, subject: Tensor, request: Request
    ) -> tuple[Tensor, Tensor]:
        noise = self._unpacked(code)
        styles = self.mapping(noise["z"])
        raw = synthesise(self.blocks, x, styles)
        if not self.standardise:
            return x.lerp(raw[:, 0].sigmoid(), request.strength), raw
        raw = raw.sub_(spatial_mean(raw, request.slices))
        colouring = self._colouring(noise, styles[:, 0], request)
        if self.subject != "none":
            colouring.regions = subject
        elif colouring.regions is not None:
            colouring.regions = upsample_like(colouring.regions, x).sigmoid()
        return colour(x, raw, colouring, request.slices, self.subject != "none"), raw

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
