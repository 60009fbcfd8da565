"""Turn a saliency map into patch probabilities, and sample the patches that crops centre on."""

from collections.abc import Callable

import torch
from torch import Tensor

from sdg_transforms.nn.ops.resizing import window_means
from sdg_transforms.nn.xcrop.saliency import keep_salient


def patch_logits(saliency: Tensor, grid: int, temperature: float) -> Tensor:
    """Pool saliency maps (N, H, W) into a logit for each of `grid` × `grid` patches: (N, grid²).

    Each patch's mean is divided by the largest, so the map's scale does not matter, and then by
    `temperature`. The logits thus run from 0 to 1/`temperature`. A flat map gives equal logits.
    """
    sums = window_means(saliency, grid).flatten(1)
    return sums / sums.amax(1, keepdim=True).clamp(min=torch.finfo(sums.dtype).tiny) / temperature


def patch_probabilities(
    saliency: Tensor,
    grid: int = 4,
    quantile: float = 0.75,
    temperature: float = 0.3,
    relative: bool = True,
) -> Tensor:
    """Turn saliency maps (N, H, W) into the probability of centring a crop in each patch.

    The patches are the cells of a `grid` × `grid` partition, row by row, so the result is
    (N, grid²). It is q = softmax(sⱼ/τ) from section 3.2 of the GEADA paper, where τ is
    `temperature`, and sⱼ sums patch j's saliency values that reach the map's `quantile`. `relative`
    first divides the sums by the largest.
    """
    kept = keep_salient(saliency, quantile)
    if relative:
        return patch_logits(kept, grid, temperature).softmax(1)
    sums = window_means(kept, grid).flatten(1) * (kept.shape[1:].numel() / grid**2)
    return (sums / temperature).softmax(1)


def draw_patches(probabilities: Tensor, count: int) -> Tensor:
    """Sample `count` distinct patch indices from each row of probabilities: (N, P) → (N, count)."""
    if count > probabilities.shape[1]:
        raise ValueError(
            f"{count} views need as many distinct patches, and there are "
            f"{probabilities.shape[1]}. Ask for fewer views, or use a finer grid."
        )
    return torch.multinomial(probabilities.clamp(min=1e-30), count)


class PatchCache:
    """A cache of each training image's probabilities of centring a crop in each of its patches.

    It holds `samples` rows of `patches` values. A row expires after `interval` epochs or steps.
    """

    def __init__(self, samples: int, patches: int, interval: int) -> None:
        self.interval = interval
        self.probabilities = torch.zeros(samples, patches)
        self.updated = torch.full((samples,), -interval)

    def get(self, indices: Tensor, now: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the rows of the samples `indices`, computing any that are missing or expired.

        `now` is the current epoch or step. `compute` gets a boolean mask over `indices` that marks
        the samples to recompute, and returns their rows of patch probabilities.
        """
        stale = now - self.updated[indices] >= self.interval
        if stale.any():
            self.probabilities[indices[stale]] = compute(stale).detach().cpu()
            self.updated[indices[stale]] = now
        return self.probabilities[indices]
