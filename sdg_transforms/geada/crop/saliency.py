"""Compute each patch's probability, from a classifier's gradients or a scorer that imitates it."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import to_grey, upsample_like
from sdg_transforms._core.tensors import evaluating, no_autocast, weight_of
from sdg_transforms.inputs.images import ImageBatch

#: Maps images (B, C, H, W) to logits (B, K), or to an object with `.logits`.
ImageClassifier = Callable[[Tensor], Any]
#: The paper's M: how many styled views a gradient is averaged over.
PAPER_VIEWS = 4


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
    (gradient,) = torch.autograd.grad(score.requires_grad_(), images, allow_unused=True)
    if gradient is None:
        fix = "Take torch.no_grad, .detach() and NumPy out of it."
        raise ValueError(f"No gradient leads from the classifier's logits to its input. {fix}")
    return gradient.float()


def keep_salient(saliency: Tensor, quantile: float) -> Tensor:
    flat = saliency.flatten(1)
    rank = 1 + math.ceil(quantile * (flat.shape[1] - 1))
    return saliency * (saliency >= flat.kthvalue(rank).values[:, None, None])


def patch_logits(saliency: Tensor, grid: int, temperature: float, relative: bool = True) -> Tensor:
    """Sum maps (N, H, W) in grid² patches. `relative` logits run from 0 to 1/`temperature`."""
    # MPS cannot pool sizes that do not divide evenly.
    means = F.adaptive_avg_pool2d(saliency.cpu() if saliency.is_mps else saliency, grid)
    sums = means.flatten(1).to(saliency.device) * (saliency.shape[1:].numel() / grid**2)
    largest = sums.amax(1, keepdim=True).clamp(min=torch.finfo(sums.dtype).tiny)
    return sums / (largest if relative else 1) / temperature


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
    return patch_logits(keep_salient(saliency, quantile), grid, temperature, relative).softmax(1)


def classifier_saliency(
    images: Any, classifier: Any, labels: Any = None, augment: Any = None
) -> Tensor:
    """Validate a user's arguments for `gradient_saliency`, and call it on views from `augment`."""
    if not isinstance(images, Tensor) or not images.is_floating_point() or images.ndim != 4:
        raise TypeError("classifier= needs a float batch (B, C, H, W), as the classifier takes it.")
    if labels is None or torch.as_tensor(labels).shape != images.shape[:1]:
        raise ValueError(f"classifier= needs labels=, one class number for each of {len(images)}.")
    images = images.detach().as_subclass(Tensor)
    if not len(images):
        return images[:, 0]
    views = [augment(images) for _ in range(PAPER_VIEWS)] if augment else [images]
    return gradient_saliency(classifier, torch.stack(views, dim=1), torch.as_tensor(labels))


def saliency_for(images: Any, count: int, saliency: Any = None, **source: Any) -> Tensor | None:
    """Return the maps (count, h, w) that the keywords of a call to `XCrop` give, if any."""
    if source.get("classifier") is not None:
        if saliency is not None:
            raise ValueError("Give saliency= or classifier=, not both.")
        saliency = classifier_saliency(images, **source)
    elif given := [name for name, x in source.items() if x is not None]:
        raise ValueError(f"{given[0]}= is no map. labels= and augment= go with classifier=.")
    if saliency is None:
        return None
    maps = torch.as_tensor(saliency).detach().as_subclass(Tensor).float()
    if maps.ndim < 2 or 0 in maps.shape[-2:] or math.prod(maps.shape[:-2]) not in (1, count):
        wanted = f"one map (h, w), or one for each of the {count} sample(s)"
        raise ValueError(f"saliency= is {wanted}; it has shape {tuple(maps.shape)}.")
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
        """Return the rows `indices` at time `now`. `compute` renews those that its mask marks."""
        stale = now - self.updated[indices] >= self.interval
        if stale.any():
            self.probabilities[indices[stale]] = compute(stale).detach().cpu()
            self.updated[indices[stale]] = now
        return self.probabilities[indices]


class CropScorer(nn.Module):
    """Predict where to centre a crop: thumbnails (B, 3, h, w) in [0, 1] → logits (B, grid²).

    A convolutional saliency map is multiplied by a learned weight for each position. Since position
    only multiplies, an empty centre cannot outscore a subject in a corner.
    """

    def __init__(self, width: int = 16, grid: int = 4, temperature: float = 0.3) -> None:
        super().__init__()
        self.grid, self.temperature = grid, temperature
        self.position = nn.Parameter(torch.zeros(1, 1, grid, grid))
        self.net = nn.Sequential()
        # The dilated layers let each position see the whole subject, and so find its middle.
        for index, (stride, gap) in enumerate([(2, 1), (2, 1), (1, 1), (1, 2), (1, 3)]):
            inputs = width if index else 3
            self.net.append(nn.Conv2d(inputs, width, 3, stride, gap, gap, padding_mode="replicate"))
            self.net.append(nn.ReLU(inplace=True))
        self.net.append(nn.Conv2d(width, 1, 1))

    def forward(self, thumbnails: Tensor) -> Tensor:
        centred = thumbnails - thumbnails.mean((2, 3), keepdim=True)
        variance = centred.square().mean((1, 2, 3), keepdim=True)
        padded = variance + 1e-3
        content = F.softplus(self.net(centred * padded.rsqrt()))
        saliency = content * (upsample_like(self.position, content) * (variance / padded)).exp()
        return patch_logits(saliency[:, 0], self.grid, self.temperature)


def thumbnail(images: Tensor, side: int) -> Tensor:
    fewer = thinned(images, side).contiguous()
    return F.interpolate(fewer, (side, side), mode="bilinear", antialias=True)


def thinned(images: Tensor, side: int) -> Tensor:
    """Drop rows and columns before a resize to `side`, keeping at least 1.5 × `side` of each."""
    down, across = (max(int(length / (1.5 * side)), 1) for length in images.shape[-2:])
    return images[..., down // 2 :: down, across // 2 :: across]


def scorer_probabilities(scorer: nn.Module, side: int, batch: ImageBatch) -> Tensor:
    """Run `scorer` on a thumbnail of each image, or of its middle frame: (N, grid²)."""
    frames = thinned(batch.samples[:, batch.samples.shape[1] // 2], side).detach()
    with no_autocast(frames.device), torch.no_grad():
        small = thumbnail(batch.scaling(batch.samples).clamped(frames[:, None])[:, 0], side)
        rgb = small if small.shape[1] == 3 else to_grey(small).expand(-1, 3, -1, -1)
        return scorer(rgb).softmax(1)
