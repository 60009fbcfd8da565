"""What an effect is given, and how one is defined."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.stylemod.ranges import Pen


@dataclass(frozen=True)
class Canvas:
    """What a post-processing `Effect`, such as a sketch, is given to work with.

    `image` is the input and `styled` its restyled version, both (B, 3, H, W) in [0, 1].
    """

    image: Tensor
    #: The generator's styled image. It is only valid if the effect `needs_style`.
    styled: Tensor
    #: Standard normal noise, keyed by the names in the effect's layout. Pickles store these names.
    noise: dict[str, Tensor]
    line_ranges: Pen
    #: 1 on the subject and 0 elsewhere, (B, 1, H, W), if the effect `needs_subject`.
    subject: Tensor


@dataclass(frozen=True)
class Effect:
    """A post-processing step for styled images, such as a sketch or a new background.

    It has no learned weights. `apply` returns the finished images, (B, 3, H, W) in [0, 1].
    """

    apply: Callable[[Canvas], Tensor]
    #: The noise that it needs. Effects may share a part, since a view gets only one effect.
    layout: NoiseLayout
    #: Whether it reads the styled image. If not, a CPU skips the generator.
    needs_style: bool = True
    needs_subject: bool = False
    #: Whether it may hide parts of the image. Images with masks or boxes skip such effects.
    drawing: bool = False

    @property
    def fades_to_image(self) -> bool:
        """Whether a strength under 1 blends the effect's result with the input image.

        If not, the result is blended with the styled image.
        """
        return not (self.needs_style or self.drawing)
