"""Sample crop boxes centred in the patches of a grid, and apply them to images and their labels.

`boxes`, (..., 4), has the image's batch axes, and holds top, left, height and width as fractions.
Random numbers come from the CPU, and nothing is read back from a GPU.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode as Mode
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.messages import unknown
from sdg_transforms._core.tensors import between, no_autocast, saturated, send
from sdg_transforms.inputs.containers import from_tensor, to_tensor
from sdg_transforms.inputs.images import ImageBatch

#: As in RandomResizedCrop, a shape that does not fit is sampled again, up to this many times.
_ATTEMPTS = 10
Range = Sequence[float]
_PIL_CODES = {0: "nearest-exact", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
#: The rounding errors of a bilinear resize can turn white into as much as this.
_ROUNDED_WHITE = 1.00001
Size = tuple[int, ...]
Resize = Callable[[Tensor, Size], Tensor]


def draw_patches(probabilities: Tensor, count: int) -> Tensor:
    """Sample `count` distinct patch indices from each row of probabilities: (N, P) → (N, count)."""
    if count > probabilities.shape[1]:
        fix = "Ask for fewer views, or use a finer grid."
        raise ValueError(f"{count} views need distinct patches, of {probabilities.shape[1]}. {fix}")
    race = torch.empty(probabilities.shape, dtype=torch.float32).exponential_()
    return (probabilities.clamp(min=1e-30) / send(race, probabilities.device)).topk(count).indices


def draw_boxes(patches: Tensor, grid: int, aspect: float, scale: Range, ratio: Range) -> Tensor:
    """Sample a crop box centred in each given patch, and move it into the image: (...) → (..., 4).

    Boxes are top, left, height and width, as fractions of an image whose width/height is `aspect`.
    `scale` and `ratio` are as in RandomResizedCrop. If no attempt fits, the nearest is shrunk.
    """
    area, shape = torch.rand(2, *patches.shape, _ATTEMPTS, dtype=torch.float32)
    area, shape = between(scale, area), ratio[0] / aspect * (ratio[1] / ratio[0]) ** shape
    sizes = torch.stack([area / shape, area * shape], dim=-1).sqrt()
    excess = sizes.amax(-1, keepdim=True).clamp(min=1)
    sizes = (sizes / excess).take_along_dim(excess.argmin(-2, keepdim=True), -2).squeeze(-2)
    within = send(torch.rand(sizes.shape, dtype=torch.float32), patches.device)
    centres = (torch.stack([patches // grid, patches % grid], dim=-1) + within) / grid
    sizes = send(sizes, patches.device)
    return torch.cat([(centres - sizes / 2).clamp(min=0).minimum(1 - sizes), sizes], dim=-1)


def pixel_box(box: list[float], height: int, width: int) -> list[int]:
    """Round a box in fractions of the image to whole pixels: top, left, height, width."""
    rows, columns = max(round(box[2] * height), 1), max(round(box[3] * width), 1)
    top = min(round(box[0] * height), height - rows)
    return [top, min(round(box[1] * width), width - columns), rows, columns]


def interpolation_mode(value: Mode | str | int) -> Mode:
    name = _PIL_CODES.get(value) if isinstance(value, int) else getattr(value, "value", value)
    if name not in (names := [mode.value for mode in Mode]):
        raise ValueError(unknown("interpolation", str(value), names))
    return Mode(name)


def suits_pillow(image: Any) -> bool:
    """Tell whether `image` is a PIL image that Pillow can resize: it garbles some 16-bit modes."""
    return isinstance(image, Image.Image) and image.mode[0] != "I"


def crop_image(batch: ImageBatch, boxes: Tensor, size: Size, mode: Mode, antialias: bool) -> Any:
    if suits_pillow(batch.image):
        region = pixel_box(boxes.flatten().tolist(), *batch.grid)
        return tvf.resized_crop(batch.image, *region, size, mode, antialias)
    samples, boxes = batch.samples, boxes.view(-1, 4)
    if len(boxes) != len(samples):
        raise ValueError("The images of one call share their crops, so they need one batch shape.")
    if mode is Mode.BILINEAR and (torch.compiler.is_compiling() or not samples.is_cpu):
        return batch.restore(_at_once(samples, send(boxes, samples.device), size, antialias))
    resize = partial(_resized, mode=mode, antialias=antialias)
    return batch.restore(_each_cropped(samples, boxes, size, resize))


def crop_mask(mask: Any, boxes: Tensor, size: Size, image: ImageBatch | None = None) -> Any:
    """Crop the mask of an `image`, in any container and layout, by nearest neighbour."""
    if suits_pillow(mask):
        region = pixel_box(boxes.flatten().tolist(), mask.height, mask.width)
        return tvf.resized_crop(mask, *region, size, Mode.NEAREST, True)
    values, plane = to_tensor(mask).detach(), (-2, -1)
    if image:  # The plane comes before any trailing channels, and skips a volume's slice axis.
        dims = len(image.grid)
        last = values.shape[-dims:] != image.grid == values.shape[-dims - 1 : -1]
        rows, columns = (axis - last for axis in range(-dims, 0) if axis != image.slice_axis)
        plane = rows, columns

    def nearest(crop: Tensor, size: Size) -> Tensor:  # Indexing keeps every id exact.
        sources = (torch.arange(side, device=crop.device)[None] for side in crop.shape[-2:])
        rows, columns = (tvf.resize_mask(x, [1, n])[0] for x, n in zip(sources, size, strict=True))
        return crop[..., rows[:, None], columns]

    crops = _each_cropped(values.movedim(plane, (-2, -1)), boxes, size, nearest)
    return from_tensor(crops.movedim((-2, -1), plane), mask)


def crop_coordinates(points: Any, boxes: Tensor, size: Size) -> Any:
    if boxes.ndim > 1:
        raise ValueError(
            "Each image of a batch gets its own crop, and boxes or keypoints do not say which "
            "image they belong to. Crop each sample before batching."
        )
    return tvf.resized_crop(points, *pixel_box(boxes.tolist(), *points.canvas_size), size).clone()


def _each_cropped(values: Tensor, boxes: Tensor, size: Size, resize: Resize) -> Tensor:
    leading = boxes.shape[:-1]
    if values.shape[:-2][: len(leading)] != leading:
        raise ValueError(
            f"The crops are for a batch of shape {tuple(leading)}, and another image or mask of "
            "the call does not start with those axes. Give each image its own mask."
        )
    samples = values.reshape(math.prod(leading), *values.shape[len(leading) :])
    crops = []
    for row, box in enumerate(boxes.reshape(-1, 4).tolist()):
        top, left, height, width = pixel_box(box, *samples.shape[-2:])
        crops.append(resize(samples[row, ..., top : top + height, left : left + width], size))
    joined = crops[0] if len(crops) == 1 else torch.stack(crops or [samples.new_empty(0)])
    return joined.reshape(*values.shape[:-2], *size)


def _resized(pixels: Tensor, size: Size, mode: Mode, antialias: bool) -> Tensor:
    if pixels.shape[-2:] == size:
        return pixels.clone()
    if pixels.dtype == torch.uint8 and pixels.is_cpu and size != (1, 1):  # torch 2.6 fails on it.
        if pixels.stride(-1) == 1:  # Left as a view, it would be transposed first, at more cost.
            pixels = pixels.contiguous()
        return tvf.resize(pixels, size, mode, antialias=antialias)
    # Antialiasing has no half-precision or uint16 kernel on the CPU.
    exact = pixels if pixels.dtype == torch.float64 else pixels.float()
    with no_autocast(pixels.device):
        resized = tvf.resize(exact, size, mode, antialias=antialias)
    if mode is not Mode.BILINEAR:  # Other filters overshoot the crop's own range.
        values = exact.detach()
        resized = resized.clamp(values.amin((-2, -1), True), values.amax((-2, -1), True))
    elif 1 < resized.detach().max() <= _ROUNDED_WHITE:
        resized = resized.clamp(max=1)
    return saturated(resized, pixels.dtype)


def _at_once(samples: Tensor, boxes: Tensor, size: Size, antialias: bool) -> Tensor:
    """Crop (N, frames, C, H, W) by two matrix products, without reading the boxes on the CPU."""
    exact = samples if samples.dtype == torch.float64 else samples.float()
    top, left, height, width = boxes.unbind(1)
    down = _filters(top, height, samples.shape[3], size[0], antialias).to(exact)
    across = _filters(left, width, samples.shape[4], size[1], antialias).to(exact)
    with no_autocast(samples.device):
        crops = down @ exact @ across.mT
    return saturated(crops.where((crops <= 1) | (crops > _ROUNDED_WHITE), 1), samples.dtype)


def _filters(start: Tensor, length: Tensor, old: int, new: int, antialias: bool) -> Tensor:
    """Build matrices (B, 1, 1, new, old) that crop an axis by fractions, and resize it linearly."""
    length = (length * old).round().clamp(min=1)[:, None, None]
    start = (start * old).round()[:, None, None].minimum(old - length)
    pixels, centres = (torch.arange(n, device=start.device) + 0.5 for n in (old, new))
    pixels, step = pixels - start, length / new
    distances = (pixels - step * centres[:, None]).abs()
    weights = (1 - (distances / step.clamp(min=1) if antialias else distances)).relu()
    weights = weights * ((pixels > 0) & (pixels < length))
    return (weights / weights.sum(2, keepdim=True))[:, None, None]
