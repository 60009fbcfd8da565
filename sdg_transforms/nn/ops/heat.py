"""Show a map in false colour."""

import torch
import torch.nn.functional as F
from torch import Tensor

_HEAT = [[0.0, 0.0, 0.1], [0.35, 0.05, 0.45], [0.8, 0.2, 0.3], [1.0, 0.6, 0.05], [1.0, 1.0, 0.7]]


def heat(shade: Tensor) -> Tensor:
    """Colour a map (H, W) in [0, 1] as RGB (3, H, W), from black through red to pale yellow."""
    palette = F.interpolate(torch.tensor(_HEAT).T[None], 256, mode="linear", align_corners=True)
    return palette[0][:, (shade * 255).long()]
