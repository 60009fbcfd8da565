"""A labelled set that is checked once and then read on demand: only its index stays in memory."""

import hashlib
import os
import statistics
import warnings
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from sdg_transforms._messages import FitWarning
from sdg_transforms.data.audio import mono_clip
from sdg_transforms.data.folders import list_classes, name_some
from sdg_transforms.data.images import square
from sdg_transforms.data.items import Item, parse, read_file
from sdg_transforms.data.spool import Spool

Track = Callable[[Sequence[Any]], Iterable[Any]]

#: A class needs this many samples to give one to the held-out split and still be measured.
MIN_CLASS_SIZE = 4
_SKETCH = 64


@dataclass(frozen=True)
class Samples:
    name: str
    classes: list[str]
    labels: Tensor
    #: Sample `index`, where a picture may come reduced to the given side.
    read: Callable[[int, int | None], Item]
    #: The median shorter side in pixels, or the median duration in seconds.
    extent: float
    #: The median sample rate; None for images.
    rate: int | None
    #: A 48-bit hash of each sample's content.
    digests: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def fingerprint(self) -> str:
        """A digest of the content and labels, whatever the files are called."""
        return hashlib.sha256(torch.cat([self.digests, self.labels]).numpy().tobytes()).hexdigest()

    @property
    def sketch(self) -> str:
        """The smallest digests: enough to recognise these samples in another set."""
        return " ".join(f"{digest:012x}" for digest in self.digests.unique()[:_SKETCH].tolist())

    def overlaps(self, sketch: str) -> bool:
        """Two samples must match, because one could be a blank that both sets happen to hold."""
        digests = torch.tensor([int(digest, 16) for digest in sketch.split()], dtype=torch.long)
        return int(torch.isin(digests, self.digests).sum()) >= 2

    def subset(self, indices: Tensor) -> "Samples":
        rows = indices.tolist()
        return replace(
            self,
            labels=self.labels[indices],
            digests=self.digests[indices],
            read=lambda index, side: self.read(rows[index], side),
        )

    def joined(self, other: "Samples") -> "Samples":
        """These samples, then those of a set with the same classes."""

        def read(index: int, side: int | None) -> Item:
            here = index < len(self)
            return self.read(index, side) if here else other.read(index - len(self), side)

        return replace(
            self,
            name=f"{self.name}, {other.name}",
            labels=torch.cat([self.labels, other.labels]),
            digests=torch.cat([self.digests, other.digests]),
            read=read,
        )

    def check_size(self) -> None:
        if (self.labels.bincount() >= MIN_CLASS_SIZE).sum() < 2:
            raise ValueError(
                f"{self.name} has too few samples: {len(self)} in {len(self.classes)} class(es). "
                f"A fit needs two classes with at least {MIN_CLASS_SIZE} readable samples each."
            )

    def images(self, indices: Tensor, size: int) -> Tensor:
        """(N, 3, size, size) in [0, 1]."""
        return torch.stack([square(self.read(i, size).content, size) for i in indices.tolist()])

    def clips(self, indices: Tensor, rate: int, length: int) -> Tensor:
        """Mono excerpts from random positions: (N, 1, length)."""
        items = (self.read(index, None) for index in indices.tolist())
        return torch.stack(
            [
                mono_clip(item.content, item.rate or rate, rate, length, torch.rand(()).item())
                for item in items
            ]
        )

    def by_class(self, indices: Tensor) -> list[Tensor]:
        labels = self.labels[indices]
        return list(indices[labels.argsort(stable=True)].split(labels.bincount().tolist()))

    def split(self, most_held_out: int) -> tuple[Tensor, Tensor]:
        """Shuffled training and held-out indices. Up to a seventh of each class is held out."""
        groups = self.by_class(torch.randperm(len(self)))
        quota = -(-most_held_out // len(groups))
        held = torch.cat(
            [g[: min(max(len(g) // 7, 1), quota)] for g in groups if len(g) >= MIN_CLASS_SIZE]
        )
        order = torch.randperm(len(self))
        is_held = torch.isin(order, held[torch.randperm(len(held))[:most_held_out]])
        return order[~is_held], order[is_held]


Data = str | os.PathLike[str] | Dataset[Any] | Sequence[Any] | Samples


def load_samples(data: Data, sample_rate: int | None = None, track: Track = iter) -> Samples:
    """Index what a fit was given. `sample_rate` is that of a data set's bare waveforms."""
    if isinstance(data, Samples):
        samples = data
    elif isinstance(data, str | os.PathLike):
        samples = from_folder(Path(data).expanduser(), track)
    else:
        samples = from_dataset(data, sample_rate, track)
    samples.check_size()
    return samples


def from_dataset(data: Any, sample_rate: int | None = None, track: Track = iter) -> Samples:
    entries = data
    if isinstance(data, IterableDataset):
        entries = Spool(data)
    elif not (isinstance(data, Sized) and hasattr(data, "__getitem__")):
        raise TypeError(
            f"A fit takes a class folder or a Dataset with a length, not {type(data).__name__}. "
            "For a DataLoader, pass its .dataset."
        )
    survey = _Survey()
    for index in track(range(len(entries))):
        survey.add(*parse(entries[index], sample_rate))
    return survey.samples(type(data).__name__, lambda i, _: parse(entries[i], sample_rate)[0])


def from_folder(root: Path, track: Track = iter) -> Samples:
    return from_files(root, list_classes(root), track)


def from_files(root: Path, classes: dict[str, list[Path]], track: Track = iter) -> Samples:
    """Each class's files, which lie somewhere under `root`."""
    survey = _Survey()
    readable, unreadable = [], []
    listed = [(label, path) for label, paths in classes.items() for path in paths]
    for label, path in track(listed):
        try:
            item = read_file(path, at_least=256)
        except ValueError:
            unreadable.append(path.relative_to(root))
        else:
            survey.add(item, label)
            readable.append(path)
    if unreadable:
        message = (
            f"Skipped {len(unreadable)} unreadable file(s) in {root}: {name_some(unreadable)}."
        )
        warnings.warn(message, FitWarning, stacklevel=2)
    if lost := sorted(classes.keys() - set(survey.labels)):
        raise ValueError(
            f"No readable file in the class folder {name_some(lost)} of {root}. Replace the files, "
            "or remove the folder."
        )
    name = os.fsencode(root.resolve().name).decode(errors="replace")
    return survey.samples(name, lambda index, side: read_file(readable[index], side))


class _Survey:
    """What one pass over the samples learns."""

    def __init__(self) -> None:
        self.labels: list[int | str] = []
        self.extents: list[float] = []
        self.rates: list[int] = []
        self.digests: list[int] = []

    def add(self, item: Item, label: int | str) -> None:
        shape = item.content.shape
        self.labels.append(label)
        self.extents.append(shape[-1] / item.rate if item.rate else min(shape[-2:]))
        if item.rate:
            self.rates.append(item.rate)
        content = item.content.flatten()[::7].float().numpy().tobytes()
        self.digests.append(int.from_bytes(hashlib.sha256(content).digest()[:6]))

    def samples(self, name: str, read: Callable[[int, int | None], Item]) -> Samples:
        if not self.labels:
            raise ValueError(f"{name} has too few samples: it is empty.")
        if 0 < len(self.rates) < len(self.labels):
            raise ValueError(f"{name} mixes images and audio. Keep one kind in a data set.")
        classes = sorted(set(self.labels), key=lambda label: (isinstance(label, str), label))
        numbers = {label: number for number, label in enumerate(classes)}
        labels = torch.tensor([numbers[label] for label in self.labels], dtype=torch.long)
        return Samples(
            name=name,
            classes=list(map(str, classes)),
            labels=labels,
            read=read,
            extent=statistics.median(self.extents),
            rate=statistics.median_low(self.rates) if self.rates else None,
            digests=torch.tensor(self.digests),
        )
