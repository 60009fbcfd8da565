"""Maximum mean discrepancy under the kernel k(x, y) = exp(−‖x − y‖² / bandwidth), and SLNP's loss.

The estimators are unbiased, so that a threshold means the same at every batch size. An unbiased
MMD² can be slightly negative; "MMD" is its square root, and zero in that case.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


def squared_distances(x: Tensor) -> Tensor:
    """Compute all ‖xᵢ − xⱼ‖², in at least float32: (N, ...) → (N, N)."""
    dtype = torch.promote_types(x.dtype, torch.float32)
    gram = x.new_zeros(len(x), len(x), dtype=dtype)
    for columns in x.flatten(1).split(8192, dim=1):
        centred = columns.to(dtype) - columns.detach().mean(0, dtype=dtype)
        gram = gram + centred @ centred.T
    norms = gram.diagonal()
    return (norms[:, None] + norms - 2 * gram).clamp(min=0)


def mmd_squared(x: Tensor, y: Tensor, bandwidth: float) -> Tensor:
    """Estimate the squared maximum mean discrepancy between independent sets (N, ...), (M, ...)."""
    kernel = torch.exp(-squared_distances(torch.cat([x, y])) / bandwidth)
    n = len(x)
    within = _off_diagonal_mean(kernel[:n, :n]) + _off_diagonal_mean(kernel[n:, n:])
    return within - 2 * kernel[:n, n:].mean()


def paired_mmd_squared(x: Tensor, views: Tensor, bandwidth: float) -> Tensor:
    """Estimate the squared maximum mean discrepancy between a batch and its augmented copies.

    `x` is (N, ...), and `views` concatenates V augmented copies of it, (V·N, ...). The kernel is
    exp(−‖x − y‖² / `bandwidth`). Pairs that stem from one sample are not independent, so they are
    left out of all three of the estimate's terms.
    """
    n = len(x)
    kernel = torch.exp(-squared_distances(torch.cat([x, views])) / bandwidth)
    blocks = kernel.view(-1, n, len(kernel) // n, n)
    terms = blocks[0, :, 0] + blocks[1:, :, 1:].mean((0, 2)) - 2 * blocks[0, :, 1:].mean(1)
    return _off_diagonal_mean(terms)


@dataclass(frozen=True)
class ClassGeometry:
    """How far apart a data set's classes lie, and how widely each spreads, which bounds the MMD."""

    #: The median squared distance between two samples.
    bandwidth: float
    #: ξ_inter, the MMD between the two nearest classes.
    inter: float
    #: ξ_intra, the mean over classes of E k(x, x) − E k(x, x′).
    intra: float

    @property
    def epsilon_max(self) -> float:
        return self.inter / (2 * self.intra)


def class_geometry(x: Tensor, labels: Tensor) -> ClassGeometry:
    """Measure the distances within and between classes, for samples (N, ...) and labels (N,)."""
    distances = squared_distances(x).double()
    bandwidth = distances[torch.ones_like(distances, dtype=torch.bool).triu(1)].median().item()
    members = (labels.unique()[:, None] == labels).double()
    counts = members.sum(1)
    if len(counts) < 2 or counts.min() < 2:
        raise ValueError("Class distances need two classes, and two samples of every class.")
    if bandwidth == 0:
        raise ValueError("Most of the samples are identical: remove the blank or repeated ones.")
    sums = members @ torch.exp(-distances / bandwidth) @ members.T
    within = (sums.diagonal() - counts) / (counts * (counts - 1))
    between = within[:, None] + within - 2 * sums / (counts[:, None] * counts)
    inter = between.fill_diagonal_(torch.inf).min().clamp(min=0).sqrt().item()
    intra = (1 - within).mean().item()
    if intra < 1e-4:
        raise ValueError("Every class repeats a single sample: add different samples to each.")
    return ClassGeometry(bandwidth, inter, intra)


def linear_levels(epsilon_max: float, count: int) -> list[float]:
    """Return the target MMDs of K = `count` levels by equation 4, ε_k = ε_max·(K − k + 1)/K."""
    return [epsilon_max * (count - index) / count for index in range(count)]


def level_loss(epsilon: Tensor, squared_mmd: Tensor, threshold: float, settings: Any) -> Tensor:
    """Compute equation 3, −λ₁·E‖ε‖² + λ₂·|MMD − ε_k|, for the latent noise ε, (B, ...).

    ε_k is `threshold`. Among the `settings`, λ₁ is `noise_weight` and λ₂ `mmd_weight`. Unlike the
    paper, `relative_mmd` divides the MMD's error by ε_k, and `mean_noise` ‖ε‖² by its length.
    """
    ratio = squared_mmd / threshold**2
    # Approximate MMD/ε_k by a signed square root that is smooth where MMD² crosses zero.
    ratio = ratio / (ratio.square() + 0.01) ** 0.25
    error = (ratio - 1).abs() * (1 if settings.relative_mmd else threshold)
    energy = epsilon.square().mean() * (1 if settings.mean_noise else epsilon.shape[1:].numel())
    return settings.mmd_weight * error - settings.noise_weight * energy


def _off_diagonal_mean(square: Tensor) -> Tensor:
    return (square.sum() - square.trace()) / (len(square) * (len(square) - 1))
