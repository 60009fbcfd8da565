"""Turn the subject finder's mask into a region to keep, and into an outline."""

from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, gradient_norm
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.ranges import between

#: A subject that covers under this fraction of the image is taken for a miss.
_LEAST_SUBJECT = 0.12
#: Clearing takes what has under this chance to be subject, and keeps what has a little more.
_DOUBT, _GENEROSITY = 0.03, 8.0
#: The outline follows this chance, which errs towards the subject as clearing does.
_OUTLINE_LEVEL = 0.3
#: The least and the greatest gain on the border's gradient, which give lines of 1 to 3 pixels.
_OUTLINE_GAIN = 2.0, 3.2


def kept(subject: Tensor, fallback: Tensor | float = 1.0) -> Tensor:
    """Mark all that may be subject, and `fallback` too if the finder missed: (B, 1, H, W)."""
    missed = spatial_mean((subject > 0.5).to(subject)) < _LEAST_SUBJECT
    return (_GENEROSITY * (subject - _DOUBT)).clamp_(0, 1).maximum(missed * fallback)


def outline(subject: Tensor, width: Tensor) -> Tensor:
    """Draw a line along the subject's smoothed border. `width` is from 0 to 1."""
    shape = (binomial_blur(binomial_blur(subject)) > _OUTLINE_LEVEL).to(subject)
    return (between(_OUTLINE_GAIN, width) * gradient_norm(binomial_blur(shape)) - 1).clamp_(0, 1)
