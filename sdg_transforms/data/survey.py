"""What one pass over a set's samples learns."""

import hashlib
import statistics
from collections.abc import Callable

import torch
from torch import Tensor

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.items import Label
from sdg_transforms.samples.kinds.base import Item, SampleKind


class Survey:
    def __init__(self) -> None:
        self.labels: list[Label] = []
        self.extents: list[float] = []
        self.rates: list[int] = []
        self.kinds: set[SampleKind] = set()
        self.digests: list[int] = []

    def add(self, item: Item, kind: SampleKind, label: Label) -> None:
        self.kinds.add(kind)
        self.labels.append(label)
        self.extents.append(kind.extent(item))
        if item.rate:
            self.rates.append(item.rate)
        self.digests.append(short_hash(item.content.flatten()[::7].float()))

    def samples(self, name: str, read: Callable[[int, int | None], Item]) -> SampleSet:
        if not self.labels:
            raise ValueError(f"{name} has too few samples: it is empty.")
        if len(self.kinds) > 1:
            raise ValueError(f"{name} mixes images and audio. Keep one kind in a data set.")
        if None in self.labels and len(set(self.labels)) > 1:
            raise ValueError(f"Some samples of {name} have no label. Label all of them, or none.")
        classes = sorted(set(self.labels) - {None}, key=lambda x: (isinstance(x, str), x))
        numbers = {label: number for number, label in enumerate(classes)}
        labels = torch.tensor([numbers.get(label, 0) for label in self.labels], dtype=torch.long)
        return SampleSet(
            name=name,
            kind=next(iter(self.kinds)),
            classes=list(map(str, classes)),
            labels=labels,
            read=read,
            extent=statistics.median(self.extents),
            rate=statistics.median_low(self.rates) if self.rates else None,
            digests=torch.tensor(self.digests),
        )


def short_hash(values: Tensor) -> int:
    return int.from_bytes(hashlib.sha256(values.numpy().tobytes()).digest()[:6])
