"""Store a small saliency map for each image of a data set, under the image's fingerprint."""

import hashlib
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from sdg_transforms._core.messages import warn
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.inputs.ranges import InputOptions

#: The side of the grid of pixels that are hashed. Any change to the hash invalidates saved maps.
_SIDE = 32
_CENTRES = (np.arange(_SIDE) + 0.5) / _SIDE


class Glimpse(ImageBatch):
    """A PIL image of which only the hashed pixels are converted: all would double a crop's time."""

    def __init__(self, image: Image.Image, options: InputOptions) -> None:
        super().__init__(image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), options)
        self.image, self.grid = image, (image.height, image.width)


def plane_of(batch: ImageBatch) -> tuple[int, ...]:
    return tuple(batch.samples.shape[3:]) if batch.slice_axis else batch.grid


def fingerprints(batch: ImageBatch) -> list[int]:
    """Hash each sample to a signed 64-bit number, to recognise it later.

    Only the image's size and a grid of its green pixels count, at 8 bits. So one picture has one
    hash in any container and dtype. A video or a volume is hashed by its middle frame.
    """
    _, frames, channels, *size = batch.samples.shape
    rows, columns = (torch.from_numpy((_CENTRES * side).astype(np.int64)) for side in size)
    pixels = batch.samples.detach().narrow(1, frames // 2, 1)[..., rows[:, None], columns]
    if pixels.is_floating_point() or batch.options.value_range:
        pixels = batch.scaling(pixels).clamped(pixels).mul_(255).round_().byte()
    elif pixels.dtype != torch.uint8:
        pixels = (pixels / 257).clamp_(0, 255).round_().byte()
    greens, prefix = pixels.cpu().numpy()[:, 0, int(channels > 2)], b"%d %d " % plane_of(batch)
    digests = (hashlib.blake2b(prefix + x.tobytes(), digest_size=8).digest() for x in greens)
    return [int.from_bytes(digest, "little", signed=True) for digest in digests]


def centre_bump(grid: int) -> np.ndarray:
    """Weight the patches by a Gaussian that spreads crops as widely as most maps do: (grid²,)."""
    line = np.exp(-0.5 * (((np.arange(grid) + 0.5) / grid - 0.5) / 0.14) ** 2)
    return np.outer(line, line).ravel()


class StoredMaps(nn.Module):
    """A table from sorted fingerprints to uint8 maps (grid²,), which DataLoader workers share."""

    def __init__(self, images: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.fingerprints = nn.Buffer(torch.zeros(images, dtype=torch.int64))
        self.maps = nn.Buffer(torch.zeros(images, grid**2, dtype=torch.uint8))
        self.warned = nn.Buffer(torch.tensor(False), persistent=False)

    @classmethod
    def of(cls, fingerprints: np.ndarray, maps: np.ndarray, grid: int) -> Self:
        unique, first = np.unique(fingerprints, return_index=True)
        stored = cls(len(unique), grid)
        stored.fingerprints.numpy()[:], stored.maps.numpy()[:] = unique, maps[first]
        return stored

    def forward(self, batch: ImageBatch) -> Tensor:
        """Look up each sample's patch probabilities: (N, grid²)."""
        stored, keys = self.fingerprints.numpy(), fingerprints(batch)
        rows = stored.searchsorted(keys).clip(max=len(stored) - 1)
        maps = self.maps.numpy()[rows].astype(np.float32)
        if (strangers := stored[rows] != keys).any():
            maps[strangers] = centre_bump(self.grid)
            if not self.warned:
                self.warned.numpy()[...] = True
                warn(
                    "XCrop has no map for an image, and favours the centre of every such image. "
                    "Put it first in the pipeline, before any resize, flip or change of colour, "
                    "and give for_dataset the same images."
                )
        return torch.from_numpy(maps / maps.sum(1, keepdims=True).clip(min=1e-12))

    def update(self, new: Self) -> None:
        if strangers := int(torch.isin(new.fingerprints, self.fingerprints, invert=True).sum()):
            raise ValueError(
                f"{strangers:,} of {len(new.maps):,} images are not those that the maps were "
                "made for, so nothing was refreshed. If the data set has gained a transform, call "
                "refresh(data=...) with one that has none. For new images, call for_dataset again."
            )
        rows = torch.searchsorted(self.fingerprints, new.fingerprints)
        self.maps.numpy()[rows.numpy()] = new.maps

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.share_memory()
