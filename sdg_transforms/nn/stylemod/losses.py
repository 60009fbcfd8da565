"""GEADA's losses. Embeddings are unit vectors: anchors (N, d), and M views of each, (N, M, d)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def advcon_loss(
    anchors: Tensor,
    views: Tensor,
    gamma: float,
    weight: float,
    temperature: float,
    pooled: bool = False,
) -> Tensor:
    """The adversarial contrastive loss (equation 1), summed over the batch as printed.

    (1/M) Σᵢⱼ (vᵢᵀvᵢⱼ − γ)² + λ Σᵢ log Σⱼ<ₖ exp(uᵢⱼᵀuᵢₖ / τ), where uᵢⱼ is the unit part of vᵢⱼ
    orthogonal to vᵢ. One view has no pairs, and so no second term.

    `pooled` makes the first term N·|mean vᵢᵀvᵢⱼ − γ|, which lets single views be easy or hard.
    """
    errors = torch.einsum("nd,nmd->nm", anchors, views) - gamma
    alignment = errors.mean(1).sum().abs() if pooled else errors.square().mean(1).sum()
    if views.shape[1] < 2:
        return alignment
    return alignment + weight * (view_similarities(anchors, views) / temperature).logsumexp(1).sum()


def view_similarities(anchors: Tensor, views: Tensor) -> Tensor:
    """uᵢⱼᵀuᵢₖ for every pair of views j < k: (N, M(M−1)/2)."""
    along = torch.einsum("nd,nmd->nm", anchors, views)[..., None] * anchors[:, None]
    return _pair_products(F.normalize(views - along, dim=-1, eps=1e-6))


def supcent_loss(
    views: Tensor, labels: Tensor, centroids: Tensor, weight: float, temperature: float
) -> Tensor:
    """The supervised centroid loss (equation 2), for unit centroids (K, d).

    Σᵢ (1/Kᵢ) · mean over views of the cross-entropy of vᵢⱼᵀW / τ, plus λ log Σₖ<ₗ exp(wₖᵀwₗ / τ).
    Kᵢ counts the batch's samples of i's class.
    """
    logits = torch.einsum("nmd,kd->nkm", views, centroids) / temperature
    targets = labels[:, None].expand(-1, views.shape[1])
    errors = F.cross_entropy(logits, targets, reduction="none").mean(1)
    class_sizes = (labels[:, None] == labels).sum(1)
    spread = (_pair_products(centroids) / temperature).logsumexp(0)
    return (errors / class_sizes).sum() + weight * spread


def supcon_loss(views: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The supervised contrastive loss of Khosla et al. (2020), averaged over all N·M views."""
    flat = views.flatten(0, 1)
    labels = labels.repeat_interleave(views.shape[1])
    itself = torch.eye(len(flat), dtype=torch.bool, device=flat.device)
    log_odds = (flat @ flat.T / temperature).masked_fill(itself, -torch.inf).log_softmax(1)
    positive = (labels[:, None] == labels) & ~itself
    return -(log_odds.masked_fill(~positive, 0).sum(1) / positive.sum(1).clamp(min=1)).mean()


def edge_agreement(images: Tensor, views: Tensor) -> Tensor:
    """The cosine between the edge maps of images (N, C, H, W) and their views: (N, M).

    It ignores colour and polarity, and falls when a view is blurred, shifted or drowned in texture.
    """

    def edges(x: Tensor) -> Tensor:
        down, across = x.diff(dim=-2)[..., 1:], x.diff(dim=-1)[..., 1:, :]
        return ((down.square() + across.square()).sum(-3) + 1e-6).sqrt().flatten(-2)

    return torch.cosine_similarity(edges(images)[:, None], edges(views), dim=-1)


class CentroidHead(nn.Module):
    """A linear head whose rows are unit class centroids: (..., d) → cosines (..., K)."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(classes, width) * width**-0.5)

    @property
    def centroids(self) -> Tensor:
        return F.normalize(self.weight, dim=1)

    def forward(self, embeddings: Tensor) -> Tensor:
        return embeddings @ self.centroids.T


def _pair_products(vectors: Tensor) -> Tensor:
    count = vectors.shape[-2]
    rows, columns = torch.triu_indices(count, count, 1, device=vectors.device)
    return (vectors @ vectors.mT)[..., rows, columns]
