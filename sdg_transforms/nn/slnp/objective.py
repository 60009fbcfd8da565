"""The training loss of an SLNP level."""

from torch import Tensor


def level_loss(
    epsilon: Tensor,
    squared_mmd: Tensor,
    threshold: float,
    noise_weight: float,
    mmd_weight: float,
    relative: bool = True,
    mean: bool = True,
) -> Tensor:
    """Compute the loss that rewards latent noise, but holds augmented data at a set distance.

    This is the SLNP paper's equation 3, −λ₁·E‖ε‖² + λ₂·|MMD − ε_k|. ε is the latent noise (B, ...),
    MMD is the maximum mean discrepancy between the inputs and their augmented copies, and its
    target ε_k is `threshold`. λ₁ is `noise_weight`, and λ₂ is `mmd_weight`.

    `relative` divides the MMD's error by ε_k, and `mean` divides ‖ε‖² by its number of elements.
    The paper does neither.
    """
    ratio = squared_mmd / threshold**2
    # Approximate MMD/ε_k by a signed square root that is smooth where MMD² crosses zero.
    ratio = ratio / (ratio.square() + 0.01) ** 0.25
    error = (ratio - 1).abs() * (1 if relative else threshold)
    energy = epsilon.square().mean() * (1 if mean else epsilon.shape[1:].numel())
    return mmd_weight * error - noise_weight * energy
