"""Accumulate the labels, sizes and hashes of a data set's samples in one pass."""

import hashlib
import statistics
from collections.abc import Callable

import torch
from torch import Tensor

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import Item
from sdg_transforms.data.items import Label


class Survey:
    def __init__(self) -> None:
        self.labels: list[Label] = []
        self.extents: list[float] = []
        self.rates: list[int] = []

        self.digests: list[int] = []
        self.cases: list[str] = []
        self.patients: list[str] = []
        self.ranges: list[tuple[float, float]] = []
        #: An example sample for each number of channels seen, for error messages.
        self.channels: dict[int, object] = {}

    def add_ranges(self, ranges: list[tuple[float, float]], sample: object) -> None:
        """Widen the data set's (min, max) of each channel to cover one sample's `ranges`."""
        self.channels.setdefault(len(ranges), sample)
        for channel, (low, high) in enumerate(ranges):
            known = self.ranges[channel] if channel < len(self.ranges) else (low, high)
            self.ranges[channel : channel + 1] = [(min(low, known[0]), max(high, known[1]))]

    def check_channels(self) -> None:
        """Refuse samples with different numbers of channels, except a mix of grey and RGB."""
        if len(self.channels) > 1 and self.channels.keys() != {1, 3}:
            found = " and ".join(f"{x} has {count}" for count, x in self.channels.items())
            raise ValueError(f"All cases need the same channels, but {found}.")

    def add(self, item: Item, label: Label, case: str = "", patient: str = "") -> None:
        if case:
            self.cases.append(case)
            self.patients.append(patient or case)

        self.labels.append(label)
        self.extents.append(item.extent)
        if item.rate:
            self.rates.append(item.rate)
        self.digests.append(short_hash(item.content.flatten()[::7].float()))

    def samples(self, name: str, read: Callable[[int, int | None], Item]) -> SampleSet:
        if not self.labels:
            raise ValueError(f"{name} has too few samples: it is empty.")
        if 0 < len(self.rates) < len(self.labels):
            raise ValueError(f"{name} mixes images and audio. Keep one kind in a data set.")
        if None in self.labels and len(set(self.labels)) > 1:
            raise ValueError(f"Some samples of {name} have no label. Label all of them, or none.")
        classes = sorted(set(self.labels) - {None}, key=lambda x: (isinstance(x, str), x))
        numbers = {label: number for number, label in enumerate(classes)}
        labels = torch.tensor([numbers.get(label, 0) for label in self.labels], dtype=torch.long)
        return SampleSet(
            name=name,
            classes=list(map(str, classes)),
            labels=labels,
            read=read,
            extent=statistics.median(self.extents),
            rate=statistics.median_low(self.rates) if self.rates else None,
            digests=torch.tensor(self.digests),
            cases=self.cases,
            patients=self.patients,
            ranges=self.ranges,
        )


def short_hash(values: Tensor) -> int:
    return int.from_bytes(hashlib.sha256(values.numpy().tobytes()).digest()[:6])
