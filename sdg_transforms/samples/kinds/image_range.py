"""Convert an image's values to floats in [0, 1], and back."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms._core.messages import warn
from sdg_transforms.nn.ops.devices import send
from sdg_transforms.samples.kinds.base import InputOptions
from sdg_transforms.samples.values import (
    OVERSHOOT,
    UNUSED_BITS,
    comparable,
    quantized,
    saturated,
    to_float,
)

_FIX = 'value_range=(low, high) or "auto"'


#: No CT scanner measures less than this, in Hounsfield units. Lower values are padding.
_BELOW_AIR = -1024


class Scaling(NamedTuple):
    """The map between pixel values and floats in [0, 1]: `values = low + span * floats`.

    If `low` and `span` are None, the dtype gives the range.
    """

    low: Tensor | None = None
    span: Tensor | None = None
    #: With `value_range="auto"`, the highest valid value. Outside [low, high] means "no data".
    high: Tensor | None = None
    keep_zeros: bool = False

    @classmethod
    def of(
        cls, samples: Tensor, options: InputOptions, usual: tuple[float, float] | None
    ) -> "Scaling":
        """Find the map between the values of `samples`, (N, frames, C, H, W), and [0, 1].

        It follows `value_range`, or `mean` and `std`, in `options`. Without them, `usual` gives the
        values of black and white for the input's type, and None leaves them to the dtype.
        """
        wide = samples.dtype in (torch.float64, torch.int64) and not samples.is_mps
        exact = torch.float64 if wide else torch.float32
        if options.value_range == "auto":
            # A volume's three channels are separate scans, such as MRI sequences, and not RGB.
            colour = samples.shape[2] == 3 and options.spatial_dims == 2
            low, high = own_range(samples.detach().to(exact), colour)
            return cls(low, high - low, high, options.keep_zeros)
        if options.mean is not None and options.std is not None:
            span = 1 / torch.tensor(options.std, dtype=exact)
            low = -torch.tensor(options.mean, dtype=exact) * span
        elif bounds := options.value_range or usual:
            low, span = torch.tensor([[bounds[0]], [bounds[1] - bounds[0]]], dtype=exact)
        else:
            return cls(keep_zeros=options.keep_zeros)
        low, span = (send(x, samples.device)[:, None, None] for x in (low, span))
        return cls(low, span, None, options.keep_zeros)

    def to_float(self, values: Tensor) -> Tensor:
        """Map pixel values onto [0, 1], in float32. No-data values are clamped to 0 or 1."""
        if self.low is None or self.span is None:
            return to_float(values)
        values = values.to(self.low.dtype)
        if self.high is not None:
            values = values.clamp(self.low, self.high)
        return ((values - self.low) / self.span.where(self.span > 0, 1)).float()

    def clamped(self, values: Tensor) -> Tensor:
        """Return `to_float(values)` clamped to [0, 1], ready for a network."""
        floats = self.to_float(values)
        return floats if self.low is None and not values.is_floating_point() else floats.clamp(0, 1)

    def restored(self, views: Tensor, values: Tensor) -> Tensor:
        """Convert augmented floats, `views`, to the dtype and range of the original `values`."""
        if self.low is None or self.span is None:
            views = quantized(views, values.dtype)
        else:
            views = torch.addcmul(self.low, views.to(self.low.dtype), self.span)
            views = saturated(views, values.dtype)
        if self.low is not None and self.high is not None:
            exact = values.to(self.low.dtype)
            views = views.where((exact >= self.low) & (exact <= self.high), values)
        return views.where(values != 0, values) if self.keep_zeros else views


def own_range(values: Tensor, colour: bool) -> tuple[Tensor, Tensor]:
    """Return each sample's minimum and maximum, without markers of missing data such as −9999.

    Up to two such outlying values are ignored at each end. `values` is (N, frames, C, H, W), and
    the results broadcast against it. With `colour`, the channels share one range. Otherwise each
    has its own, since their units may differ.
    """
    axes = (1, 2, 3, 4) if colour else (1, 3, 4)
    low, high = _without_isolated_ends(values, axes)
    readable = values.is_cpu and not torch.compiler.is_compiling()  # A GPU would have to wait.
    if readable and low.equal(values.amin(axes, True)) and high.equal(values.amax(axes, True)):
        return low, high
    return _without_isolated_ends(values.clamp(low, high), axes)


def _without_isolated_ends(values: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Return the minimum and maximum, but skip either if it is an outlier, such as −9999.

    An extreme is an outlier if its gap to the next value exceeds the range of all other values.
    For a minimum below −1024, where CT scans are padded, a fifth of that range is enough.
    """
    low, high = values.amin(axes, True), values.amax(axes, True)
    second_low = values.where(values > low, high).amin(axes, True)
    second_high = values.where(values < high, low).amax(axes, True)
    others_vary = second_low < second_high
    high = second_high.where(others_vary & (high - second_high > second_high - low), high)
    least_gap = (high - second_low) / torch.where(low < _BELOW_AIR, 5, 1)
    return second_low.where(others_vary & (second_low - low > least_gap), low), high


def check_range(samples: Tensor, options: InputOptions, usual: tuple[float, float] | None) -> None:
    """Raise ValueError if images hold NaN, infinity, or values far outside their expected range.

    Warn of negative values, and of 16-bit images that use under a quarter of their range. With a
    `value_range` in `options`, only NaN and infinity are checked. `usual` gives the values of black
    and white for the input's type, and None leaves them to the dtype.
    """
    if samples.dtype == torch.uint8 or not samples.numel():
        return
    if options.value_range and not samples.is_floating_point():  # Integers are always finite.
        return
    values = comparable(samples.detach())
    if options.mean is not None:  # Each channel has its own range.
        bounds = [bound(values, (0, 1, 3, 4), True) for bound in (torch.amin, torch.amax)]
    else:
        bounds = [bound.view(1, 1, 1, 1, 1) for bound in values.aminmax()]
    extremes = torch.cat(bounds, dim=3)
    if not extremes.isfinite().all():
        raise ValueError("The image holds NaN or infinity. Repair it or leave it out.")
    if options.value_range:
        return
    floats = Scaling.of(samples, options, usual).to_float(extremes.to(samples.dtype))
    low, high = (bound.item() for bound in floats.aminmax())
    if low < -OVERSHOOT or high > 1 + OVERSHOOT:
        undone = " once mean= and std= are undone" if options.mean else ""
        raise ValueError(
            f"Images must lie in [0, 1]{undone}, and this one spans {low:.3g} to {high:.3g}. "
            "Divide 0–255 values by 255. Put this transform before Normalize, or give it the same "
            f"mean= and std=. For another range, give {_FIX}."
        )
    # A bicubic resize undershoots in proportion to the maximum, so allow that much.
    if low < -OVERSHOOT * 2 / 3 * high * samples.is_floating_point() and low < -1e-4:
        warn(f"The image has negative values, which are clamped to 0. To keep them, give {_FIX}.")
    elif not samples.is_floating_point() and 0 < high < UNUSED_BITS:
        warn(
            "The image uses under a quarter of its 16 bits, and would be drowned. Give "
            f"{_FIX}: (0, 4095) for 12 bits."
        )
