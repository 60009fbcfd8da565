"""Statistics that the slices of a volume share, so that its style does not flicker."""

from torch import Tensor


def pooled(statistic: Tensor, slices: int) -> Tensor:
    """Replace each row of (B·slices, ...) by the mean over its volume's slices."""
    if slices == 1:
        return statistic
    return statistic.unflatten(0, (-1, slices)).mean(1).repeat_interleave(slices, dim=0)


def spatial_mean(x: Tensor, slices: int = 1) -> Tensor:
    """Average over the last two axes, keeping them, and over each volume's slices."""
    return pooled(x.mean((-2, -1), keepdim=True), slices)
