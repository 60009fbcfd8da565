"""What a level is trained to minimise."""

from torch import Tensor


def level_loss(
    epsilon: Tensor, squared_mmd: Tensor, threshold: float, noise_weight: float, mmd_weight: float
) -> Tensor:
    """Equation 3, −λ₁·E‖ε‖² + λ₂·|MMD − ε_k|: ε of any shape and a scalar MMD² → a scalar.

    ‖ε‖² is a mean over the elements, and the MMD's error is relative to the threshold ε_k.
    """
    ratio = squared_mmd / threshold**2
    # MMD/ε_k, as a root that is smooth where the unbiased MMD² crosses zero.
    ratio = ratio / (ratio.square() + 0.01) ** 0.25
    return mmd_weight * (ratio - 1).abs() - noise_weight * epsilon.square().mean()
