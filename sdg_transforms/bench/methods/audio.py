"""Audio baselines."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from sdg_transforms._core.baselines import gain_and_noise
from sdg_transforms._core.records import Fraction, NonNegative, Positive
from sdg_transforms._core.waveforms import clip_rms, normalise_rms
from sdg_transforms.bench.methods.layers import MixStatistics
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.results import digest
from sdg_transforms.data.files.audio import read_response
from sdg_transforms.data.folders import list_audio
from sdg_transforms.slnp.norms import RFN


@method("gain-noise", "audio")
def gain_noise(context: Context, decibels: NonNegative = 20.0) -> Component:
    """Apply a gain within ±`decibels`, and add white noise 10 to 50 dB below the clip's RMS."""
    return Component(partial(gain_and_noise, decibels=decibels))


class _Masks(nn.Module):
    """Applies torchaudio's SpecAugment to (B, F, T) in training, with separate masks per clip."""

    def __init__(self, fraction: float) -> None:
        super().__init__()
        self.fraction = fraction

    def forward(self, x: Tensor) -> Tensor:
        from torchaudio.transforms import SpecAugment  # Image users never load torchaudio.

        bins, frames = (round(self.fraction * side) for side in x.shape[1:])
        return SpecAugment(2, frames, 2, bins)(x[:, None])[:, 0] if self.training else x


@method("specaugment", "audio")
def specaugment(context: Context, share: Fraction = 0.15) -> Component:
    """Mask two spans of time and two of frequency, each up to the fraction `share` of its axis."""
    return Component(insertions=[("spectrogram", lambda _: _Masks(share))])


@method("freq-mixstyle", "audio")
def freq_mixstyle(context: Context, alpha: Positive = 0.4, p: Fraction = 0.8) -> Component:
    return Component(insertions=[("spectrogram", lambda _: MixStatistics((2,), alpha, p))])


@method("rfn", "audio")
def rfn(context: Context, relaxation: Fraction = 0.5) -> Component:
    def layer(_: int) -> RFN:
        return RFN(relaxation)

    return Component(insertions=[("spectrogram", layer), ("stages", layer)])


@method("microphones", "audio")
def microphones(context: Context, folder: Path | None = None) -> Component:
    """Simulate other microphones, by convolving each clip with a random impulse response."""
    files = list_audio(folder.expanduser()) if folder else []
    if not files:
        raise ValueError("microphones needs impulse responses: use microphones:folder=FOLDER.")
    assert context.settings.sample_rate
    read = [read_response(file, context.settings.sample_rate) for file in files]
    responses = nn.utils.rnn.pad_sequence(read, batch_first=True)[:, None]

    def augment(batch: Tensor) -> Tensor:
        from torchaudio.functional import fftconvolve

        chosen = responses[torch.randint(len(responses), (len(batch),))].to(batch)
        return normalise_rms(fftconvolve(batch, chosen)[..., : batch.shape[-1]])[0] * clip_rms(
            batch
        )

    return Component(augment, content=digest([round(1e3 * x.norm().item()) for x in read]))
