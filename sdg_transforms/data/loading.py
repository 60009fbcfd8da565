"""Validate and index every sample of a folder or a data set, in one pass."""

import itertools
import json
import os
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from sdg_transforms._core.checks import MAX_CONFIG_BYTES, check_bytes
from sdg_transforms._core.files import memory_mapped, reading
from sdg_transforms._core.messages import name_some, warn_of_fit
from sdg_transforms.data.dataset import Columns, Item, SampleSet
from sdg_transforms.data.folders import Entry, training_entries
from sdg_transforms.data.images import read_case
from sdg_transforms.data.items import parse, read_items
from sdg_transforms.data.listing import list_data, plain_stem
from sdg_transforms.data.masks import COLOUR, LabelMap, Mask, MaskFile, short_hash
from sdg_transforms.data.progress import QUIET, Progress

#: An iterable data set may be endless, so it is read up to this many samples.
_MOST_STREAMED = 100_000
#: Endings of file names: a slice's number, and what distinguishes one patient's cases.
_SLICE = re.compile(r"[_ .-]?(slice|(?<![a-z])z)[_-]?\d+$")
_CASE = re.compile(r"((?<=\d)[lr]|[_-](left|right|ed|es|frame\d+))$")
Track = Callable[[Sequence[Any]], Iterable[Any]]
Data = str | os.PathLike[str] | Dataset[Any] | Sequence[Any] | SampleSet


def load_samples(
    data: Data,
    sample_rate: int | None = None,
    display: Progress = QUIET,
    columns: Columns | None = None,
    masks: bool = False,
    ignore_index: int | None = None,
) -> SampleSet:
    """Validate every training sample in `data`, and return a `SampleSet` that reads on demand."""
    if isinstance(data, SampleSet):
        data.check_size()
        return data
    if isinstance(data, str | os.PathLike):
        root = Path(data).expanduser()
        entries = training_entries(list_data(root, columns), root)
        read = from_masked if masks and any(entry.mask for entry in entries) else from_entries
        samples = read(root, entries, display.track)
    else:
        samples = from_dataset(data, sample_rate, display.track)
    (samples,) = settle_labels([samples], ignore_index if masks else None)
    samples.check_size()
    display.report(samples)
    return samples


def from_dataset(data: Any, sample_rate: int | None = None, track: Track = iter) -> SampleSet:
    survey, name = _Survey(), type(data).__name__

    def add(entry: Any) -> Tensor:
        item, label = parse(entry, sample_rate)
        survey.add(item, label)
        return item.content

    if isinstance(data, IterableDataset):
        stored = _on_disk(map(add, itertools.islice(data, _MOST_STREAMED)))
        if len(stored) == _MOST_STREAMED:
            warn_of_fit(f"Only the first {_MOST_STREAMED:,} samples of {name} are used.")
        return survey.samples(name, lambda n, _: Item(stored[n], survey.rates[n]))
    if not (isinstance(data, Sized) and hasattr(data, "__getitem__")):
        fix = "For a DataLoader, pass its .dataset."
        raise TypeError(f"A fit takes a folder, a manifest or a sized Dataset, not {name}. {fix}")
    for index in track(range(len(data))):
        add(data[index])
    return survey.samples(name, lambda n, _: parse(data[n], sample_rate)[0])


def from_entries(root: Path, entries: list[Entry], track: Track = iter) -> SampleSet:
    survey, unreadable = _Survey(), []
    sources: list[Entry] = []
    positions: dict[int, int] = {}  # Where the slices of volumes, which are decoded once, are kept.

    def volume_slices() -> Iterator[Tensor]:
        for entry in track(entries):
            try:
                items, ranges = read_items(entry.files, at_least=256)
            except ValueError as error:
                cause = " (over the size limit)" if "limit of" in str(error) else ""
                shown = os.path.relpath(entry.path, root.parent if root.is_file() else root)
                unreadable.append(shown + (cause if entry.path.exists() else " (missing)"))
                continue
            for item in items:
                if len(items) > 1:
                    positions[len(sources)] = len(positions)
                    yield item.content
                survey.add(item, entry.label, ranges)
                sources.append(entry)

    def read(n: int, side: int | None) -> Item:
        if n in positions:
            return Item(stored[positions[n]])
        return read_items(sources[n].files, side)[0][0]

    stored = _on_disk(volume_slices())
    if unreadable:
        listed = f"{len(unreadable)} unreadable file(s) in {root}: {name_some(unreadable)}."
        if not sources and root.is_file():
            raise ValueError(f"Found only {listed} A manifest's paths are relative to its folder.")
        warn_of_fit(f"Skipped {listed}")
    if lost := name_some(sorted({x.label for x in entries if x.label} - set(survey.labels))):
        raise ValueError(f"No readable file in the class {lost} of {root}. Replace or remove it.")
    samples = survey.samples(os.fsencode(root.resolve().name).decode(errors="replace"), read)
    if not stored and not any(entry.patient for entry in entries):
        return samples
    cases = [str(entry.path) for entry in sources]
    return replace(samples, cases=cases, patients=[x.patient or str(x.path) for x in sources])


def from_masked(root: Path, entries: list[Entry], track: Track = iter) -> SampleSet:
    """Build a `SampleSet` of 2-D slices and their masks, decoded once into a temporary file."""
    survey, declared = _Survey(), _declared_labels(root.parent if root.is_file() else root)
    top = os.path.commonpath([x.path.parent.absolute() for x in entries])
    sources, cases, patients, by_channels = [], [], [], {}

    def slices() -> Iterator[Tensor]:
        for entry in track(entries):
            case = read_case(entry.files, entry.mask)
            if not (entry.mask and case.mask):
                raise ValueError(f"{entry.path} has no mask. Add it, or leave the image out.")
            by_channels[len(case.ranges)] = entry.path
            file = MaskFile(os.path.relpath(entry.mask, root.parent), declared)
            with reading(entry.mask):
                labels = file.read(case.mask)
            stem = plain_stem(entry.path).removesuffix("_0000" if entry.numbered else "")
            name = (entry.path.parent.absolute().relative_to(top) / _SLICE.sub("", stem)).as_posix()
            for frame, volume in enumerate(zip(case.image, labels, strict=True)):
                for image, mask in zip(*volume, strict=True):
                    survey.add(Item(image), None, case.ranges)
                    sources.append((file, short_hash(mask.where(mask < COLOUR, mask - COLOUR))))
                    cases.append(f"{name}, frame {frame}" if len(labels) > 1 else name)
                    patients.append(entry.patient or _CASE.sub("", name))
                    yield from (image, mask)

    stored = _on_disk(slices())
    if len(by_channels) > 1 and by_channels.keys() != {1, 3}:  # Grey and RGB may be mixed.
        found = " and ".join(f"{path} has {count}" for count, path in by_channels.items())
        raise ValueError(f"All cases need the same channels, but {found}.")
    masks = [Mask(x, *source) for x, source in zip(stored[1::2], sources, strict=True)]
    masks, classes = LabelMap(masks).apply(masks)
    samples = survey.samples(root.name, lambda index, _: Item(stored[2 * index]))
    return replace(samples, masks=masks, mask_classes=classes, cases=cases, patients=patients)


def settle_labels(sets: list[SampleSet], ignore_index: int | None) -> list[SampleSet]:
    """Build and validate one mapping from mask values to classes, and apply it to all `sets`."""
    if not (masks := [mask for samples in sets for mask in samples.masks]):
        if ignore_index is not None:
            raise ValueError(f"ignore_index is for masks, and {sets[0].name} has none.")
        return sets
    label_map = LabelMap(masks, ignore_index)
    label_map.check(" and ".join(dict.fromkeys(x.name for x in sets)))
    mapped = ((samples, *label_map.apply(samples.masks)) for samples in sets)
    return [replace(x, masks=masks, mask_classes=classes) for x, masks, classes in mapped]


def _declared_labels(folder: Path) -> dict[int, str]:
    """Map mask values to their names in nnU-Net's dataset.json, or return {} if there is none."""
    if not (path := folder / "dataset.json").is_file():
        return {}
    check_bytes(path, path.stat().st_size, MAX_CONFIG_BYTES)
    with reading(path):
        description = json.loads(path.read_bytes())
    labels = description.get("labels") if isinstance(description, dict) else None
    pairs = labels.items() if isinstance(labels, dict) else ()
    # The first nnU-Net and the Medical Segmentation Decathlon put the number first.
    ordered = ((y, x) if x.isdecimal() else (x, y) for x, y in pairs)
    return {int(x): str(name) for name, x in ordered if str(x).removeprefix("-").isdecimal()}


class _Survey:
    """The columns of a `SampleSet`, filled in one sample at a time."""

    def __init__(self) -> None:
        self.labels: list[int | str | None] = []
        self.extents: list[float] = []
        self.rates: list[int | None] = []
        self.digests: list[int] = []
        self.ranges: dict[int, tuple[float, float]] = {}

    def add(self, item: Item, label: int | str | None, ranges: list | None = None) -> None:
        """Record a sample. `ranges` gives each channel's stored (min, max), if it was scaled."""
        content, rate = item
        self.labels.append(label)
        self.extents.append(content.shape[-1] / rate if rate else min(content.shape[-2:]))
        self.rates.append(rate)
        self.digests.append(short_hash(content.flatten()[::7].float()))
        ranges = ranges or torch.stack(content.flatten(1).float().aminmax(dim=1), 1).tolist()
        for channel, (low, high) in enumerate(ranges):
            least, greatest = self.ranges.get(channel, (low, high))
            self.ranges[channel] = min(low, least), max(high, greatest)

    def samples(self, name: str, read: Callable[[int, int | None], Item]) -> SampleSet:
        if not self.labels:
            raise ValueError(f"{name} has too few samples: it is empty.")
        if (rates := list(filter(None, self.rates))) and None in self.rates:
            raise ValueError(f"{name} mixes images and audio. Keep one kind in a data set.")
        if None in self.labels and len(set(self.labels)) > 1:
            raise ValueError(f"Some samples of {name} have no label. Label all of them, or none.")
        classes = sorted(set(self.labels) - {None}, key=lambda x: (isinstance(x, str), x))
        numbers = {label: number for number, label in enumerate(classes)}
        return SampleSet(
            name=name,
            classes=list(map(str, classes)),
            labels=torch.tensor([numbers.get(label, 0) for label in self.labels]),
            read=read,
            extent=statistics.median(self.extents),
            rate=statistics.median_low(rates) if rates else None,
            digests=torch.tensor(self.digests),
            ranges=list(self.ranges.values()),
        )


def _on_disk(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Copy tensors of any shapes into a memory-mapped temporary file."""
    layouts: list[tuple[slice, torch.dtype, torch.Size]] = []

    def content(x: Tensor) -> bytes:
        start = -(-layouts[-1][0].stop // 8) * 8 if layouts else 0
        layouts.append((slice(start, start + x.nbytes), x.dtype, x.shape))
        return x.flatten().contiguous().view(torch.uint8).numpy().tobytes() + bytes(-x.nbytes % 8)

    store = torch.from_numpy(memory_mapped(map(content, tensors)))
    return [store[span].view(dtype).view(shape) for span, dtype, shape in layouts]
