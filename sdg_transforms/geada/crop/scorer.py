"""Predict XCrop's patch probabilities without labels or a classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.devices import no_autocast
from sdg_transforms._core.imaging import to_grey, upsample_like
from sdg_transforms.geada.crop.saliency import patch_logits
from sdg_transforms.inputs.images import ImageBatch


class CropScorer(nn.Module):
    """Predict where to centre a crop: thumbnails (B, 3, h, w) in [0, 1] → logits (B, grid²).

    A convolutional saliency map is multiplied by a learned weight for each position. Since position
    only multiplies, an empty centre cannot outscore a subject in a corner.
    """

    def __init__(self, width: int = 16, grid: int = 4, temperature: float = 0.3) -> None:
        super().__init__()
        self.grid, self.temperature = grid, temperature
        self.position = nn.Parameter(torch.zeros(1, 1, grid, grid))
        self.net = nn.Sequential()
        # The dilated layers let each position see the whole subject, and so find its middle.
        for index, (stride, gap) in enumerate([(2, 1), (2, 1), (1, 1), (1, 2), (1, 3)]):
            inputs = width if index else 3
            self.net.append(nn.Conv2d(inputs, width, 3, stride, gap, gap, padding_mode="replicate"))
            self.net.append(nn.ReLU(inplace=True))
        self.net.append(nn.Conv2d(width, 1, 1))

    def forward(self, thumbnails: Tensor) -> Tensor:
        centred = thumbnails - thumbnails.mean((2, 3), keepdim=True)
        variance = centred.square().mean((1, 2, 3), keepdim=True)
        padded = variance + 1e-3
        content = F.softplus(self.net(centred * padded.rsqrt()))
        saliency = content * (upsample_like(self.position, content) * (variance / padded)).exp()
        return patch_logits(saliency[:, 0], self.grid, self.temperature)


def thumbnail(images: Tensor, side: int) -> Tensor:
    """Resize (B, C, H, W) to (B, C, side, side), in its own dtype."""
    fewer = thinned(images, side).contiguous()
    return F.interpolate(fewer, (side, side), mode="bilinear", antialias=True)


def thinned(images: Tensor, side: int) -> Tensor:
    """Drop rows and columns before a resize to `side`, keeping at least 1.5 × `side` of each."""
    down, across = (max(int(length / (1.5 * side)), 1) for length in images.shape[-2:])
    return images[..., down // 2 :: down, across // 2 :: across]


def scorer_probabilities(scorer: nn.Module, side: int, batch: ImageBatch) -> Tensor:
    """Run `scorer` on a thumbnail of each image, or of its middle frame: (N, grid²)."""
    frames = thinned(batch.samples[:, batch.samples.shape[1] // 2], side).detach()
    with no_autocast(frames.device), torch.no_grad():
        small = thumbnail(batch.scaling(batch.samples).clamped(frames[:, None])[:, 0], side)
        rgb = small if small.shape[1] == 3 else to_grey(small).expand(-1, 3, -1, -1)
        return scorer(rgb).softmax(1)
