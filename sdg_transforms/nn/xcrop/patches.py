"""Turn a saliency map into patch probabilities, and sample the patches that crops centre on."""

from collections.abc import Callable

import torch
from torch import Tensor

from sdg_transforms.nn.ops.resizing import window_means
from sdg_transforms.nn.xcrop.saliency import keep_salient


def patch_logits(saliency: Tensor, grid: int, temperature: float) -> Tensor:
    """Pool saliency maps into patch logits, from 0 to 1/`temperature`: (N, H, W) → (N, grid²).

    Each patch's mean is divided by the largest, so the map's scale does not matter. A flat map
    gives equal logits.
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
    """Turn saliency maps into each patch's probability of a crop's centre: (N, H, W) → (N, grid²).

    This is the paper's q = softmax(sⱼ/τ) (section 3.2), with patches row by row. sⱼ is patch j's
    sum of the saliency above `quantile`. `relative` divides the sums by the largest.
    """
    kept = keep_salient(saliency, quantile)
    if relative:
        return patch_logits(kept, grid, temperature).softmax(1)
    sums = window_means(kept, grid).flatten(1) * (kept.shape[1:].numel() / grid**2)
    return (sums / temperature).softmax(1)


def draw_patches(probabilities: Tensor, count: int) -> Tensor:
    """Sample `count` distinct patches for each row of probabilities: (N, P) → (N, count)."""
    if count > probabilities.shape[1]:
        raise ValueError(
            f"{count} views need as many distinct patches, and there are "
            f"{probabilities.shape[1]}. Ask for fewer views, or use a finer grid."
        )
    return torch.multinomial(probabilities.clamp(min=1e-30), count)


class PatchCache:
    """Caches each sample's patch probabilities, until they are `interval` epochs or steps old."""

    def __init__(self, samples: int, patches: int, interval: int) -> None:
        self.interval = interval
        self.probabilities = torch.zeros(samples, patches)
        self.updated = torch.full((samples,), -interval)

    def get(self, indices: Tensor, now: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the probabilities of the samples `indices` at epoch or step `now`.

        `compute` gets a boolean mask over `indices` of the expired samples, and returns their rows.
        """
        stale = now - self.updated[indices] >= self.interval
        if stale.any():
            self.probabilities[indices[stale]] = compute(stale).detach().cpu()
            self.updated[indices[stale]] = now
        return self.probabilities[indices]
