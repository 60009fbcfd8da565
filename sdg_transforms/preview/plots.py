"""Draw XCrop's patch probabilities and crop boxes over an image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.heat import heat
from sdg_transforms.samples.values import to_float

BOX_COLOURS = {"cyan": (0, 1, 1), "green": (0, 1, 0), "white": (1, 1, 1), "blue": (0.2, 0.4, 1)}


def heat_map(image: Tensor, probabilities: Tensor, boxes: list[list[int]]) -> Tensor:
    """Overlay patch probabilities (G, G), and boxes (top, left, height, width), on an image."""
    shade = F.interpolate((probabilities / probabilities.max())[None, None], image.shape[-2:])
    picture = 0.4 * to_float(image).mean(0) + 0.6 * heat(shade[0, 0])
    line = max(max(image.shape[-2:]) // 100, 1)
    for (top, left, height, width), colour in zip(boxes, BOX_COLOURS.values(), strict=False):
        box = picture[:, top : top + height, left : left + width]
        for edge in (box[:, :line], box[:, -line:], box[..., :line], box[..., -line:]):
            edge.copy_(torch.tensor(colour)[:, None, None])
    return picture
