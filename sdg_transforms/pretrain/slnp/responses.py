"""Fit a flow to the spectra of real microphones' impulse responses, by maximum likelihood."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.data.files.audio import read_response
from sdg_transforms.data.folders import list_audio
from sdg_transforms.pretrain.optimisation import optimizer_step
from sdg_transforms.slnp.speech.response_flow import BANDS, ResponseFlow, band_of

_RATE, _FFT = 48_000, 2**14
_LEAST_RESPONSES = 4
#: Spectra are normalised by their mean over this band in Hz, and floored 35 dB below that.
_VOICE, _FLOOR = (300.0, 3000.0), -4.0
#: Augments the spectra: the largest shift in bands, and the std of the log scale and of noise.
_SHIFT, _SCALE, _JITTER = 3.0, 0.3, 0.08
_STEPS, _BATCH = 300, 256


def read_responses(folder: Path) -> Tensor:
    """Read a folder of N impulse responses as log amplitude spectra (N, BANDS)."""
    files = list_audio(folder)
    if len(files) < _LEAST_RESPONSES:
        raise ValueError(
            f"{folder} has {len(files)} impulse response(s), and a fit needs {_LEAST_RESPONSES}."
        )
    spectra = [torch.fft.rfft(read_response(x, _RATE), _FFT) for x in files]
    power = torch.stack([x.abs().square() for x in spectra])
    hertz = torch.fft.rfftfreq(_FFT, 1 / _RATE)
    weights = (1 - (band_of(hertz) - torch.arange(BANDS)[:, None]).abs()).relu()
    curves = (power @ weights.T / weights.sum(1) + 1e-20).log() / 2
    low, high = band_of(torch.tensor(_VOICE)).long().tolist()
    return (curves - curves[:, low:high].mean(1, keepdim=True)).clamp(min=_FLOOR)


def fit_response_flow(flow: ResponseFlow, responses: Tensor) -> None:
    many = _varied(responses, 16 * _BATCH)
    flow.mean.copy_(many.mean(0))
    flow.factor.copy_(torch.linalg.cholesky(many.T.cov()))
    optimiser = torch.optim.AdamW(flow.parameters(), 0.005, weight_decay=0.1)
    for _ in range(_STEPS):
        loss = -flow(_varied(responses, _BATCH))[1].mean() / BANDS
        optimizer_step(loss, optimiser, 1.0, "the flow of responses")


def _varied(responses: Tensor, count: int) -> Tensor:
    chosen = responses[torch.randint(len(responses), (count,))]
    across = torch.linspace(-1, 1, BANDS) + (2 * torch.rand(count, 1) - 1) * 2 * _SHIFT / BANDS
    grid = torch.stack([across, torch.zeros_like(across)], dim=2)[:, None]
    moved = F.grid_sample(chosen[:, None, None], grid, padding_mode="border", align_corners=True)
    scaled = moved[:, 0, 0] * (_SCALE * torch.randn(count, 1)).exp()
    return scaled + _JITTER * torch.randn(count, BANDS)
