"""Statistics that the slices of a volume share, so that its style does not flicker."""

from torch import Tensor


def pooled(statistic: Tensor, slices: int) -> Tensor:
    """Average a per-slice `statistic` over each volume, and give every slice its volume's mean.

    Input and result are (volumes·slices, ...), in which `slices` consecutive rows are one volume.
    """
    if slices == 1:
        return statistic
    return statistic.unflatten(0, (-1, slices)).mean(1).repeat_interleave(slices, dim=0)


def spatial_mean(x: Tensor, slices: int = 1) -> Tensor:
    """Average each channel over its pixels: (B, ..., H, W) → (B, ..., 1, 1).

    Every `slices` consecutive images are one volume, and they all get that volume's mean.
    """
    return pooled(x.mean((-2, -1), keepdim=True), slices)
