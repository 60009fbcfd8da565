"""One pass over a folder or a data set, which checks every sample and makes their index."""

import hashlib
import os
import statistics
import warnings
from collections.abc import Callable, Iterable, Sequence, Sized
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset, IterableDataset

from sdg_transforms._messages import FitWarning
from sdg_transforms.data.folders import list_classes, name_some
from sdg_transforms.data.items import Item, parse, read_file
from sdg_transforms.data.samples import Samples
from sdg_transforms.data.spool import Spool

Track = Callable[[Sequence[Any]], Iterable[Any]]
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
        except ValueError as error:
            too_large = " (over the size limit)" if "limit of" in str(error) else ""
            unreadable.append(f"{path.relative_to(root)}{too_large}")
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
