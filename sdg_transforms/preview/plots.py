"""Tiles that show something other than an image: saliency and sound."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.data.images import to_float
from sdg_transforms.nn.spectral import LogMel

_HEAT = [[0.0, 0.0, 0.1], [0.35, 0.05, 0.45], [0.8, 0.2, 0.3], [1.0, 0.6, 0.05], [1.0, 1.0, 0.7]]
BOX_COLOURS = {"cyan": (0, 1, 1), "green": (0, 1, 0), "white": (1, 1, 1), "blue": (0.2, 0.4, 1)}


def spectrograms(waveforms: list[Tensor], rate: int) -> list[Tensor]:
    """Log-mel pictures of clips (C, T), on one colour scale so that levels can be compared."""
    mels = torch.stack([LogMel.short_time(rate)(clip.mean(0)) for clip in waveforms])
    shades = (mels - mels.min()) / (mels.max() - mels.min()).clamp(min=1e-6)
    return [_heat(shade) for shade in F.interpolate(shades.flip(1)[None], (128, 128))[0]]


def heat_map(image: Tensor, probabilities: Tensor, boxes: list[list[int]]) -> Tensor:
    """Patch probabilities (G, G) over the image, with boxes given as top, left, height, width."""
    shade = F.interpolate((probabilities / probabilities.max())[None, None], image.shape[-2:])
    picture = 0.4 * to_float(image).mean(0) + 0.6 * _heat(shade[0, 0])
    line = max(max(image.shape[-2:]) // 100, 1)
    for (top, left, height, width), colour in zip(boxes, BOX_COLOURS.values(), strict=False):
        box = picture[:, top : top + height, left : left + width]
        for edge in (box[:, :line], box[:, -line:], box[..., :line], box[..., -line:]):
            edge.copy_(torch.tensor(colour)[:, None, None])
    return picture


def _heat(shade: Tensor) -> Tensor:
    palette = F.interpolate(torch.tensor(_HEAT).T[None], 256, mode="linear", align_corners=True)
    return palette[0][:, (shade * 255).long()]
