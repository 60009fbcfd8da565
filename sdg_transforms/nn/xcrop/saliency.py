"""From a classifier's gradients to a saliency map."""

import math

import torch
from torch import Tensor, nn


def gradient_saliency(classifier: nn.Module, views: Tensor, labels: Tensor) -> Tensor:
    """Section 3.2's Attr(x), the true-class gradient over M views, then its mean |·| over channels.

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
