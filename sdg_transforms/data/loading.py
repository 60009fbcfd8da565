"""Validate and index every sample of a folder or a data set, in one pass."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from sdg_transforms._core.messages import name_some, warn_of_fit
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.folders import Entry, training_entries
from sdg_transforms.data.formats import Item
from sdg_transforms.data.items import channel_ranges, on_disk, parse, read_items
from sdg_transforms.data.listing import list_data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.data.segmentation import from_masked, settle_labels
from sdg_transforms.data.survey import Survey

#: An iterable data set may be endless, so it is read up to this many samples.
_MOST_STREAMED = 100_000
Track = Callable[[Sequence[Any]], Iterable[Any]]
Data = str | os.PathLike[str] | Dataset[Any] | Sequence[Any] | SampleSet


class Tracker:
    """Hooks that show the progress of reading a data set. This base class shows nothing."""

    def track(self, items: Sequence[Any]) -> Iterable[Any]:
        return items

    def report(self, samples: SampleSet) -> None:
        """Show a summary of a data set once it has been read. By default, do nothing."""


def load_samples(
    data: Data,
    sample_rate: int | None = None,
    display: Tracker | None = None,
    columns: Columns | None = None,
    masks: bool = False,
    ignore_index: int | None = None,
) -> SampleSet:
    """Validate every training sample in `data`, and return a `SampleSet` that reads on demand."""
    if isinstance(data, SampleSet):
        data.check_size()
        return data
    display = display or Tracker()
    if isinstance(data, str | os.PathLike):
        root = Path(data).expanduser()
        entries = training_entries(list_data(root, columns), root)
        masked = masks and any(entry.mask for entry in entries)
        samples = (
            from_masked(root, entries) if masked else from_entries(root, entries, display.track)
        )
    else:
        samples = from_dataset(data, sample_rate, display.track)
    (samples,) = settle_labels([samples], ignore_index if masks else None)
    samples.check_size()
    display.report(samples)
    return samples


def from_dataset(data: Any, sample_rate: int | None = None, track: Track = iter) -> SampleSet:
    survey, name = Survey(), type(data).__name__

    def contents(entries: Iterable[Any]) -> Iterator[Tensor]:
        for index, entry in enumerate(entries):
            item, label = parse(entry, sample_rate)
            survey.add(item, label)
            survey.add_ranges(channel_ranges(item), index)
            yield item.content

    if isinstance(data, IterableDataset):
        stored = on_disk(contents(itertools.islice(data, _MOST_STREAMED)))
        if len(stored) == _MOST_STREAMED:
            warn_of_fit(
                f"Only the first {_MOST_STREAMED:,} samples of an iterable data set are used."
            )
        return survey.samples(
            name, lambda n, _: Item(stored[n], survey.rates[n] if survey.rates else None)
        )
    if not (isinstance(data, Sized) and hasattr(data, "__getitem__")):
        raise TypeError(
            "A fit takes a folder, a manifest or a Dataset with a length, not "
            f"{type(data).__name__}. "
            "For a DataLoader, pass its .dataset."
        )
    for _ in contents(data[index] for index in track(range(len(data)))):
        pass
    return survey.samples(name, lambda n, _: parse(data[n], sample_rate)[0])


def from_folder(root: Path) -> SampleSet:
    return from_entries(root, list_data(root))


def from_files(root: Path, classes: dict[str, list[Path]]) -> SampleSet:
    """Build a `SampleSet` from each class's list of files. `root` names it in messages."""
    return from_entries(root, [Entry(x, name) for name, paths in classes.items() for x in paths])


def from_entries(root: Path, entries: list[Entry], track: Track = iter) -> SampleSet:
    """Build a `SampleSet` from the listed files, skipping unreadable ones with a warning."""
    survey = Survey()
    unreadable: list[str] = []
    #: Each sample's files or, for a volume's slice, its index in the spool.
    places: list[tuple[Path, ...] | int] = []

    def slices() -> Iterator[Tensor]:
        numbers = itertools.count()
        for entry in track(entries):
            try:
                items, ranges = read_items(entry.files, at_least=256)
            except ValueError as error:
                unreadable.append(_describe(entry.path, root, error))
                continue
            survey.add_ranges(ranges, entry.path)

            for item in items:
                survey.add(item, entry.label, str(entry.path), entry.patient or "")
                places.append(next(numbers) if len(items) > 1 else entry.files)
                if len(items) > 1:
                    yield item.content

    spool = on_disk(slices())
    if unreadable:
        listed = f"{len(unreadable)} unreadable file(s) in {root}: {name_some(unreadable)}."
        if not places and root.is_file():
            raise ValueError(f"Found only {listed} A manifest's paths are relative to its folder.")
        warn_of_fit(f"Skipped {listed}")
    if lost := sorted({x.label for x in entries if x.label} - set(survey.labels), key=str):
        raise ValueError(
            f"No readable file in the class folder {name_some(lost)} of {root}. Replace the files, "
            "or remove the folder."
        )

    def read(index: int, side: int | None) -> Item:
        place = places[index]
        return Item(spool[place]) if isinstance(place, int) else read_items(place, side)[0][0]

    samples = survey.samples(os.fsencode(root.resolve().name).decode(errors="replace"), read)
    grouped = len(spool) or any(entry.patient for entry in entries)
    return samples if grouped else replace(samples, cases=[], patients=[])


def _describe(path: Path, root: Path, error: ValueError) -> str:
    cause = " (over the size limit)" if "limit of" in str(error) else ""
    folder = root.parent if root.is_file() else root
    return os.path.relpath(path, folder) + (cause if path.exists() else " (missing)")
