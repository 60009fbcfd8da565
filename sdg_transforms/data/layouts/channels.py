"""Simulate spoken digits recorded through other microphones, rooms, telephone lines and noise.

The shifts share no code with the transforms.
"""

import io
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sdg_transforms._core.messages import import_extra
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.impulse_responses import convolve, read_response
from sdg_transforms.data.layouts import microphones
from sdg_transforms.data.layouts.domains import Domains
from sdg_transforms.samples.kinds.base import Item

_ROOMS = 12
#: Reflections of a higher order arrive after a spoken digit has ended.
_MOST_REFLECTIONS = 50
_LOW_RATE = {"compression_level": 0.98}

Shift = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Conditions:
    """The microphones, rooms, codecs and noises used to simulate a set of speech test domains.

    The two instances, `DEVELOPMENT` and `FINAL`, share none of them.
    """

    #: 0 or 1. Selects the even or the odd test microphones, and seeds the random parameters.
    number: int
    #: libsndfile's formats and subtypes, with their options.
    codecs: list[tuple[str, str, dict[str, Any]]]
    #: A telephone's band, in hertz.
    band: tuple[float, float]
    #: The exponents of the noises' power spectra: 0 is white, and −1 is pink.
    slopes: list[float]
    #: The number of recordings that are mixed into babble noise.
    voices: int


DEVELOPMENT = Conditions(
    0,
    [("WAV", "ALAW", {}), ("WAV", "IMA_ADPCM", {}), ("OGG", "VORBIS", _LOW_RATE)],
    (400, 3000),
    [-0.5, -1.5],
    4,
)
FINAL = Conditions(
    1,
    [("WAV", x, {}) for x in ("GSM610", "G721_32", "ULAW")]
    + [("OGG", "OPUS", _LOW_RATE), ("MP3", "MPEG_LAYER_III", _LOW_RATE)],
    (300, 3400),
    [0, -1, -2],
    6,
)


def fsdd(root: Path, conditions: Conditions) -> Domains:
    """List the Free Spoken Digit Dataset as a training domain, with simulated test domains.

    Each test domain is the same held-out fifth of the recordings, altered by a microphone, a room,
    a telephone line, noise, babble, or a chain of three of these.
    """
    tested, trained = microphones.responses(root)
    split = microphones.recordings(root)
    own, read_cached = tested[conditions.number :: 2] or tested, cache(read_response)

    def microphone(x: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
        return _through(x, read_cached(own[random.integers(len(own))], rate))

    def room(x: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
        return _through(x, _room(conditions.number, int(random.integers(_ROOMS)), rate))

    def noise(x: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
        spectrum = np.fft.rfft(random.normal(size=len(x)))
        hertz = np.fft.rfftfreq(len(x), 1 / rate).clip(min=50)
        return _added(
            x,
            np.fft.irfft(spectrum * hertz ** (random.choice(conditions.slopes) / 2), len(x)),
            random,
        )

    def babble(x: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
        others = random.integers(len(split(True)), size=conditions.voices).tolist()
        voices = (split(True).read(index, None).content[0].numpy() for index in others)
        rolled = (np.roll(y / (y.std() + 1e-9), random.integers(len(y))) for y in voices)
        return _added(x, np.sum([np.resize(y, len(x)) for y in rolled], axis=0), random)

    line = partial(_line, conditions=conditions)
    links: list[Shift] = [room, noise, microphone, line]
    chains: list[tuple[Shift, ...]] = [*itertools.combinations(links, 3)]
    chains += [(room, babble, line), (babble, microphone, line)]

    def chain(x: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
        for link in chains[int(random.integers(len(chains)))]:
            x = link(x, rate, random)
        return x

    def target(number: int, shift: Shift) -> SampleSet:
        clean = split(True)

        def read(index: int, _: int | None) -> Item:
            waveform, rate = clean.read(index, None)
            assert rate
            random = np.random.default_rng([conditions.number, number, index])
            return Item(torch.tensor(shift(waveform[0].numpy(), rate, random))[None].float(), rate)

        return replace(clean, read=read)

    shifts: dict[str, Shift] = {
        "microphones": microphone,
        "rooms": room,
        "lines": line,
        "noise": noise,
        "babble": babble,
        "chains": chain,
    }
    return Domains(
        {"recorded": partial(split, False)},
        {name: partial(target, n, shift) for n, (name, shift) in enumerate(shifts.items())},
        trained,
    )


@cache
def _room(conditions: int, number: int, rate: int) -> torch.Tensor:
    """Simulate a shoebox room's impulse response, starting at the direct sound's arrival.

    `number` picks one of 12 rooms, whose reverberation times (RT60) rise from 0.2 to 1 s. With
    `conditions`, it seeds the room's size and the positions of the speaker and the microphone.
    """
    acoustics = import_extra("pyroomacoustics", "audio")
    random = np.random.default_rng([conditions, number])
    size = random.uniform([4, 3, 2.5], [8, 6, 3.5])
    absorption, order = acoustics.inverse_sabine(0.2 + 0.8 * number / (_ROOMS - 1), size)
    room = acoustics.ShoeBox(
        size,
        rate,
        materials=acoustics.Material(absorption),
        max_order=min(order, _MOST_REFLECTIONS),
    )
    mouth, ear = random.uniform(0.15, 0.85, (2, 3)) * size
    room.add_source(mouth).add_microphone(ear).compute_rir()
    return torch.tensor(room.rir[0][0][round(rate * np.linalg.norm(mouth - ear) / room.c) :])


def _line(
    x: np.ndarray, rate: int, random: np.random.Generator, conditions: Conditions
) -> np.ndarray:
    """Simulate a telephone line: pass audio `x` through a random codec, a band-pass, or both."""
    import soundfile  # Image users never load libsndfile.

    choice = random.integers(len(conditions.codecs) + 1)
    if choice == len(conditions.codecs) or random.random() < 0.5:
        signal = import_extra("scipy.signal", "bench")
        x = signal.sosfilt(signal.butter(8, conditions.band, "bandpass", fs=rate, output="sos"), x)
    if choice == len(conditions.codecs):
        return x
    container, subtype, options = conditions.codecs[choice]
    file, peak = io.BytesIO(), 2 * np.abs(x).max() + 1e-9
    soundfile.write(file, x / peak, rate, subtype, format=container, **options)
    return peak * soundfile.read(io.BytesIO(file.getvalue()))[0][: len(x)]


def _through(x: np.ndarray, response: torch.Tensor) -> np.ndarray:
    return convolve(torch.tensor(x), response).numpy()


def _added(x: np.ndarray, noise: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Add `noise` to `x` at a random signal-to-noise ratio of 0 to 15 dB."""
    return x + noise * x.std() / (noise.std() + 1e-9) * 10 ** (-random.uniform(0, 15) / 20)
