"""Turn the subject finder's mask into a region to keep, and into an outline."""

from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, gradient_norm
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.ranges import between

#: If the subject covers less than this fraction of the image, the finder is assumed to have failed.
_LEAST_SUBJECT = 0.12
#: Pixels with a subject probability below `_DOUBT` are cleared. Above it, the kept fraction rises
#: with the slope `_GENEROSITY`.
_DOUBT, _GENEROSITY = 0.03, 8.0
#: The outline follows this subject probability. It is low, so as not to cut into the subject.
_OUTLINE_LEVEL = 0.3
#: The least and the greatest gain on the border's gradient, which give lines of 1 to 3 pixels.
_OUTLINE_GAIN = 2.0, 3.2


def region_to_keep(subject: Tensor, fallback: Tensor | float = 1.0) -> Tensor:
    """Return a soft mask of the pixels that an effect must not erase: the foreground, widened.

    `subject` is each pixel's probability of being foreground, (B, 1, H, W). If it covers very
    little of the image, it is probably wrong, so the mask `fallback` is kept too: by default,
    everything.
    """
    missed = spatial_mean((subject > 0.5).to(subject)) < _LEAST_SUBJECT
    return (_GENEROSITY * (subject - _DOUBT)).clamp_(0, 1).maximum(missed * fallback)


def outline(subject: Tensor, width: Tensor) -> Tensor:
    """Return a mask, 1 on a line along the smoothed border of the foreground mask `subject`.

    Both are (B, 1, H, W). A `width` from 0 to 1 gives a line of 1 to 3 pixels.
    """
    shape = (binomial_blur(binomial_blur(subject)) > _OUTLINE_LEVEL).to(subject)
    return (between(_OUTLINE_GAIN, width) * gradient_norm(binomial_blur(shape)) - 1).clamp_(0, 1)
