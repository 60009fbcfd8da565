"""Sample segmentation training patches, with the same geometric augmentation for every method."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import resize
from sdg_transforms._core.tensors import to_float
from sdg_transforms.data.dataset import SampleSet, as_rgb
from sdg_transforms.pretrain.batches import MOST_HELD_BYTES

#: The largest rotation in radians, and the largest log zoom, in either direction.
_TURN, _ZOOM = 0.5, 0.25
#: The probability of centring a patch on foreground, and the most centres kept per slice.
_FOREGROUND, _CENTRES = 0.5, 1000
#: A smaller data set is repeated up to at least this length, so that it can fill a batch.
_LEAST_LENGTH = 256
#: By default, slices shrink until their thinnest class is about this many pixels thick.
_THICKNESS = 3.5


class Slice(NamedTuple):
    #: (C, h, w) in [0, 1].
    image: Tensor
    #: Class indices (1, h, w), as floats for `grid_sample`.
    mask: Tensor
    #: A subset of the foreground pixels, as (x, y) in [−1, 1]².
    labelled: Tensor


@dataclass(frozen=True)
class Patches:
    """Sample random `size` px patches of images and masks, rotated, zoomed and flipped together."""

    samples: SampleSet
    size: int
    #: Slices are downscaled by this factor.
    shrink: int = 1
    #: Colour slices are made grey.
    grey: bool = False
    #: Keep channels that are neither grey nor RGB. Otherwise they are reduced to three.
    all_channels: bool = False
    #: Gives every method the same patches for a seed. None uses the global generator.
    generator: torch.Generator | None = None
    _slices: dict[int, Slice] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.samples) * -(-_LEAST_LENGTH // len(self.samples))

    def held(self, device: torch.device) -> "Patches":
        return replace(self, generator=torch.Generator().manual_seed(torch.initial_seed() + 1))

    def whole(self, index: int) -> tuple[Tensor, Tensor]:
        """Read an image (C, H, W) in [0, 1] and its class indices (H, W), at full resolution."""
        image = to_float(self.samples.read(index, None).content).clamp(0, 1)
        image = image.mean(0, keepdim=True) if self.grey else image
        image = image.expand(self.samples.channels, -1, -1) if self.all_channels else as_rgb(image)
        return image, self.samples.masks[index].read()

    def reduced(self, image: Tensor) -> Tensor:
        return resize(image[None], [-(-side // self.shrink) for side in image.shape[1:]])[0]

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        pairs = [self._patch(self._slice(row % len(self.samples))) for row in rows.tolist()]
        images, masks = (torch.stack(x).to(device) for x in zip(*pairs, strict=True))
        return images, masks

    def _slice(self, index: int) -> Slice:
        if index in self._slices:
            return self._slices[index]
        image, mask = self.whole(index)
        image = self.reduced(image)
        mask = F.interpolate(mask[None, None].float(), image.shape[1:], mode="nearest-exact")[0]
        labelled = ((mask[0] > 0) & (mask[0] < len(self.samples.mask_classes))).nonzero()
        some = labelled[:: len(labelled) // _CENTRES + 1]
        labelled = (2 * some + 1) / torch.tensor(mask.shape[1:])
        made = Slice(image, mask, labelled.flip(1) - 1)
        if len(self._slices) * (image.nbytes + mask.nbytes) < MOST_HELD_BYTES:
            self._slices[index] = made
        return made

    def _patch(self, whole: Slice) -> tuple[Tensor, Tensor]:
        uniform = torch.rand(7, generator=self.generator)
        turn, zoom, mirror, on_label, pick = uniform[:5].tolist()
        sides = torch.tensor(whole.mask.shape[:0:-1], dtype=torch.float32)
        # A slice that is no larger than a patch still moves a little.
        reach = (1 - self.size / sides).clamp(min=0.15)
        centre = (2 * uniform[5:] - 1) * reach
        if on_label < _FOREGROUND and len(whole.labelled):
            centre = whole.labelled[int(pick * len(whole.labelled))].clamp(-reach, reach)
        cos, sin = (f(_TURN * (2 * turn - 1)) for f in (math.cos, math.sin))
        flip = math.copysign(1, mirror - 0.5)
        scale = math.exp(_ZOOM * (2 * zoom - 1)) * self.size / sides[:, None]
        turned = scale * torch.tensor([[flip * cos, -sin], [flip * sin, cos]])
        matrix = torch.cat([turned, centre[:, None]], dim=1)
        grid = F.affine_grid(matrix[None], [1, 1, self.size, self.size], align_corners=False)
        sample = partial(F.grid_sample, grid=grid, padding_mode="reflection", align_corners=False)
        # Bilinear patches would be blurrier than the test images, which are not resampled.
        image = sample(whole.image[None], mode="bicubic")[0].clamp(0, 1)
        return image, sample(whole.mask[None], mode="nearest")[0, 0].long()


def usual_shrink(samples: SampleSet, size: int) -> int:
    """Choose the default factor by which to downscale images before cutting `size` px patches.

    It leaves the structures of the masks' thinnest class about `_THICKNESS` pixels thick, unless
    that would make the images smaller than a patch.
    """
    areas, borders = torch.zeros(2, len(samples.mask_classes) + 1)  # The last is ignored pixels.
    for info in samples.masks[:: len(samples) // 64 + 1]:
        mask = info.read().long()
        areas += mask.flatten().bincount(minlength=len(areas))
        for x in (mask, mask.T):
            edge = x[1:] != x[:-1]
            borders += torch.cat([x[1:][edge], x[:-1][edge]]).bincount(minlength=len(areas))
    # Thickness is 2 × area / perimeter, and counting along the axes overstates a perimeter by 4/π.
    thickness = (8 / math.pi * areas / borders)[:-1].nan_to_num(math.inf).min()
    return max(round(min(float(thickness) / _THICKNESS, samples.extent / size)), 1)
