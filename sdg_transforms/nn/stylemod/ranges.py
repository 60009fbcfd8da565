"""The ranges that a view's colours and strokes are drawn from. A weight set stores its own."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from sdg_transforms._core.records import Record, Share

Bounded = Annotated[float, Field(ge=0, le=100)]
#: The least and the greatest value of a uniform draw.
Range = tuple[Bounded, Bounded]


def between(bounds: tuple[float, float], uniform: Tensor) -> Tensor:
    """Map numbers from U(0, 1) onto `bounds`."""
    return bounds[0] + (bounds[1] - bounds[0]) * uniform


class ColourRanges(Record):
    """The ranges of a view's colours. Contrast and offset act on the logits of its pixels."""

    contrast: Range = (0.25, 2.0)
    #: The largest offset of a channel, either way.
    offset: Bounded = 1.6
    #: The most that an adaptive generator fades a view towards its mean.
    fade: Share = 0.8
    #: The steepness of the border between two regions.
    region_sharpness: Bounded = 8.0
    #: The probability of a negative. With None, each channel has its own polarity, and
    #: the stronger a view, the more often that may be negative.
    inversion: Share | None = None


class Pen(Record):
    """The line parameters of drawings."""

    #: The probability that a drawing's lines follow edges, and not dark ridges.
    contours: Share = 0.6
    #: The crest height at which a line starts, in units of the image's RMS crest.
    threshold: Range = (0.3, 1.2)
    #: The ink for each unit of height above that.
    pressure: Range = (0.15, 0.65)
    #: The probability that a drawing loses what lies outside a wavy ellipse.
    framed: Share = 0.6
    #: That ellipse's radius, where 1 touches the image's sides.
    radius: Range = (0.7, 1.1)
    #: A cartoon's gain on the standardised grey image.
    steepness: Range = (1.0, 4.0)
    #: A cartoon's greatest brightening, and its greatest gain on the styled image's chroma.
    brightness: Bounded = 2.0
    vividness: Bounded = 16.0


class Scanner(Record):
    """What another scanner, stain or camera does to a view."""

    #: The most that a wave in the tone curve adds to its slope.
    fold: Bounded = 0.7
    #: The deviations of the logit's smooth bias field, and of each channel's own offset.
    bias: Bounded = 0.3
    cast: Bounded = 0.2
    #: The least gain on the image's edges at any place, relative to the view's mean gain.
    least_edges: Bounded = 1.2
    #: The deviation of the log of a view's edge contrast, about its image's.
    contrast: Bounded = 0.4
    #: How far a view of more contrast than that is brought down to it.
    faintness: Share = 0.75
    #: The greatest deviation of the noise, relative to the view's mean edge.
    noise: Bounded = 0.6
    #: The greatest weight of the blurred picture, and of the sharpened one.
    blur: Share = 0.6
    sharpen: Bounded = 0.8
