"""Compute saliency maps from a classifier's gradients, and turn them into patch probabilities."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.devices import evaluating, weight_of

#: Maps images (B, C, H, W) to logits (B, K), or to an object with `.logits`.
ImageClassifier = Callable[[Tensor], Any]
#: The paper's M: how many styled views a gradient is averaged over.
ATTRIBUTION_VIEWS = 4


def gradient_saliency(classifier: ImageClassifier, views: Tensor, labels: Tensor) -> Tensor:
    """Compute saliency maps (N, H, W) from the gradient of the true class's logit at each pixel.

    `views` (N, M, C, H, W) holds M augmented copies of each image, and `labels` is (N,). The
    gradient is averaged over the copies, and then its magnitude over channels. A module runs in
    eval mode, and is left as it was. A function runs as it is, so put its model in eval mode first.
    """
    if not callable(classifier):
        raise TypeError(f"classifier must be a model or a function, not {classifier!r:.60}.")
    with evaluating(classifier), torch.inference_mode(False), torch.enable_grad():
        targets = labels.to(views.device, torch.long).clone()
        gradients = [_gradient(classifier, view, targets) for view in views.unbind(1)]
    return torch.stack(gradients).mean(0).abs().mean(1)


def _gradient(classifier: ImageClassifier, images: Tensor, labels: Tensor) -> Tensor:
    weight = weight_of(classifier)
    dtype = images.dtype if weight is None else weight.dtype
    images = images.detach().to(dtype, copy=True).requires_grad_()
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
    gradient = None
    if score.requires_grad:
        (gradient,) = torch.autograd.grad(score, images, allow_unused=True)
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


def patch_logits(saliency: Tensor, grid: int, temperature: float) -> Tensor:
    """Pool saliency maps (N, H, W) into a logit for each of `grid` × `grid` patches: (N, grid²).

    The logits run from 0 to 1/`temperature`, whatever the map's scale. A flat map gives equal ones.
    """
    sums = _patch_means(saliency, grid)
    return sums / sums.amax(1, keepdim=True).clamp(min=torch.finfo(sums.dtype).tiny) / temperature


def patch_probabilities(
    saliency: Tensor,
    grid: int = 4,
    quantile: float = 0.75,
    temperature: float = 0.3,
    relative: bool = True,
) -> Tensor:
    """Turn saliency maps (N, H, W) into the probability of centring a crop in each patch.

    The result, (N, grid²), is GEADA's q = softmax(sⱼ/τ) over a `grid` × `grid` partition, row by
    row. τ is `temperature`, and sⱼ sums patch j's saliency values that reach the map's `quantile`.
    `relative` first divides the sums by the largest.
    """
    kept = keep_salient(saliency, quantile)
    if relative:
        return patch_logits(kept, grid, temperature).softmax(1)
    sums = _patch_means(kept, grid) * (kept.shape[1:].numel() / grid**2)
    return (sums / temperature).softmax(1)


def _patch_means(saliency: Tensor, grid: int) -> Tensor:
    # MPS cannot pool sizes that do not divide evenly.
    means = F.adaptive_avg_pool2d(saliency.cpu() if saliency.is_mps else saliency, grid)
    return means.flatten(1).to(saliency.device)


def classifier_saliency(images: Any, classifier: Any, labels: Any, augment: Any) -> Tensor:
    """Validate a user's arguments for `gradient_saliency`, and call it on views from `augment`."""
    if not isinstance(images, Tensor) or not images.is_floating_point() or images.ndim != 4:
        raise TypeError("classifier= needs a float batch (B, C, H, W), as the classifier takes it.")
    if labels is None or torch.as_tensor(labels).shape != images.shape[:1]:
        raise ValueError(f"classifier= needs labels=, one class number for each of {len(images)}.")
    images = images.detach().as_subclass(Tensor)
    if not len(images):
        return images[:, 0]
    views = [augment(images) for _ in range(ATTRIBUTION_VIEWS)] if augment else [images]
    return gradient_saliency(classifier, torch.stack(views, dim=1), torch.as_tensor(labels))


def saliency_for(
    images: Any,
    count: int,
    saliency: Any = None,
    classifier: Any = None,
    labels: Any = None,
    augment: Any = None,
) -> Tensor | None:
    """Return the maps (count, h, w) that the keywords of a call to `XCrop` give, if any."""
    if classifier is not None:
        if saliency is not None:
            raise ValueError("Give saliency= or classifier=, not both.")
        saliency = classifier_saliency(images, classifier, labels, augment)
    elif labels is not None or augment is not None:
        raise ValueError("labels= and augment= go with classifier=.")
    if saliency is None:
        return None
    maps = torch.as_tensor(saliency).detach().as_subclass(Tensor).float()
    if maps.ndim < 2 or 0 in maps.shape[-2:] or math.prod(maps.shape[:-2]) not in (1, count):
        raise ValueError(
            f"saliency= is one map (h, w), or one for each of the {count} sample(s); it has shape "
            f"{tuple(maps.shape)}."
        )
    if not (maps.isfinite() & (maps >= 0)).all():
        raise ValueError("saliency= must be finite and not negative. For gradients, take .abs().")
    return maps.reshape(-1, *maps.shape[-2:]).expand(count, -1, -1)


class PatchCache:
    """Cache `samples` rows of `patches` probabilities, each for `interval` epochs or steps."""

    def __init__(self, samples: int, patches: int, interval: int) -> None:
        self.interval = interval
        self.probabilities = torch.zeros(samples, patches)
        self.updated = torch.full((samples,), -interval)

    def get(self, indices: Tensor, now: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the rows `indices` at the time `now`, after renewing any that have expired.

        `compute` gets a boolean mask over `indices`, and returns the rows that it marks.
        """
        stale = now - self.updated[indices] >= self.interval
        if stale.any():
            self.probabilities[indices[stale]] = compute(stale).detach().cpu()
            self.updated[indices[stale]] = now
        return self.probabilities[indices]
