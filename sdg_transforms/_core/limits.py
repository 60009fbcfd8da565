"""Size limits for inputs. Each is checked before the memory is allocated."""

import math
from collections.abc import Sequence

MAX_PIXELS = 2**27
MAX_CLIP_SAMPLES = 2**29
MAX_TOML_BYTES = 2**20
MAX_MANIFEST_BYTES = 2**28
MAX_VOXELS = 2**29
MAX_CONFIG_BYTES = 4 * 2**20
MAX_WEIGHT_BYTES = 2 * 2**30


def check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"An image of {width}×{height} is over the limit of {MAX_PIXELS:,} pixels. Shrink or "
            "tile it."
        )


def check_voxels(shape: Sequence[int]) -> None:
    """Raise ValueError if one sample, with all its channels and slices, has too many values."""
    if math.prod(shape) > MAX_VOXELS:
        raise ValueError(
            f"A sample of shape {tuple(shape)} is over the limit of {MAX_VOXELS:,} values. Shrink "
            "or tile it."
        )


def check_clip(channels: int, length: int) -> None:
    if channels * length > MAX_CLIP_SAMPLES:
        raise ValueError(
            f"A clip of {channels}×{length:,} samples is over the limit of {MAX_CLIP_SAMPLES:,}. "
            "Cut it into shorter ones."
        )


def check_bytes(what: object, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(
            f"{what} is over the limit of {limit // 2**20:,} MiB: it has {size:,} bytes."
        )
