"""Resize float images (B, C, H, W), on any device."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.devices import constant, send

#: For inputs up to this side, two matrix products resize faster than `interpolate`. That also holds
#: for enlarging an input of up to twice this side to at most four times this side.
_MATRIX_SIDE = 64
#: For inputs of up to this many pixels, one matrix product is faster than two.
_FEW_PIXELS = 25
#: The most to shrink by in one step. CUDA's antialiasing runs out of shared memory near 100×.
_MOST_SHRINK = 32


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Resize (B, C, H, W) bilinearly to `size`, with antialiasing along any axis that shrinks.

    Small images are resized by matrix products. That saves about a quarter of a transform's time
    with the pretrained image weights that are older than the `general` set.
    """
    (height, width), (rows, columns) = images.shape[-2:], size
    if (height, width) == (rows, columns):
        return images
    grows = rows >= height and columns >= width and max(rows, columns) <= 4 * _MATRIX_SIDE
    if max(height, width) <= _MATRIX_SIDE * (1 + grows) and max(rows, columns) <= 16 * _MATRIX_SIDE:
        return _by_matrices(images, rows, columns)
    if columns == 1 < rows:  # torch's antialiasing is wrong for a result of one column.
        return resize(images.mT, (1, rows)).mT
    images = images if images.is_cpu else within_reach(images, size)
    shrinks = rows < height or columns < width
    return F.interpolate(images, (rows, columns), mode="bilinear", antialias=shrinks)


def _by_matrices(images: Tensor, rows: int, columns: int) -> Tensor:
    *leading, height, width = images.shape
    if height * width <= _FEW_PIXELS and rows * columns <= _MATRIX_SIDE**2:
        both = _matrix((height, width), (rows, columns), images.device, images.dtype)
        return images.reshape(-1, height * width).mm(both).view(*leading, rows, columns)
    down = _matrix((1, height), (1, rows), images.device, images.dtype)
    across = _matrix((1, width), (1, columns), images.device, images.dtype)
    planes = images.reshape(-1, height, width)
    tall = torch.bmm(down.T.expand(planes.shape[0], -1, -1), planes)
    return tall.view(-1, width).mm(across).view(*leading, rows, columns)


@constant
def _matrix(
    old: tuple[int, int], new: tuple[int, int], device: torch.device, dtype: torch.dtype
) -> Tensor:
    """Build the matrix that resizes a flattened image bilinearly from size `old` to size `new`.

    Its shape is (old pixels, new pixels), with the pixels in row-major order.
    """
    eyes = (torch.eye(side, dtype=torch.float64, device="cpu")[None, None] for side in old)
    lines = [
        F.interpolate(eye, (m, n), mode="bilinear", antialias=True)[0, 0]
        for eye, m, n in zip(eyes, old, new, strict=True)
    ]
    return send(torch.kron(*lines).to(dtype), device)


def within_reach(images: Tensor, size: Sequence[int]) -> Tensor:
    """Shrink `images` in steps, until no side is over `_MOST_SHRINK` times that in `size`.

    Call it before resizing to `size`: CUDA's antialiasing fails if one step shrinks too much.
    """
    while any(old > _MOST_SHRINK * new for old, new in zip(images.shape[-2:], size, strict=True)):
        sides = zip(images.shape[-2:], size, strict=True)
        step = [old // _MOST_SHRINK + 1 if old > _MOST_SHRINK * new else old for old, new in sides]
        images = F.interpolate(images, step, mode="bilinear", antialias=True)
    return images


def window_means(x: Tensor, side: int) -> Tensor:
    """Average-pool (B, C, H, W) to (B, C, side, side), as `adaptive_avg_pool2d` does.

    Unlike torch's function, it also works on MPS when the sizes do not divide evenly.
    """
    if x.is_cpu:
        return F.adaptive_avg_pool2d(x, side)
    down, across = (_windows(old, side, x.device, x.dtype) for old in x.shape[-2:])
    return down.T @ x @ across


@constant
def _windows(old: int, new: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return send(F.adaptive_avg_pool1d(torch.eye(old, device="cpu", dtype=dtype), new), device)


def upsample_like(field: Tensor, like: Tensor) -> Tensor:
    return resize(field, like.shape[-2:])


def size_within(shape: Sequence[int], side: int) -> tuple[int, int]:
    """Scale the (height, width) of `shape` down to about side² pixels, if it has more."""
    height, width = shape[-2:]
    scale = min(side / (height * width) ** 0.5, 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)
