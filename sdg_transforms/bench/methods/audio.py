"""Audio baselines, among them chains of audiomentations' transforms."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms._core.baselines import gain_and_noise
from sdg_transforms._core.checks import Fraction, NonNegative
from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.randomness import seeded
from sdg_transforms._core.waveforms import clip_rms, normalise_rms
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample
from sdg_transforms.bench.results import digest
from sdg_transforms.data.folders import list_audio
from sdg_transforms.data.items import read_response

_ROOMS = 48
#: The range of each equaliser band's centre frequency, as fractions of the sample rate.
_BANDS = (0.01, 0.05), (0.05, 0.17), (0.17, 0.42)

Often = Annotated[float, Field(ge=0, le=1.6)]
Shift = Annotated[float, Field(ge=0, le=24)]


@method("audio")
def gain_noise(context: Context, decibels: NonNegative = 20.0) -> Component:
    """Apply a gain within ±`decibels`, and add white noise 10 to 50 dB below the clip's RMS."""
    return Component(partial(gain_and_noise, decibels=decibels))


@method("audio")
def microphones(context: Context, folder: Path | None = None) -> Component:
    files = list_audio(folder.expanduser()) if folder else []
    if not files:
        raise ValueError("microphones needs impulse responses: use microphones:folder=FOLDER.")
    assert context.settings.sample_rate
    read = [read_response(file, context.settings.sample_rate) for file in files]
    responses = nn.utils.rnn.pad_sequence(read, batch_first=True)[:, None]

    def augment(batch: Tensor) -> Tensor:
        from torchaudio.functional import fftconvolve  # Image users never load torchaudio.

        chosen = responses[torch.randint(len(responses), (len(batch),))].to(batch)
        filtered = fftconvolve(batch, chosen)[..., : batch.shape[-1]]
        return normalise_rms(filtered)[0] * clip_rms(batch)

    return Component(augment, content=digest([round(1e3 * x.norm().item()) for x in read]))


@method("audio")
def audiomentations(context: Context, often: Often = 1.0, least_snr: float = 0.0) -> Component:
    """Apply `typical_chain`: `often` scales its probabilities, and `least_snr` is in decibels."""
    return _per_clip(context, lambda rate: typical_chain(rate, often, least_snr))


@method("audio")
def audiomentations_voice(
    context: Context, often: Often = 0.6, voice: Fraction = 0.8, down: Shift = 4, up: Shift = 4
) -> Component:
    """Apply `voice_chain`: `voice` is a probability, and `down` and `up` are in semitones."""
    return _per_clip(context, partial(voice_chain, often=often, voice=voice, down=down, up=up))


def _per_clip(context: Context, build: Callable[[int], Any]) -> Component:
    rate = context.settings.sample_rate
    assert rate
    import_extra("audiomentations", "audio")
    chain = cache(lambda: build(rate))

    def augment(clip: Tensor) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(chain()(clip[0].numpy(), rate)))[None]

    return Component(per_sample(augment), per_sample=True)


def voice_chain(rate: int, often: float, voice: float, down: float, up: float) -> Any:
    steps = import_extra("audiomentations", "audio")
    pitch, stretch = steps.PitchShift(-down, up, p=voice), steps.TimeStretch(0.8, 1.25, p=voice)
    shift = steps.Shift(-0.2, 0.2, p=voice)
    return steps.Compose([pitch, stretch, shift, typical_chain(rate, often)])


def typical_chain(rate: int, often: float = 1.0, least_snr: float = 0.0) -> Any:
    steps = import_extra("audiomentations", "audio")
    # SevenBandParametricEQ is unstable at 8 kHz, where its top bands lie above Nyquist.
    peak = partial(steps.PeakingFilter, p=0.4 * often)
    chain = [
        steps.OneOf(_rooms(rate), 0.5 * often),
        *(peak(low * rate, high * rate, -12, 12, 0.5, 2) for low, high in _BANDS),
        steps.HighPassFilter(80, 600, max_rolloff=48, p=0.3 * often),
        steps.LowPassFilter(0.25 * rate, 0.48 * rate, max_rolloff=48, p=0.3 * often),
        steps.AddColorNoise(least_snr, 30, max_f_decay=2, p=0.6 * often),
        steps.ClippingDistortion(0, 10, p=0.2 * often),
        steps.Gain(-12, 12, p=0.5 * often),
    ]
    return steps.Compose(chain)


@cache
def _rooms(rate: int) -> list[Any]:
    """Simulate some random rooms once, since a new room for every clip would take 0.2 s."""
    import_extra("pyroomacoustics", "audio").random.seed(0)  # Its ray tracer has its own generator.
    simulator = import_extra("audiomentations", "audio").RoomSimulator
    options = {"max_mic_distance": 1.5, "leave_length_unchanged": True, "p": 1}
    rooms = [simulator(**options) for _ in range(_ROOMS)]
    with seeded("rooms"):
        for room in rooms:
            room.randomize_parameters(np.ones(8, np.float32), rate)
            room.freeze_parameters()
    return rooms
