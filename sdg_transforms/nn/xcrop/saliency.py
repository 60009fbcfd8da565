"""Compute a saliency map from a classifier's gradients."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

#: Maps images (B, C, H, W) to logits (B, K), or to an object with `.logits`.
ImageClassifier = Callable[[Tensor], Any]


def gradient_saliency(classifier: ImageClassifier, views: Tensor, labels: Tensor) -> Tensor:
    """Compute saliency maps (N, H, W) from the gradient of the true class's logit at each pixel.

    `views` (N, M, C, H, W) holds M augmented copies of each image, and `labels` is (N,). The
    gradient is averaged over the copies, and then its magnitude over channels, as in section 3.2 of
    the GEADA paper.

    The classifier is any callable that returns logits, or an object with `.logits`. A module runs
    in eval mode, and its modes, gradients and batch statistics are left as they were. A plain
    function runs as it is, so put its model in eval mode first.
    """
    if not callable(classifier):
        raise TypeError(f"classifier must be a model or a function, not {classifier!r:.60}.")
    with evaluating(classifier), torch.inference_mode(False), torch.enable_grad():
        targets = labels.to(views.device, torch.long).clone()
        gradients = [_gradient(classifier, view, targets) for view in views.unbind(1)]
    return torch.stack(gradients).mean(0).abs().mean(1)


@contextmanager
def evaluating(model: object) -> Iterator[None]:
    """Put a module, or a method's module, in eval mode, and then restore each layer's mode."""
    model = getattr(model, "__self__", model)
    layers = list(model.modules()) if isinstance(model, nn.Module) else []
    modes = [layer.training for layer in layers]
    if layers:
        layers[0].eval()
    try:
        yield
    finally:
        for layer, mode in zip(layers, modes, strict=True):
            layer.training = mode


def device_of(model: object) -> torch.device | None:
    """Find the device of a module's weights, or of a method's module. A function has none."""
    model = getattr(model, "__self__", model)
    weights = model.parameters() if isinstance(model, nn.Module) else ()
    return next((weight.device for weight in weights), None)


def _gradient(classifier: ImageClassifier, images: Tensor, labels: Tensor) -> Tensor:
    images = images.detach().clone().requires_grad_()
    output = classifier(images)
    logits = getattr(output, "logits", output)
    if not isinstance(logits, Tensor) or logits.shape[:-1] != labels.shape:
        found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"The classifier must return logits ({len(images)}, K), not {found}.")
    if labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise ValueError(
            f"The classifier gives {logits.shape[1]} logits, so labels must be class numbers from "
            f"0 to {logits.shape[1] - 1}, and these run from {labels.min()} to {labels.max()}."
        )
    score = logits.gather(1, labels[:, None]).sum()
    gradient = (
        torch.autograd.grad(score, images, allow_unused=True)[0] if score.requires_grad else None
    )
    if gradient is None:
        raise ValueError(
            "No gradient leads from the classifier's logits to its input. Take torch.no_grad, "
            ".detach() and NumPy out of it."
        )
    return gradient.float()


def keep_salient(saliency: Tensor, quantile: float) -> Tensor:
    """Set the values below each map's `quantile` to zero: (N, H, W) → (N, H, W)."""
    flat = saliency.flatten(1)
    rank = 1 + math.ceil(quantile * (flat.shape[1] - 1))
    return saliency * (saliency >= flat.kthvalue(rank).values[:, None, None])
