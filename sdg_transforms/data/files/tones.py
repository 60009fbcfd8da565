"""Map a file's stored values onto [0, 1]."""

import numpy as np
import torch

from sdg_transforms.inputs.ranges import OVERSHOOT, without_isolated_ends

_PERCENTILES = (0.5, 99.5)
_FULL_16_BITS = 65535
#: 16-bit data that stays below this fraction of its range uses 14 bits or fewer.
UNUSED_BITS = 0.25


def scaled_scan(values: np.ndarray) -> np.ndarray:
    """Scale each channel of a scan (T, Z, C, H, W) to float32 in [0, 1], clipping the rest."""
    scaled = values.astype(np.float32)
    for channel in np.moveaxis(scaled, 2, 0):
        real = _real_values(channel)
        bounds = (0, 1) if real.min() >= 0 and real.max() <= 1 else _percentiles(real)
        channel[:] = _stretched(channel, *bounds)
    return scaled


def scaled_picture(values: np.ndarray) -> np.ndarray:
    """Scale to [0, 1] with one range for all channels, to keep colours. Clip only outliers."""
    floats = values.astype(np.float32)
    low, high = _percentiles(real := _real_values(floats))
    usual = real[(real >= 2 * low - high) & (real <= 2 * high - low)]
    low, high = usual.min(), usual.max()
    if values.dtype.kind == "f":
        if low >= 0 and high <= 1 + OVERSHOOT:
            return floats.clip(0, 1)
    elif low >= 0 and UNUSED_BITS <= high / _FULL_16_BITS <= 1:
        low, high = 0, _FULL_16_BITS
    return _stretched(floats, low, high)


def on_background(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Composite a transparent picture on white, or on black if all its visible pixels are white."""
    white = 255 if values.dtype == np.uint8 else 1
    opacity = alpha.astype(np.float32) / np.iinfo(alpha.dtype).max
    background = white if ((values < white) & (alpha > 0)).any() or not alpha.any() else 0
    mixed = values * opacity + background * (1 - opacity)
    return mixed.round().astype(np.uint8) if white == 255 else mixed


def _real_values(floats: np.ndarray) -> np.ndarray:
    """Drop isolated extreme values that mark missing data, such as −9999."""
    real = values = torch.from_numpy(floats.flatten())
    for _ in range(2):
        real = real.clamp(*without_isolated_ends(real))
    kept = floats.flatten()[(real == values).numpy()]
    # If the outliers are this rare, keep them: the percentiles will skip them anyway.
    return kept if 100 * (1 - kept.size / floats.size) >= _PERCENTILES[0] else floats


def _percentiles(values: np.ndarray) -> tuple[float, float]:
    """Return the 0.5th and 99.5th percentiles, or the minimum and maximum if those are equal."""
    low, high = np.percentile(values, _PERCENTILES).tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))


def _stretched(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - low) / (high - low or 1)).clip(0, 1)
