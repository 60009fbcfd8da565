"""What one call asks of a style generator."""

from collections.abc import Mapping
from typing import NamedTuple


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
