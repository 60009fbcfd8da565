"""A typical speech augmentation baseline, built from audiomentations' transforms."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.records import Fraction
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample

_ROOMS = 48
#: The range of each equaliser band's centre frequency, as fractions of the sample rate.
_BANDS = (0.01, 0.05), (0.05, 0.17), (0.17, 0.42)

Often = Annotated[float, Field(ge=0, le=1.6)]
Semitones = Annotated[float, Field(ge=0, le=24)]


@method("audiomentations", "audio")
def audiomentations(context: Context, often: Often = 1.0, least_snr: float = 0.0) -> Component:
    """Apply audiomentations' rooms, equaliser, filters, noise, clipping and gain to each clip.

    `often` scales each step's probability. The signal-to-noise ratio is `least_snr` to 30 dB.
    """
    return _per_clip(context, lambda rate: typical_chain(rate, often, least_snr))


@method("audiomentations-voice", "audio")
def audiomentations_voice(
    context: Context,
    often: Often = 0.6,
    voice: Fraction = 0.5,
    down: Semitones = 4,
    up: Semitones = 4,
) -> Component:
    """Apply audiomentations' pitch shift, time stretch and shift, and then its chain above.

    Each of the three has the probability `voice`. The pitch moves by at most `down` semitones down
    or `up` semitones up. `often` scales the probabilities of the chain's other steps.
    """
    return _per_clip(context, lambda rate: voice_chain(rate, often, voice, down, up))


def _per_clip(context: Context, build: Callable[[int], Any]) -> Component:
    rate = context.settings.sample_rate
    assert rate
    import_extra("audiomentations", "audio")
    chain = cache(lambda: build(rate))

    def augment(clip: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(chain()(clip[0].numpy(), rate)))[None]

    return Component(per_sample(augment), per_sample=True)


def voice_chain(rate: int, often: float, voice: float, down: float, up: float) -> Any:
    """Compose a pitch shift, a time stretch and a shift in time with `typical_chain`."""
    steps = import_extra("audiomentations", "audio")
    return steps.Compose(
        [
            steps.PitchShift(-down, up, p=voice),
            steps.TimeStretch(0.8, 1.25, p=voice),
            steps.Shift(-0.2, 0.2, p=voice),
            typical_chain(rate, often),
        ]
    )


def typical_chain(rate: int, often: float = 1.0, least_snr: float = 0.0) -> Any:
    """Compose room simulation, an equaliser, filters, noise, clipping and gain.

    `often` scales each step's probability. The signal-to-noise ratio is `least_snr` to 30 dB.
    """
    steps = import_extra("audiomentations", "audio")
    return steps.Compose(
        [
            steps.OneOf(_rooms(rate), 0.5 * often),
            # SevenBandParametricEQ is unstable at 8 kHz, where its top bands lie above Nyquist.
            *(
                steps.PeakingFilter(low * rate, high * rate, -12, 12, 0.5, 2, p=0.4 * often)
                for low, high in _BANDS
            ),
            steps.HighPassFilter(80, 600, max_rolloff=48, p=0.3 * often),
            steps.LowPassFilter(0.25 * rate, 0.48 * rate, max_rolloff=48, p=0.3 * often),
            steps.AddColorNoise(least_snr, 30, max_f_decay=2, p=0.6 * often),
            steps.ClippingDistortion(0, 10, p=0.2 * often),
            steps.Gain(-12, 12, p=0.5 * often),
        ]
    )


@cache
def _rooms(rate: int) -> list[Any]:
    """Build and cache `RoomSimulator`s that each keep one random room, at the sample `rate`.

    Simulating a new room for every clip would take 0.2 s each time.
    """
    import_extra("pyroomacoustics", "audio")
    simulator = import_extra("audiomentations", "audio").RoomSimulator
    rooms = [
        simulator(max_mic_distance=1.5, leave_length_unchanged=True, p=1) for _ in range(_ROOMS)
    ]
    with seeded("rooms"):
        for room in rooms:
            room.randomize_parameters(np.ones(8, np.float32), rate)
            room.freeze_parameters()
    return rooms
