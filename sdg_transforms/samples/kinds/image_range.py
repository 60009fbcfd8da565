"""Moving an image's values to floats in [0, 1], and back."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms._core.messages import warn
from sdg_transforms.nn.ops.transfers import send
from sdg_transforms.samples.kinds.base import InputOptions
from sdg_transforms.samples.values import (
    OVERSHOOT,
    UNUSED_BITS,
    comparable,
    from_float,
    saturated,
    to_float,
)

_FIX = 'value_range=(low, high) or "auto"'


class Scaling(NamedTuple):
    """Values are `low + span * floats`. Without the two, the dtype gives the range."""

    low: Tensor | None = None
    span: Tensor | None = None

    @classmethod
    def of(
        cls, samples: Tensor, options: InputOptions, usual: tuple[float, float] | None
    ) -> "Scaling":
        """For samples (N, frames, C, H, W), whose container may have a `usual` range."""
        exact = torch.float64 if samples.dtype in (torch.float64, torch.int64) else torch.float32
        if options.value_range == "auto":
            # A colour picture has one range. Other channels may each be in their own units.
            axes = (1, 2, 3, 4) if samples.shape[2] == 3 else (1, 3, 4)
            values = comparable(samples.detach())
            low, high = (bound(values, axes, True).to(exact) for bound in (torch.amin, torch.amax))
            return cls(low, high - low)
        if options.mean is not None and options.std is not None:
            span = 1 / torch.tensor(options.std, dtype=exact)
            low = -torch.tensor(options.mean, dtype=exact) * span
        elif bounds := options.value_range or usual:
            low, span = torch.tensor([[bounds[0]], [bounds[1] - bounds[0]]], dtype=exact)
        else:
            return cls()
        return cls(*(send(x, samples.device)[:, None, None] for x in (low, span)))

    def to_float(self, values: Tensor) -> Tensor:
        if self.low is None or self.span is None:
            return to_float(values)
        return ((values.to(self.low.dtype) - self.low) / self.span.where(self.span > 0, 1)).float()

    def from_float(self, floats: Tensor, dtype: torch.dtype) -> Tensor:
        if self.low is None or self.span is None:
            return from_float(floats, dtype)
        return saturated(torch.addcmul(self.low, floats.to(self.low.dtype), self.span), dtype)


def check_range(samples: Tensor, options: InputOptions, usual: tuple[float, float] | None) -> None:
    """Refuse values that are no image, and warn of those that would be clamped or drowned."""
    if samples.dtype == torch.uint8 or not samples.numel():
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
    # The overshoot of a resize is small beside the values that cause it.
    if low < -OVERSHOOT * 2 / 3 * high * samples.is_floating_point() and low < -1e-4:
        warn(f"The image has negative values, which are clamped to 0. To keep them, give {_FIX}.")
    elif not samples.is_floating_point() and 0 < high < UNUSED_BITS:
        warn(
            "The image uses under a quarter of its 16 bits, and would be drowned. Give "
            f"{_FIX}: (0, 4095) for 12 bits."
        )
