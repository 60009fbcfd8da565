"""XCrop's saliency (GEADA section 3.2): from a classifier's gradients to patch probabilities."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def gradient_saliency(classifier: nn.Module, views: Tensor, labels: Tensor) -> Tensor:
    """The true-class gradient averaged over M views, then |·| averaged over channels.

    (N, M, C, H, W), (N,) → (N, H, W). The classifier returns logits, or an object with `.logits`.
    It runs in eval mode; its modes, gradients and batch statistics are left as they were.
    """
    modes = {module: module.training for module in classifier.modules()}
    classifier.eval()
    try:
        with torch.inference_mode(False), torch.enable_grad():
            targets = labels.to(views.device, torch.long).clone()
            gradients = [_gradient(classifier, view, targets) for view in views.unbind(1)]
    finally:
        for module, mode in modes.items():
            module.training = mode
    return torch.stack(gradients).mean(0).abs().mean(1)


def _gradient(classifier: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    images = images.detach().clone().requires_grad_()
    output = classifier(images)
    logits = getattr(output, "logits", output)
    if labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise ValueError(f"labels must be class numbers from 0 to {logits.shape[1] - 1}.")
    return torch.autograd.grad(logits.gather(1, labels[:, None]).sum(), images)[0].float()


def keep_salient(saliency: Tensor, quantile: float) -> Tensor:
    """Zero what lies below each map's quantile: (N, H, W) → (N, H, W)."""
    flat = saliency.flatten(1)
    rank = 1 + math.ceil(quantile * (flat.shape[1] - 1))
    return saliency * (saliency >= flat.kthvalue(rank).values[:, None, None])


def patch_logits(saliency: Tensor, grid: int, temperature: float) -> Tensor:
    """Patch sums over the largest of them and over τ: (N, H, W) → (N, grid²).

    The division removes the gradient's scale. A flat map gives equal logits.
    """
    sums = F.adaptive_avg_pool2d(saliency, grid).flatten(1)
    return sums / sums.amax(1, keepdim=True).clamp(min=torch.finfo(sums.dtype).tiny) / temperature


def patch_probabilities(
    saliency: Tensor, grid: int = 4, quantile: float = 0.75, temperature: float = 0.3
) -> Tensor:
    """The paper's q, over patches in reading order: (N, H, W) → (N, grid²)."""
    return patch_logits(keep_salient(saliency, quantile), grid, temperature).softmax(1)


class PatchCache:
    """Each sample's q, computed again once it is `interval` epochs (or steps) old."""

    def __init__(self, samples: int, patches: int, interval: int) -> None:
        self.interval = interval
        self.probabilities = torch.zeros(samples, patches)
        self.updated = torch.full((samples,), -interval)

    def get(self, indices: Tensor, now: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """q for `indices`. `compute` gets a mask of those that are stale, and returns their q."""
        stale = now - self.updated[indices] >= self.interval
        if stale.any():
            self.probabilities[indices[stale]] = compute(stale).detach().cpu()
            self.updated[indices[stale]] = now
        return self.probabilities[indices]
