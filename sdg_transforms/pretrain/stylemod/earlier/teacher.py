"""Compute subject masks with a self-supervised vision transformer, without human labels."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.messages import import_extra
from sdg_transforms.nn.ops.resizing import resize, upsample_like

TEACHER = "facebook/dinov2-small"
#: The side lengths of the teacher's input and of the masks.
TEACHER_SIDE, MASK_SIDE = 224, 96
#: Patches whose log attention has a z-score above this seed the subject.
_SEED_LEVEL = 0.4
#: The weight of the border patches, which seed the background.
_BORDER_WEIGHT = 2.0
#: The temperature of the patches' affinities, and of the pixels'.
_PATCH_TEMPERATURE, _PIXEL_TEMPERATURE = 0.2, 0.05
_THRESHOLD = 0.6


class Teacher:
    def __init__(self, device: torch.device) -> None:
        models = import_extra("transformers", "teacher").AutoModel
        self._model = models.from_pretrained(TEACHER, attn_implementation="eager").to(device).eval()

    @torch.no_grad()
    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Run DINOv2 on images (B, 3, S, S) in [0, 1].

        Return the features of its P patches (B, P, D), and the class token's attention to each
        patch in the last layer, averaged over the heads (B, P).
        """
        normalised = tvf.normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        output = self._model(normalised, output_attentions=True)
        return output.last_hidden_state[:, 1:], output.attentions[-1][:, :, 0, 1:].mean(1)


def subject_masks(images: Tensor, features: Tensor, attention: Tensor) -> Tensor:
    """Compute soft subject masks (B, 1, MASK_SIDE, MASK_SIDE) from DINOv2's outputs for `images`.

    `features` (B, P, D) describe the P patches, and `attention` (B, P) is the class token's.

    The attention seeds the subject, and the image's border seeds the background. The seeds spread
    to similar patches. Each patch is then scored by whether it is nearer to the mean subject or the
    mean background feature, and colour refines the edges.
    """
    features, side = F.normalize(features, dim=-1), math.isqrt(features.shape[1])
    level = F.layer_norm(attention.log(), attention.shape[1:])
    border = F.pad(level.new_zeros(side - 2, side - 2), [1] * 4, value=1).flatten()
    seeds = ((level > _SEED_LEVEL).float() - _BORDER_WEIGHT * border)[..., None]
    affinity = (features @ features.mT / _PATCH_TEMPERATURE).softmax(-1)
    inside = (_stretched(affinity @ (affinity @ seeds)) > _THRESHOLD).float()
    subject, background = (F.normalize(features.mT @ x, dim=1) for x in (inside, 1 - inside))
    coarse = _stretched(features @ (subject - background)).view(-1, 1, side, side)
    small = resize(images, (MASK_SIDE, MASK_SIDE))
    return (20 * (_spread_by_colour(upsample_like(coarse, small), small) - _THRESHOLD)).sigmoid()


def _stretched(scores: Tensor) -> Tensor:
    """Rescale each image's scores (B, P, 1) so that percentiles 10 to 97 span [0, 1]."""
    low, high = (scores.quantile(level, dim=1, keepdim=True) for level in (0.1, 0.97))
    return ((scores - low) / (high - low).clamp(min=1e-6)).clamp(0, 1)


def _spread_by_colour(mask: Tensor, images: Tensor, rounds: int = 8) -> Tensor:
    """Average the mask over neighbours of similar colour (Araslanov and Roth 2020)."""

    def neighbours(x: Tensor) -> Tensor:
        windows = (F.unfold(F.pad(x, [step] * 4, "replicate"), 3, step) for step in (1, 4))
        return torch.cat([y.view(*x.shape[:2], 9, *x.shape[2:]) for y in windows], dim=2)

    distances = (neighbours(images) - images[:, :, None]).abs().mean(1, keepdim=True)
    weights = (-distances / _PIXEL_TEMPERATURE).softmax(2)
    for _ in range(rounds):
        mask = (neighbours(mask) * weights).sum(2)
    return mask
