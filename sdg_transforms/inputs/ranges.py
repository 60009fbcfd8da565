"""Map an image's values onto floats in [0, 1], and back."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor

from sdg_transforms._core.tensors import comparable, saturated, send, to_float

#: How far outside [0, 1] a bicubic resize can push a pixel.
OVERSHOOT = 0.45
_FIX = 'value_range=(low, high) or "auto"'
#: No CT scanner measures less than this, in Hounsfield units. Lower values are padding.
_BELOW_AIR = -1024
#: A sample's own range is measured on about this many values, and this share of them at either end
#: cannot stretch it to more than twice the span of the rest.
_SAMPLED, _TAIL = 2048, 0.005


@dataclass(slots=True)
class InputOptions:
    """A transform's options for reading images, such as their value range and axis layout."""

    mean: list[float] | None = None
    std: list[float] | None = None
    value_range: tuple[float, float] | Literal["auto"] | None = None
    spatial_dims: int = 2
    keep_zeros: bool = False
    #: A volume's slice axis, as a negative index. The default is the shortest spatial axis.
    slice_axis: int | None = None
    #: Whether the channels are known to be last. Otherwise the type and the shape decide.
    channels_last: bool = False
    #: Whether three channels may be red, green and blue, and so be mixed.
    colour: bool = True

    def __post_init__(self) -> None:
        if (self.mean is None) != (self.std is None):
            raise ValueError("Give both mean= and std=, as Normalize got them, or neither.")
        if self.mean and self.value_range:
            raise ValueError("mean= and std= give the range already. Leave out value_range=.")


class Scaling(NamedTuple):
    """The map `values = low + span * floats`. Without those two, the dtype gives the range."""

    low: Tensor | None = None
    span: Tensor | None = None
    #: With `value_range="auto"`, the highest valid value. Values outside [low, high] are kept.
    high: Tensor | None = None
    keep_zeros: bool = False

    @classmethod
    def of(cls, samples: Tensor, options: InputOptions, bounds: tuple[float, float] | None) -> Self:
        """Find the map for `samples`, (N, frames, C, H, W), whose fixed range may be `bounds`."""
        wide = samples.dtype in (torch.float64, torch.int64) and not samples.is_mps
        exact = torch.float64 if wide else torch.float32
        if options.value_range == "auto":
            # Only 8-bit colour is sure to have one unit in all its channels.
            shared = samples.dtype == torch.uint8 and samples.shape[2] == 3 and options.colour
            low, high = own_range(samples.detach().to(exact), shared)
            return cls(low, high - low, high, options.keep_zeros)
        if options.mean is not None and options.std is not None:
            span = 1 / torch.tensor(options.std, dtype=exact)
            low = -torch.tensor(options.mean, dtype=exact) * span
        elif not options.value_range and (bounds or samples.dtype == torch.uint16):
            # Cameras store 10, 12 or 14 bits in 16, so a view stays within the bits that are used.
            top = comparable(samples).amax((1, 2, 3, 4), True).clamp(255, 65535).float()
            span = 4 ** (top + 1).log2().div(2).sub(1e-6).ceil() - 1
            return cls(torch.zeros_like(span), span, None, options.keep_zeros)
        elif bounds:
            low, span = torch.tensor([[bounds[0]], [bounds[1] - bounds[0]]], dtype=exact)
        else:
            return cls(keep_zeros=options.keep_zeros)
        low, span = (send(x, samples.device)[:, None, None] for x in (low, span))
        return cls(low, span, None, options.keep_zeros)

    def to_float(self, values: Tensor) -> Tensor:
        """Map pixel values onto float32 in which black is 0 and white is 1, without clamping."""
        if self.low is None or self.span is None:
            return to_float(values)
        span = self.span.where(self.span > 0, 1)
        return (values.to(self.low.dtype) - self.low).div_(span).float()

    def clamped(self, values: Tensor) -> Tensor:
        floats = self.to_float(values)
        return floats.clamp(0, 1) if floats is values else floats.clamp_(0, 1)

    def restored(self, views: Tensor, values: Tensor) -> Tensor:
        """Convert `views`, which may be overwritten, to the dtype and range of `values`."""
        if self.low is not None and self.span is not None:
            views = torch.addcmul(self.low, views.to(self.low.dtype), self.span)
        elif not values.is_floating_point():
            views = views.mul_(torch.iinfo(values.dtype).max)
        views = saturated(views, values.dtype)
        if self.low is not None and self.high is not None:
            exact = values.to(self.low.dtype)
            views = views.where((exact >= self.low) & (exact <= self.high), values)
        return views.where(values != 0, values) if self.keep_zeros else views


def own_range(values: Tensor, shared: bool) -> tuple[Tensor, Tensor]:
    """Return the range of each sample of (N, frames, C, H, W): of each channel, unless `shared`.

    It leaves out a few hot pixels, and up to two no-data values such as −9999 at each end.
    """
    axes = (1, 2, 3, 4) if shared else (1, 3, 4)
    flat = values.flatten(1)[:, None] if shared else values.transpose(1, 2).flatten(2)
    step = flat.shape[2] // _SAMPLED + 1
    while math.gcd(step, values.shape[-1]) > 1:  # Or the values would come from a few columns.
        step += 1
    some = flat[..., ::step]
    for _ in range(2):
        some = some.clamp(*without_isolated_ends(some))
    tail = math.ceil(_TAIL * some.shape[2]) + (some.shape[2] >= 256) * 3
    low, high = (some.topk(tail, largest=x).values[:, None, :, -1:, None] for x in (False, True))
    # An object may be as rare as hot pixels. But it is wider, and unlike no-data it is not flat.
    coarse = values[..., ::2, ::2]
    left, above = coarse.roll(1, -1), coarse.roll(1, -2)
    least, most = coarse.minimum(left).minimum(above), coarse.maximum(left).maximum(above)
    high = high.maximum(least.where(least < most, low).amax(axes, True))
    low = low.minimum(most.where((least < most) & (most > 0), high).amin(axes, True))
    reach = torch.where(high > low, (high - low) / 2, torch.inf)
    floor = (low - reach).maximum((low - reach / 2.5).clamp(max=_BELOW_AIR))
    lowest = values.where(values >= floor, low).amin(axes, True)
    return lowest, values.where(values <= high + reach, high).amax(axes, True)


def without_isolated_ends(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the minimum and maximum along the last axis, but skip either if it marks no data.

    It does if its gap to the next value exceeds the range of all others. For a minimum below
    −1024, where CT scans are padded, a fifth of that range is enough.
    """
    low, high = values.aminmax(dim=-1, keepdim=True)
    second_low = values.where(values > low, high).amin(-1, True)
    second_high = values.where(values < high, low).amax(-1, True)
    others_vary = second_low < second_high
    high = second_high.where(others_vary & (high - second_high > second_high - low), high)
    least_gap = (high - second_low) / torch.where(low < _BELOW_AIR, 5, 1)
    return second_low.where(others_vary & (second_low - low > least_gap), low), high


def check_range(samples: Tensor, options: InputOptions, bounds: tuple[float, float] | None) -> None:
    """Refuse NaN and infinity and, without a `value_range`, values that miss the expected one."""
    floating = samples.is_floating_point()
    if not samples.numel() or (options.value_range and not floating):
        return
    values = comparable(samples.detach())
    if options.mean is not None:  # Each channel has its own range.
        extremes = torch.cat([x(values, (0, 1, 3, 4), True) for x in (torch.amin, torch.amax)])
        values = Scaling.of(samples, options, bounds).to_float(extremes)
    low, high = map(float, values.aminmax())
    if not math.isfinite(high - low):
        raise ValueError("The image holds NaN or infinity. Repair it or leave it out.")
    if options.value_range:
        return
    low, high = (low, high) if floating else (low / 65535, high / 65535)
    # A bicubic resize undershoots in proportion to the maximum, so allow that much.
    if low < -max(OVERSHOOT * 2 / 3 * high * floating, 1e-4) or high > 1 + OVERSHOOT:
        undone = " once mean= and std= are undone" if options.mean else ""
        raise ValueError(
            f"Images must lie in [0, 1]{undone}, and this one spans {low:.3g} to {high:.3g}. "
            "Divide 0–255 values by 255. Put this transform before Normalize, or give it the same "
            f"mean= and std=. For another range, or to clamp it, give {_FIX}."
        )
