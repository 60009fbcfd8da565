"""Time the shipped transforms beside their peers, on one thread, and write results/speed.json.

The calls of one piece of work take turns, so that a busy machine slows them all alike.
"""

import json
import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor
from torchaudio.transforms import MelSpectrogram
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms.data import bundled

RESULTS = Path(__file__).parent / "results/speed.json"
ROUNDS = 15
#: A round's figure is the mean of this many calls, since what AugMix draws decides its cost.
CALLS = 10


@dataclass(frozen=True)
class Work:
    sample: Tensor
    #: The first is the peer that the others are compared with.
    transforms: dict[str, Callable[[Tensor], object]]


def works() -> dict[str, Work]:
    photo = bundled.photo()
    return {
        "one 224 px uint8 image": Work(
            tvf.resize(photo, [224, 224]).contiguous(),
            {
                "torchvision AugMix": v2.AugMix(),
                "torchvision ColorJitter": v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
                "SLNPAugment": SLNPAugment.from_pretrained("natural-images", p=1),
                "StyleModAugment": StyleModAugment.from_pretrained("natural-images", p=1),
            },
        ),
        "500×375 to 224 px": Work(
            tvf.resize(photo, [375, 500]).contiguous(),
            {
                "torchvision RandomResizedCrop": v2.RandomResizedCrop(224),
                "XCrop": XCrop.from_pretrained("natural-images", p=1),
            },
        ),
        "10 s at 16 kHz": Work(
            bundled.vowel(16000).repeat(1, 10),
            {
                "torchaudio MelSpectrogram": MelSpectrogram(n_fft=2080, hop_length=480, n_mels=256),
                "SLNPAugment": SLNPAugment.from_pretrained("speech", p=1, sample_rate=16000),
            },
        ),
    }


def quartiles(work: Work) -> dict[str, list[float]]:
    """Of each transform's CPU time for a call, in milliseconds, after a round to warm up."""
    times: dict[str, list[float]] = {name: [] for name in work.transforms}
    for _ in range(1 + ROUNDS):
        for name, transform in work.transforms.items():
            start = time.process_time()
            for _ in range(CALLS):
                transform(work.sample)
            times[name].append(1000 * (time.process_time() - start) / CALLS)
    return {name: [round(q, 3) for q in statistics.quantiles(x[1:])] for name, x in times.items()}


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    record = {
        "machine": f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}",
        "versions": {name: version(name) for name in ("torch", "torchvision", "torchaudio")},
        "milliseconds": {name: quartiles(work) for name, work in works().items()},
    }
    RESULTS.write_text(json.dumps(record, indent=2) + "\n")
    print(json.dumps(record["milliseconds"], indent=2))


if __name__ == "__main__":
    main()
