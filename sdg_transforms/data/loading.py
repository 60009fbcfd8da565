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

from sdg_transforms._core.messages import FitWarning, name_some
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.folders import list_classes
from sdg_transforms.data.items import parse, read_file
from sdg_transforms.data.spool import Spool
from sdg_transforms.samples.kinds import kind_of_file
from sdg_transforms.samples.kinds.base import Item, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE

Track = Callable[[Sequence[Any]], Iterable[Any]]
Data = str | os.PathLike[str] | Dataset[Any] | Sequence[Any] | SampleSet


def load_samples(data: Data, sample_rate: int | None = None, track: Track = iter) -> SampleSet:
    """Index what a fit was given. `sample_rate` is that of a data set's bare waveforms."""
    if isinstance(data, SampleSet):
        samples = data
    elif isinstance(data, str | os.PathLike):
        samples = from_folder(Path(data).expanduser(), track)
    else:
        samples = from_dataset(data, sample_rate, track)
    samples.check_size()
    return samples


def from_dataset(data: Any, sample_rate: int | None = None, track: Track = iter) -> SampleSet:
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


def from_folder(root: Path, track: Track = iter) -> SampleSet:
    return from_files(root, list_classes(root), track)


def from_files(root: Path, classes: dict[str, list[Path]], track: Track = iter) -> SampleSet:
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
            survey.add(item, kind_of_file(path) or IMAGE, label)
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
        self.kinds: set[SampleKind] = set()
        self.digests: list[int] = []

    def add(self, item: Item, kind: SampleKind, label: int | str) -> None:
        self.kinds.add(kind)
        self.labels.append(label)
        self.extents.append(kind.extent(item))
        if item.rate:
            self.rates.append(item.rate)
        content = item.content.flatten()[::7].float().numpy().tobytes()
        self.digests.append(int.from_bytes(hashlib.sha256(content).digest()[:6]))

    def samples(self, name: str, read: Callable[[int, int | None], Item]) -> SampleSet:
        if not self.labels:
            raise ValueError(f"{name} has too few samples: it is empty.")
        if len(self.kinds) > 1:
            raise ValueError(f"{name} mixes images and audio. Keep one kind in a data set.")
        classes = sorted(set(self.labels), key=lambda label: (isinstance(label, str), label))
        numbers = {label: number for number, label in enumerate(classes)}
        labels = torch.tensor([numbers[label] for label in self.labels], dtype=torch.long)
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
