"""Store a small saliency map for each image of a data set, under the image's fingerprint."""

import hashlib
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.messages import warn
from sdg_transforms.inputs.images import ImageBatch

#: The exponent that sharpens a map. A higher one misses fewer subjects, but varies crops less.
_POWER = 6
#: The standard deviation of the map for unknown images, as a fraction of the image's side. It
#: spreads crops about as widely as the default maps do.
_CENTRE_WIDTH = 0.14
#: The side of the grid of pixels that are hashed. Any change to the hash invalidates saved maps.
_SIDE = 32


def fingerprints(batch: ImageBatch) -> list[int]:
    """Hash each sample to a signed 64-bit number, to recognise it later.

    Only the image's size and a grid of its green pixels count, at 8 bits. So one picture has one
    hash in any container and dtype. A video or a volume is hashed by its middle frame.
    """
    _, frames, channels, *size = batch.samples.shape
    rows, columns = ((2 * torch.arange(_SIDE) + 1) * side // (2 * _SIDE) for side in size)
    pixels = batch.samples.detach().narrow(1, frames // 2, 1)[..., rows[:, None], columns]
    deep = not (
        pixels.is_floating_point() or pixels.dtype == torch.uint8 or batch.options.value_range
    )
    floats = (pixels / 65535).clamp(0, 1) if deep else batch.scaling(pixels).clamped(pixels)
    greens = (255 * floats[:, 0, int(channels > 2)]).round().byte()
    digests = (
        hashlib.blake2b(b"%d %d " % tuple(size) + x.tobytes(), digest_size=8)
        for x in greens.cpu().numpy()
    )
    return [int.from_bytes(digest.digest(), "little", signed=True) for digest in digests]


def feature_saliency(features: Tensor, grid: int) -> Tensor:
    """Score each of an image's `grid` × `grid` cells as a crop's centre, from network features.

    `features` (B, d, h, w) is the network's last feature map. The mean over channels is resized,
    rescaled to [0, 1] and sharpened, which gives weights (B, grid²).
    """
    means = features.mean(1, keepdim=True)
    maps = F.interpolate(means, (grid, grid), mode="bilinear").flatten(1)
    low, high = maps.aminmax(dim=1, keepdim=True)
    return torch.where(high > low, (maps - low) / (high - low), 1.0) ** _POWER


def centre_bump(grid: int) -> np.ndarray:
    """Weight an image's `grid` × `grid` cells by a Gaussian around its centre: (grid²,)."""
    line = np.exp(-0.5 * (((np.arange(grid) + 0.5) / grid - 0.5) / _CENTRE_WIDTH) ** 2)
    return np.outer(line, line).ravel()


def as_bytes(weights: Tensor) -> Tensor:
    """Scale each row of patch weights so that its largest is 255: (B, P) → uint8 (B, P)."""
    return (255 * weights / weights.amax(1, keepdim=True)).round().byte()


class StoredMaps(nn.Module):
    """A table from fingerprints to uint8 maps (grid²,), which DataLoader workers share."""

    fingerprints: Tensor
    maps: Tensor
    #: Whether any process has already warned of an unknown image.
    warned: Tensor

    def __init__(self, images: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.register_buffer("fingerprints", torch.zeros(images, dtype=torch.int64))
        self.register_buffer("maps", torch.zeros(images, grid**2, dtype=torch.uint8))
        self.register_buffer("warned", torch.tensor(False), persistent=False)

    @classmethod
    def of(cls, fingerprints: np.ndarray, maps: np.ndarray, grid: int) -> "StoredMaps":
        """Build a table of uint8 saliency `maps` (N, grid²), keyed by the images' hashes (N,)."""
        unique, first = np.unique(fingerprints, return_index=True)
        stored = cls(len(unique), grid)
        stored.fingerprints.numpy()[:], stored.maps.numpy()[:] = unique, maps[first]
        return stored

    def look_up(self, fingerprint: int) -> list[float]:
        """Return the saliency map, as grid² weights, of the image whose hash is `fingerprint`."""
        stored = self.fingerprints.numpy()
        row = stored.searchsorted(fingerprint)
        if row < len(stored) and stored[row] == fingerprint:
            return self.maps.numpy()[row].tolist()
        if not self.warned:
            self.warned.numpy()[...] = True
            warn(
                "XCrop has no map for an image, and favours the centre of every such image. Put "
                "it first in the pipeline, before any resize, flip or change of colour, and give "
                "for_dataset the same images."
            )
        return centre_bump(self.grid).tolist()

    def update(self, fingerprints: np.ndarray, maps: np.ndarray) -> None:
        """Overwrite, in place, the saliency maps of the images whose hashes are `fingerprints`."""
        unique, first = np.unique(fingerprints, return_index=True)
        if not (known := np.isin(unique, self.fingerprints.numpy())).all():
            raise ValueError(
                f"{(~known).sum():,} of {len(unique):,} images are not those that the maps were "
                "made for, so nothing was refreshed. If the data set has gained a transform, call "
                "refresh(data=...) with one that has none. For new images, call for_dataset again."
            )
        self.maps.numpy()[self.fingerprints.numpy().searchsorted(unique)] = maps[first]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.share_memory()
