"""A labelled set that is checked once and then read on demand: only its index stays in memory."""

import hashlib
import os
import statistics
import warnings
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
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

Data = str | os.PathLike[str] | Dataset[Any] | Sequence[Any]
Track = Callable[[Sequence[Any]], Iterable[Any]]

#: A class needs this many samples to give one to the held-out split and still be measured.
MIN_CLASS_SIZE = 4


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
    #: A digest of the content and labels, whatever the files are called.
    fingerprint: str

    def __len__(self) -> int:
        return len(self.labels)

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


def load_samples(data: Data, sample_rate: int | None = None, track: Track = iter) -> Samples:
    """Index a class folder or a data set. `sample_rate` is that of a data set's bare waveforms."""
    if isinstance(data, str | os.PathLike):
        return _from_folder(Path(data).expanduser(), track)
    entries: Any = data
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


def _from_folder(root: Path, track: Track) -> Samples:
    classes = list_classes(root)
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
        message = f"Skipped {len(unreadable)} unreadable file(s): {name_some(unreadable)}."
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
        self.digest = hashlib.sha256()

    def add(self, item: Item, label: int | str) -> None:
        shape = item.content.shape
        self.labels.append(label)
        self.extents.append(shape[-1] / item.rate if item.rate else min(shape[-2:]))
        if item.rate:
            self.rates.append(item.rate)
        self.digest.update(item.content.flatten()[::7].float().numpy().tobytes())

    def samples(self, name: str, read: Callable[[int, int | None], Item]) -> Samples:
        if 0 < len(self.rates) < len(self.labels):
            raise ValueError(f"{name} mixes images and audio. Keep one kind in a data set.")
        classes = sorted(set(self.labels), key=lambda label: (isinstance(label, str), label))
        numbers = {label: number for number, label in enumerate(classes)}
        labels = torch.tensor([numbers[label] for label in self.labels], dtype=torch.long)
        if (labels.bincount() >= MIN_CLASS_SIZE).sum() < 2:
            raise ValueError(
                f"{name} has too few samples: {len(labels)} in {len(classes)} class(es). A fit "
                f"needs two classes with at least {MIN_CLASS_SIZE} readable samples each."
            )
        self.digest.update(labels.numpy().tobytes())
        return Samples(
            name=name,
            classes=list(map(str, classes)),
            labels=labels,
            read=read,
            extent=statistics.median(self.extents),
            rate=statistics.median_low(self.rates) if self.rates else None,
            fingerprint=self.digest.hexdigest(),
        )
