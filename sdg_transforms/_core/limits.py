"""Limit the size of inputs. Each limit is checked before the memory is allocated."""

import math
from collections.abc import Sequence

MAX_PIXELS = 2**27
MAX_CLIP_SAMPLES = 2**29
MAX_TOML_BYTES = 2**20
MAX_MANIFEST_BYTES = 2**28
MAX_VOXELS = 2**29
MAX_CONFIG_BYTES = 4 * 2**20
MAX_WEIGHT_BYTES = 2 * 2**30


def check_clip(channels: int, length: int) -> None:
    if channels * length > MAX_CLIP_SAMPLES:
        raise ValueError(
            f"A clip of {channels}×{length:,} samples is over the limit of {MAX_CLIP_SAMPLES:,}. "
            "Cut it into shorter ones."
        )


def check_bytes(what: object, size: int, limit: int) -> None:
    if size > limit:
        mebibytes = limit // 2**20
        raise ValueError(f"{what} is over the limit of {mebibytes:,} MiB: it has {size:,} bytes.")


def check_image(plane: Sequence[int], values: int = 0) -> None:
    """Refuse an image whose (H, W) `plane`, or whose count of all `values`, is too large."""
    if math.prod(plane) > MAX_PIXELS or values > MAX_VOXELS:
        raise ValueError(
            f"The image is over the limit of {MAX_PIXELS:,} pixels, or {MAX_VOXELS:,} values over "
            "all its channels and slices. Shrink or tile it."
        )
