"""GEADA's losses. Each scales its features to unit length, so raw features give the same value."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def advcon_loss(
    anchors: Tensor,
    views: Tensor,
    gamma: float = 0.7,
    weight: float = 0.2,
    temperature: float = 0.2,
    pooled: bool = False,
) -> Tensor:
    """Compute the generator's adversarial contrastive loss (GEADA's equation 1), as a batch sum.

    It holds the features of each view (a styled copy of an image) at a set cosine from the image's
    own, and spreads an image's views apart:

    (1/M) Σᵢⱼ (vᵢᵀvᵢⱼ − γ)² + λ Σᵢ log Σⱼ<ₖ exp(uᵢⱼᵀuᵢₖ / τ), where vᵢ is an anchor, vᵢⱼ its view j,
    and uᵢⱼ the unit part of vᵢⱼ orthogonal to vᵢ. One view has no pairs, and so no second term. The
    defaults of λ and τ are the paper's for PACS; it gives no value for γ.

    Args:
        anchors: Features of N images, (N, d). They are scaled to unit length.
        views: Features of M styled views of each image, (N, M, d), scaled likewise.
        gamma: γ, the cosine that a view should have with its image.
        weight: λ, the weight of the term that spreads an image's views apart.
        temperature: τ.
        pooled: Make the first term N·|mean vᵢᵀvᵢⱼ − γ|, which lets single views be easy or hard.
    """
    views = _unit_features("views", views, "N, M, d")
    anchors = _unit_features("anchors", anchors, "N, d")
    if anchors.shape != views.shape[::2]:
        shapes = f"{tuple(anchors.shape)} and {tuple(views.shape)}. Stack the views along dim=1."
        raise ValueError(f"anchors (N, d) and views (N, M, d) must agree in N and d, not {shapes}")
    if not -1 <= gamma <= 1:
        raise ValueError(f"gamma is a cosine, from -1 to 1, not {gamma}.")
    _check_temperature(temperature)
    errors = torch.einsum("nd,nmd->nm", anchors, views) - gamma
    alignment = errors.mean(1).sum().abs() if pooled else errors.square().mean(1).sum()
    if views.shape[1] < 2:
        return alignment
    return alignment + weight * (view_similarities(anchors, views) / temperature).logsumexp(1).sum()


def view_similarities(anchors: Tensor, views: Tensor) -> Tensor:
    """Compute the uᵢⱼᵀuᵢₖ of `advcon_loss` from unit features (N, d), (N, M, d): (N, M(M−1)/2)."""
    along = torch.einsum("nd,nmd->nm", anchors, views)[..., None] * anchors[:, None]
    return _pair_products(F.normalize(views - along, dim=-1, eps=1e-6))


def supcent_loss(
    views: Tensor, labels: Tensor, centroids: Tensor, weight: float = 1.0, temperature: float = 0.3
) -> Tensor:
    """Compute the classifier's supervised centroid loss (GEADA's equation 2).

    It pulls the features of each view (an augmented copy of an image) towards its class's centroid,
    and spreads the centroids apart:

    Σᵢ (1/Kᵢ) · mean over views of the cross-entropy of vᵢⱼᵀW / τ, plus λ log Σₖ<ₗ exp(wₖᵀwₗ / τ).
    Here vᵢⱼ is view j of image i, W holds the centroids wₖ, and Kᵢ counts the batch's samples of
    i's class. The defaults are the paper's for PACS.

    Args:
        views: Features of M views of each of N images, (N, M, d). They are scaled to unit length.
        labels: Each image's class number, (N,).
        centroids: One row for each class, (K, d), scaled likewise: `CentroidHead.centroids`.
        weight: λ, the weight of the term that spreads the centroids apart.
        temperature: τ.
    """
    views = _unit_features("views", views, "N, M, d")
    centroids = _unit_features("centroids", centroids, "K, d")
    labels = _class_numbers(labels, views)
    _check_temperature(temperature)
    if len(centroids) < 2 or centroids.shape[1] != views.shape[2]:
        wanted = f"(K, {views.shape[2]}), with a row for each of two or more classes"
        raise ValueError(f"centroids must have the shape {wanted}, not {tuple(centroids.shape)}.")
    # On a GPU this check would stall every step, and cross_entropy has its own there.
    if labels.is_cpu and ((labels < 0) | (labels >= len(centroids))).any():
        raise ValueError(f"labels must be class numbers from 0 to {len(centroids) - 1}.")
    logits = torch.einsum("nmd,kd->nkm", views, centroids) / temperature
    targets = labels[:, None].expand(-1, views.shape[1])
    errors = F.cross_entropy(logits, targets, reduction="none").mean(1)
    class_sizes = (labels[:, None] == labels).sum(1)
    spread = (_pair_products(centroids) / temperature).logsumexp(0)
    return (errors / class_sizes).sum() + weight * spread


def supcon_loss(views: Tensor, labels: Tensor, temperature: float = 0.3) -> Tensor:
    """Compute the supervised contrastive loss of Khosla et al. (2020), averaged over all views.

    The arguments and their defaults are those of `supcent_loss`, which the paper compares it with.
    """
    flat = _unit_features("views", views, "N, M, d").flatten(0, 1)
    labels = _class_numbers(labels, views).repeat_interleave(views.shape[1])
    _check_temperature(temperature)
    itself = torch.eye(len(flat), dtype=torch.bool, device=flat.device)
    log_odds = (flat @ flat.T / temperature).masked_fill(itself, -torch.inf).log_softmax(1)
    positive = (labels[:, None] == labels) & ~itself
    return -(log_odds.masked_fill(~positive, 0).sum(1) / positive.sum(1).clamp(min=1)).mean()


def edge_agreement(images: Tensor, views: Tensor) -> Tensor:
    """Compute the cosine (N, M) between the edges of images (N, C, H, W) and of M views of each.

    It ignores colour and inversion, and falls if a view is blurred, shifted or drowned in texture.
    """

    def edges(x: Tensor) -> Tensor:
        down, across = x.diff(dim=-2)[..., 1:], x.diff(dim=-1)[..., 1:, :]
        return ((down.square() + across.square()).sum(-3) + 1e-6).sqrt().flatten(-2)

    return torch.cosine_similarity(edges(images)[:, None], edges(views), dim=-1)


class CentroidHead(nn.Module):
    """Score features by their cosine with each class's learned centroid: (..., d) → (..., K)."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(classes, width) * width**-0.5)

    @property
    def centroids(self) -> Tensor:
        return F.normalize(self.weight, dim=1)

    def forward(self, embeddings: Tensor) -> Tensor:
        return F.normalize(embeddings, dim=-1) @ self.centroids.T


def _pair_products(vectors: Tensor) -> Tensor:
    count = vectors.shape[-2]
    rows, columns = torch.triu_indices(count, count, 1, device=vectors.device)
    return (vectors @ vectors.mT)[..., rows, columns]


def _unit_features(name: str, features: Tensor, axes: str) -> Tensor:
    if not isinstance(features, Tensor) or not features.is_floating_point():
        found = getattr(features, "dtype", type(features).__name__)
        raise TypeError(f"{name} must be a float tensor of shape ({axes}), not {found}.")
    if features.ndim != len(axes.split(",")) or not features.numel():
        hint = " Use .unflatten(0, (N, M)), or [:, None] for one view." if "M" in axes else ""
        raise ValueError(f"{name} must have the shape ({axes}), not {tuple(features.shape)}.{hint}")
    # Under autocast, half-precision features may be multiplied with float32 ones.
    return F.normalize(features.to(torch.promote_types(features.dtype, torch.float32)), dim=-1)


def _class_numbers(labels: Tensor, views: Tensor) -> Tensor:
    if not isinstance(labels, Tensor) or labels.is_floating_point():
        found = getattr(labels, "dtype", type(labels).__name__)
        raise TypeError(f"labels must be a tensor of integer class numbers, not {found}.")
    if labels.shape != views.shape[:1]:
        shapes = f"{tuple(labels.shape)} for {tuple(views.shape)}. Give one label for each image."
        raise ValueError(f"labels must have the shape (N,) for views (N, M, d), not {shapes}")
    return labels.long()


def _check_temperature(temperature: float) -> None:
    if not isinstance(temperature, Tensor) and not temperature > 0:  # A tensor may be learned.
        raise ValueError(f"temperature must be above 0, not {temperature}.")
