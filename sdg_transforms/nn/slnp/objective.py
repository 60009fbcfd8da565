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
    """Compute equation 3, −λ₁·E‖ε‖² + λ₂·|MMD − ε_k|: reward noise, and hold the MMD at ε_k.

    ε is the latent noise (B, ...), ε_k is `threshold`, and λ₁ and λ₂ are the two weights.
    `relative` divides the MMD's error by ε_k, and `mean` divides ‖ε‖² by its number of elements.
    The paper does neither.
    """
    ratio = squared_mmd / threshold**2
    # Approximate MMD/ε_k by a signed square root that is smooth where MMD² crosses zero.
    ratio = ratio / (ratio.square() + 0.01) ** 0.25
    error = (ratio - 1).abs() * (1 if relative else threshold)
    energy = epsilon.square().mean() * (1 if mean else epsilon.shape[1:].numel())
    return mmd_weight * error - noise_weight * energy
