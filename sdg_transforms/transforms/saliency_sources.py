"""Saliency maps from a caller's own classifier or arrays, which `XCrop` uses over its own."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.xcrop.saliency import ImageClassifier, gradient_saliency

#: The paper's M: how many styled views a gradient is averaged over.
ATTRIBUTION_VIEWS = 4


def classifier_saliency(
    images: Any,
    classifier: ImageClassifier,
    labels: Tensor | None,
    augment: Callable[[Tensor], Tensor] | None,
) -> Tensor:
    if not isinstance(images, Tensor) or not images.is_floating_point() or images.ndim != 4:
        raise TypeError("classifier= needs a float batch (B, C, H, W), as the classifier takes it.")
    if labels is None or torch.as_tensor(labels).shape != images.shape[:1]:
        raise ValueError(f"classifier= needs labels=, one class number for each of {len(images)}.")
    images = images.detach().as_subclass(Tensor)
    if not len(images):
        return images[:, 0]
    views = [augment(images) for _ in range(ATTRIBUTION_VIEWS)] if augment else [images]
    return gradient_saliency(classifier, torch.stack(views, dim=1), torch.as_tensor(labels))


def given_saliency(saliency: Any, count: int) -> Tensor:
    maps = torch.as_tensor(saliency).detach().as_subclass(Tensor).float()
    if maps.ndim < 2 or 0 in maps.shape[-2:] or math.prod(maps.shape[:-2]) not in (1, count):
        raise ValueError(
            f"saliency= is one map (h, w), or one for each of the {count} sample(s); it has shape "
            f"{tuple(maps.shape)}."
        )
    if not (maps.isfinite() & (maps >= 0)).all():
        raise ValueError("saliency= must be finite and not negative. For gradients, take .abs().")
    return maps.reshape(-1, *maps.shape[-2:]).expand(count, -1, -1)
