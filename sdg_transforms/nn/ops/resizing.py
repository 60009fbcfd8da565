"""Moving float images (B, C, H, W) between resolutions, and mixing them."""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

#: From up to this side, two matrix products resize faster than `interpolate` does.
_MATRIX_SIDE = 64
#: And one product is faster than two, from up to this many pixels.
_FEW_PIXELS = 25

Size = tuple[int, int]


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear, and antialiased along an axis that shrinks."""
    (height, width), (rows, columns) = images.shape[-2:], size
    if (height, width) == (rows, columns):
        return images
    if max(height, width) > _MATRIX_SIDE or max(rows, columns) > 16 * _MATRIX_SIDE:
        shrinks = rows < height or columns < width
        return F.interpolate(images, (rows, columns), mode="bilinear", antialias=shrinks)
    if height * width <= _FEW_PIXELS and rows * columns <= _MATRIX_SIDE**2:
        both = _matrix((height, width), (rows, columns), images.device, images.dtype)
        return images.reshape(-1, height * width).mm(both).view(*images.shape[:-2], *size)
    down = _matrix((1, height), (1, rows), images.device, images.dtype)
    across = _matrix((1, width), (1, columns), images.device, images.dtype)
    planes = images.reshape(-1, height, width)
    tall = torch.bmm(down.T.expand(planes.shape[0], -1, -1), planes)
    return tall.view(-1, width).mm(across).view(*images.shape[:-2], *size)


def upsample_like(field: Tensor, like: Tensor) -> Tensor:
    return resize(field, like.shape[-2:])


@lru_cache(maxsize=64)
def _matrix(old: Size, new: Size, device: torch.device, dtype: torch.dtype) -> Tensor:
    """What each old pixel gives to each new one, in reading order."""
    with torch.inference_mode(False), torch.device("cpu"):
        lines = (
            F.interpolate(
                torch.eye(m, dtype=torch.float64)[None, None],
                (m, n),
                mode="bilinear",
                antialias=True,
            )[0, 0]
            for m, n in zip(old, new, strict=True)
        )
        return torch.kron(*lines).to(dtype).to(device, non_blocking=True)


def mix(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """`start.lerp(end, weight)`, which a CPU is slow at when the weight is broadcast."""
    return (end - start).mul_(weight).add_(start)


def size_within(shape: Sequence[int], side: int) -> Size:
    """The (height, width) of `shape`, scaled down to no more pixels than a square of `side`."""
    height, width = shape[-2:]
    scale = min(side / (height * width) ** 0.5, 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)
