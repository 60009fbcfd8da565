"""Make test domains by convolving spoken digits with real microphones' impulse responses."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path

import torch

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.folders import list_audio
from sdg_transforms.data.impulse_responses import convolve, read_response
from sdg_transforms.data.layouts import folders
from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.samples.kinds.base import Item

_TARGETS = 4


def responses(root: Path) -> tuple[list[Path], list[Path]]:
    """Split the microphone impulse response files in `root/micirp` into (test, training) halves.

    Splitting in order of name keeps the different settings of one microphone together.
    """
    origin = "Xaudia's Microphone Impulse Response Project, https://micirp.blogspot.com"
    files = list_audio(require(root / "micirp", "MicIRP", origin, "micirp/<microphone>.wav"))
    if len(files) < 2:
        raise ValueError(f"{root / 'micirp'} needs two impulse responses or more.")
    return files[: len(files) // 2], files[len(files) // 2 :]


def recordings(root: Path) -> Callable[[bool], SampleSet]:
    """Return a function that loads a split of the Free Spoken Digit Dataset, with all speakers.

    Given True, it loads the test split, which is every fifth recording. Given False, the rest.
    """
    speakers = folders.fsdd(root).sources.values()

    @cache
    def split(test: bool) -> SampleSet:
        everyone = reduce(SampleSet.joined, (load() for load in speakers))
        rows = torch.arange(len(everyone))
        return everyone.subset(rows[(rows % 5 == 0) == test])

    return split


def fsdd(root: Path) -> Domains:
    (tested, trained), split = responses(root), recordings(root)

    def target(microphones: list[Path]) -> SampleSet:
        clean, response = split(True), cache(read_response)

        def read(index: int, _: int | None) -> Item:
            waveform, rate = clean.read(index, None)
            # The `half` setting scores even or odd rows. Assign microphones to pairs of rows, so
            # that both halves get every microphone.
            microphone = microphones[index // 2 % len(microphones)]
            return Item(convolve(waveform, response(microphone, rate)), rate)

        return replace(clean, read=read)

    targets: dict[str, Loader] = {
        f"microphones {number + 1}": partial(target, tested[number::_TARGETS])
        for number in range(min(_TARGETS, len(tested)))
    }
    return Domains({"recorded": partial(split, False)}, targets, trained)
