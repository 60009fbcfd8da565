"""The level of a clip."""

import torch
from torch import Tensor


def normalise_rms(clips: Tensor) -> tuple[Tensor, Tensor]:
    """Clips (B, C, T) at unit RMS, and that RMS (B, 1, 1). Silence stays silent."""
    tiny = torch.finfo(clips.dtype).tiny
    # Dividing by the peak first keeps the squares of very quiet and very loud clips in range.
    peak = clips.detach().abs().amax((1, 2), keepdim=True).clamp(min=tiny)
    rms = peak * (clips.detach() / peak).square().mean((1, 2), keepdim=True).sqrt()
    return clips / rms.clamp(min=tiny), rms
