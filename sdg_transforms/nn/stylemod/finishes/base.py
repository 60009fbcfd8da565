"""What a finish is given, and how one is defined."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.stylemod.ranges import Pen


@dataclass(frozen=True)
class Canvas:
    """The images that get one finish. Pictures are (B, 3, H, W) in [0, 1]."""

    image: Tensor
    #: The generator's view of it; the image itself for a finish that is not `painted`.
    painting: Tensor
    #: Standard normal draws, by the names in the finish's layout.
    noise: dict[str, Tensor]
    pen: Pen
    #: From 0 on the ground to 1 on the subject, (B, 1, H, W), for a finish that `needs_subject`.
    subject: Tensor


@dataclass(frozen=True)
class Finish:
    """A last step that turns a painting into another kind of picture. It has no weights."""

    apply: Callable[[Canvas], Tensor]
    #: Its random draws. Finishes may share a part, since a view gets only one of them.
    layout: NoiseLayout
    #: Whether it reads the painting. If not, a CPU skips the generator.
    painted: bool = True
    needs_subject: bool = False
    #: Whether it may hide parts of the picture. Labelled images get a painting in its place.
    drawing: bool = False

    @property
    def fades_to_image(self) -> bool:
        """Under full strength it is blended with the image: a negative painting would cancel it."""
        return not (self.painted or self.drawing)
