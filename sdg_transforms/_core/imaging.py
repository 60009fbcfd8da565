"""Resize, blur and warp float images (B, C, H, W), on any device."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Resize bilinearly to `size`, with antialiasing along any axis that shrinks."""
    (height, width), (rows, columns) = images.shape[-2:], size
    if (height, width) == (rows, columns):
        return images
    if columns == 1 < rows:  # torch's antialiasing is wrong for a result of one column.
        return resize(images.mT, (1, rows)).mT
    step = [x // 32 + 1 if x > 32 * new else x for x, new in ((height, rows), (width, columns))]
    if not images.is_cpu and step != [height, width]:  # CUDA's antialiasing fails near 100×.
        return resize(F.interpolate(images, step, mode="bilinear", antialias=True), size)
    shrinks = rows < height or columns < width
    return F.interpolate(images, (rows, columns), mode="bilinear", antialias=shrinks)


def upsample_like(field: Tensor, like: Tensor) -> Tensor:
    return resize(field, like.shape[-2:])


def size_within(shape: Sequence[int], side: int) -> tuple[int, int]:
    """Scale the (height, width) of `shape` down to about side² pixels, if it has more."""
    height, width = shape[-2:]
    scale = min(side / (height * width) ** 0.5, 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def to_grey(x: Tensor) -> Tensor:
    return x.mean(1, keepdim=True)


def binomial_blur(x: Tensor) -> Tensor:
    x = F.pad(x, [1] * 4, mode="replicate")
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:, :] + x[..., :-1, :]
    return (x[..., 1:, :] + x[..., :-1, :]).mul_(1 / 16)


def box_blur(x: Tensor, window: int) -> Tensor:
    """Blur with a box of odd side `window`, ignoring pixels outside the image."""
    return F.avg_pool2d(x, window, 1, window // 2, count_include_pad=False)


def pooled(statistic: Tensor, slices: int) -> Tensor:
    """Give each row of `statistic` the mean of its volume, which is `slices` consecutive rows."""
    if slices == 1:
        return statistic
    return statistic.unflatten(0, (-1, slices)).mean(1).repeat_interleave(slices, dim=0)


def spatial_mean(x: Tensor, slices: int = 1) -> Tensor:
    return pooled(x.mean((-2, -1), keepdim=True), slices)


def zoom(images: Tensor, boxes: Tensor, padding: str = "border") -> Tensor:
    """Stretch `boxes`, (B, 4) of top, left, height and width as fractions, over their images."""
    top, left, height, width = boxes.to(images).unbind(1)
    zero = torch.zeros_like(top)
    rows = [width, zero, 2 * left + width - 1, zero, height, 2 * top + height - 1]
    return _warp(images, rows, padding)


def _warp(images: Tensor, entries: list[Tensor], padding: str) -> Tensor:
    """Warp each image by its own affine matrix, whose six `entries` are each (B,)."""
    matrices = torch.stack(entries, dim=1).view(-1, 2, 3).to(images)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def random_affine(images: Tensor) -> Tensor:
    """Randomly rotate (±15°), zoom (0.8–1.5), stretch, shear and shift (±6%) each image."""
    turn, size, stretch, shear, right, down = 2 * torch.rand(6, len(images)) - 1
    cos, sin = (0.26 * turn).cos(), (0.26 * turn).sin()
    size, stretch = (0.3 * size - 0.1).exp(), (0.2 * stretch).exp()
    first = [size * stretch * cos, size * (0.2 * shear - sin), 0.12 * right]
    second = [size * sin, size / stretch * cos, 0.12 * down]
    return _warp(images, first + second, "border")
