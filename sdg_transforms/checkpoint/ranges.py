"""The stored ranges of a convolutional generator's random colours, lines and scanner."""

from typing import Annotated

from pydantic import Field

from sdg_transforms._core.records import Fraction, Record

Bounded = Annotated[float, Field(ge=0, le=100)]
#: The bounds of a uniform distribution.
Range = tuple[Bounded, Bounded]


class ColourRanges(Record):
    """The ranges from which a styled image's random colour parameters are drawn."""

    contrast: Range = (0.25, 2.0)
    #: The largest offset of a channel, either way.
    offset: Bounded = 1.6
    #: The most that an adaptive generator fades a view towards its mean.
    fade: Fraction = 0.8
    #: The steepness of the border between two regions.
    region_sharpness: Bounded = 8.0
    #: The probability of inverting a view. With None, each channel has its own polarity, and
    #: stronger views are inverted more often.
    inversion: Fraction | None = None


class Pen(Record):
    """The ranges from which a line drawing's or a cartoon's random parameters are drawn."""

    #: The probability that a drawing's lines follow edges, and not dark ridges.
    contours: Fraction = 0.6
    #: The edge strength at which a line starts, relative to the image's RMS edge strength.
    threshold: Range = (0.3, 1.2)
    #: How much darker a line gets for each unit of edge strength above the threshold.
    pressure: Range = (0.15, 0.65)
    #: The probability that a drawing is blank outside a wavy ellipse.
    framed: Fraction = 0.6
    #: That ellipse's radius, where 1 touches the image's sides.
    radius: Range = (0.7, 1.1)
    #: A cartoon's gain on the standardised grey image.
    steepness: Range = (1.0, 4.0)
    #: A cartoon's greatest brightening, and its greatest gain on the styled image's chroma.
    brightness: Bounded = 2.0
    vividness: Bounded = 16.0


class Scanner(Record):
    """The ranges of the changes that simulate another scanner, stain or camera."""

    #: The most that a wave in the tone curve adds to its slope.
    fold: Bounded = 0.7
    #: The standard deviations, in logits, of the smooth bias field and of each channel's offset.
    bias: Bounded = 0.3
    cast: Bounded = 0.2
    #: The lowest local gain on the image's edges, relative to the view's mean gain.
    least_edges: Bounded = 1.2
    #: The standard deviation of the log ratio of a view's edge contrast to its image's.
    contrast: Bounded = 0.4
    #: How fully a view's edge contrast is lowered to the target that `contrast` sets, from 0 to 1.
    faintness: Fraction = 0.75
    #: The noise's largest standard deviation, relative to the view's mean edge strength.
    noise: Bounded = 0.6
    #: The largest amounts of blur and of sharpening.
    blur: Fraction = 0.6
    sharpen: Bounded = 0.8
