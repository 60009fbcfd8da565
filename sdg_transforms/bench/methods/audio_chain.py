"""What a speech engineer runs today: a chain of audiomentations' own transforms."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample

_ROOMS = 48

Often = Annotated[float, Field(ge=0, le=1.6)]


@method("audiomentations", "audio")
def audiomentations(context: Context, often: Often = 1.0, least_snr: float = 0.0) -> Component:
    """`often` scales each step's chance, and the noise is from `least_snr` to 30 dB down."""
    rate = context.settings.sample_rate
    assert rate
    import_extra("audiomentations", "audio")
    chain = cache(lambda: typical_chain(rate, often, least_snr))

    def augment(clip: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(chain()(clip[0].numpy(), rate)))[None]

    return Component(per_sample(augment))


def typical_chain(rate: int, often: float = 1.0, least_snr: float = 0.0) -> Any:
    """Room, equaliser, filters, noise, clipping and gain."""
    steps = import_extra("audiomentations", "audio")
    return steps.Compose(
        [
            steps.ApplyImpulseResponse(_rooms(rate).name, 0.5 * often, _ROOMS),
            steps.SevenBandParametricEQ(p=0.5 * often),
            steps.HighPassFilter(80, 600, max_rolloff=48, p=0.3 * often),
            steps.LowPassFilter(0.25 * rate, 0.48 * rate, max_rolloff=48, p=0.3 * often),
            steps.AddColorNoise(least_snr, 30, max_f_decay=2, p=0.6 * often),
            steps.ClippingDistortion(0, 10, p=0.2 * often),
            steps.Gain(-12, 12, p=0.5 * often),
        ]
    )


@cache
def _rooms(rate: int) -> tempfile.TemporaryDirectory[str]:
    """Responses from the library's `RoomSimulator`, which is too slow to run for each clip."""
    import soundfile  # Image users never load libsndfile.

    import_extra("pyroomacoustics", "audio")
    simulate = import_extra("audiomentations", "audio").RoomSimulator(
        min_absorption_value=0.1,
        max_absorption_value=0.6,
        max_order=30,
        max_mic_distance=1.5,
        max_source_x=2.0,
        max_source_y=2.0,
        p=1,
    )
    folder, impulse = tempfile.TemporaryDirectory(), np.eye(1, 8, dtype=np.float32)[0]
    with seeded("rooms"):
        for number in range(_ROOMS):
            response = simulate(impulse, rate)[: rate * 3 // 4]
            soundfile.write(
                Path(folder.name) / f"{number}.wav",
                response / np.linalg.norm(response),
                rate,
                "FLOAT",
            )
    return folder
