"""Statistics that the slices of a volume share, so that its style does not flicker."""

from torch import Tensor


def pooled(statistic: Tensor, slices: int) -> Tensor:
    """(B·slices, ...) → the same shape, with each volume's mean in all of its rows."""
    if slices == 1:
        return statistic
    return statistic.unflatten(0, (-1, slices)).mean(1).repeat_interleave(slices, dim=0)


def spatial_mean(x: Tensor, slices: int = 1) -> Tensor:
    """Over the last two axes, which stay, and over each volume's slices."""
    return pooled(x.mean((-2, -1), keepdim=True), slices)
