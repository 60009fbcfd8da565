"""Training patches of whole slices, under the geometric augmentation that every method shares."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.samples.values import to_float

#: The largest turn in radians, and the largest log of the zoom, either way.
_TURN, _ZOOM = 0.5, 0.25
#: The share of patches that are centred on a labelled pixel.
_FOREGROUND = 0.5
#: A set counts as at least this many samples, so that a batch can be larger than a small one.
_LEAST_LENGTH = 256


@dataclass(frozen=True)
class Patches:
    samples: SampleSet
    size: int
    #: Its own, so that every method sees the same patches under one seed.
    generator: torch.Generator = field(default_factory=torch.Generator)

    def __len__(self) -> int:
        return len(self.samples) * -(-_LEAST_LENGTH // len(self.samples))

    def held(self, device: torch.device) -> "Patches":
        return replace(self, generator=torch.Generator().manual_seed(torch.initial_seed() + 1))

    def slice(self, index: int) -> tuple[Tensor, Tensor]:
        """RGB (3, H, W) in [0, 1], and class numbers (H, W)."""
        image = to_float(self.samples.read(index, None).content).clamp(0, 1)
        return image.expand(3, -1, -1), self.samples.masks[index].read()

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        pairs = [self._patch(*self.slice(row % len(self.samples))) for row in rows.tolist()]
        images, masks = (torch.stack(x).to(device) for x in zip(*pairs, strict=True))
        return images, masks

    def _patch(self, image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        turn, zoom, mirror, on_label, pick, *place = torch.rand(
            7, generator=self.generator
        ).tolist()
        sides = torch.tensor(mask.shape[::-1], dtype=torch.float32)
        centre = (2 * torch.tensor(place) - 1) * (1 - self.size / sides).clamp(min=0)
        if on_label < _FOREGROUND and len(labelled := mask.nonzero()):
            centre = (2 * labelled[int(pick * len(labelled))].flip(0) + 1) / sides - 1
        cos, sin = (f(_TURN * (2 * turn - 1)) for f in (math.cos, math.sin))
        flip = math.copysign(1, mirror - 0.5)
        scale = math.exp(_ZOOM * (2 * zoom - 1)) * self.size / sides[:, None]
        matrix = torch.cat(
            [scale * torch.tensor([[flip * cos, -sin], [flip * sin, cos]]), centre[:, None]], 1
        )
        grid = F.affine_grid(matrix[None], [1, 1, self.size, self.size], align_corners=False)
        sample = partial(F.grid_sample, grid=grid, padding_mode="reflection", align_corners=False)
        return sample(image[None])[0], sample(mask[None, None].float(), mode="nearest")[0, 0].long()
