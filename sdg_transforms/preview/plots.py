"""Draw XCrop's patch probabilities and crop boxes over an image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.heat import heat
from sdg_transforms.samples.values import to_float

BOX_COLOURS = {"cyan": (0, 1, 1), "green": (0, 1, 0), "white": (1, 1, 1), "blue": (0.2, 0.4, 1)}


def heat_map(image: Tensor, probabilities: Tensor, boxes: list[list[int]]) -> Tensor:
    """Draw XCrop's heat map and crop boxes over a grey copy of `image`, as (3, H, W) in [0, 1].

    `probabilities` (G, G) are those of aiming a crop at each patch of a G × G grid. Each box is
    (top, left, height, width) in pixels, and at most four are drawn.
    """
    shade = F.interpolate((probabilities / probabilities.max())[None, None], image.shape[-2:])
    picture = 0.4 * to_float(image).mean(0) + 0.6 * heat(shade[0, 0])
    line = max(max(image.shape[-2:]) // 100, 1)
    for (top, left, height, width), colour in zip(boxes, BOX_COLOURS.values(), strict=False):
        box = picture[:, top : top + height, left : left + width]
        for edge in (box[:, :line], box[:, -line:], box[..., :line], box[..., -line:]):
            edge.copy_(torch.tensor(colour)[:, None, None])
    return picture
