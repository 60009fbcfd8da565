"""Read impulse responses, and convolve audio with them."""

from pathlib import Path

from torch import Tensor

from sdg_transforms.samples.kinds.waveform import read_audio


def read_response(path: Path, target_rate: int) -> Tensor:
    """Read an impulse response (T,): the first 0.25 s of channel 0, resampled to `target_rate`."""
    import torchaudio  # Image users never load it.

    try:
        waveform, rate = read_audio(path)
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    return torchaudio.functional.resample(waveform[0, : rate // 4], rate, target_rate)


def convolve(waveform: Tensor, response: Tensor) -> Tensor:
    """Convolve a waveform (..., T) with an impulse response, keeping its length and RMS."""
    from torchaudio.functional import fftconvolve

    kernel = response.to(waveform)[(None,) * (waveform.ndim - response.ndim)]
    heard = fftconvolve(waveform, kernel)[..., : waveform.shape[-1]]
    energy = heard.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    return heard * waveform.norm(dim=-1, keepdim=True) / energy
