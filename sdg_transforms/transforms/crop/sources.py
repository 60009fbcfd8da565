"""Compute `XCrop`'s saliency from a caller's classifier or maps, or with a fitted scorer."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.checkpoint.config import XCropArchitecture
from sdg_transforms.nn.ops.devices import no_autocast
from sdg_transforms.nn.xcrop.saliency import ImageClassifier, gradient_saliency
from sdg_transforms.nn.xcrop.scorer import thinned, thumbnail
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.values import to_float
from sdg_transforms.transforms.weights import Weights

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


def scorer_probabilities(weights: Weights[XCropArchitecture], batch: ImageBatch) -> Tensor:
    """Predict, with the network in `weights`, where in each image to centre a crop.

    The result, (N, grid²), has a probability for each cell of a grid over the image. The network
    sees a thumbnail of the image, or of the middle frame of a video or a volume.
    """
    samples, side = batch.samples, weights.architecture.thumbnail
    if not samples.numel():
        return torch.ones(len(samples), weights.architecture.grid**2).softmax(1)
    frames, scaling = samples[:, samples.shape[1] // 2], batch.scaling(samples)
    plain_bytes = frames.dtype == torch.uint8 and scaling.low is None
    with no_autocast(frames.device):
        if plain_bytes and frames.is_cpu and not torch.compiler.is_compiling():
            small = to_float(thumbnail(frames, side))
        else:
            small = thumbnail(scaling.to_float(thinned(frames, side)[:, None])[:, 0], side)
        if small.shape[1] != 3:
            small = small.mean(1, keepdim=True).expand(-1, 3, -1, -1)
        return weights.on(frames.device)(small).softmax(1)
