"""Read images and their masks as a set of slices, each tagged with its case and patient."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from sdg_transforms._core.limits import MAX_CONFIG_BYTES, check_bytes
from sdg_transforms.data.dataset import Mask, SampleSet
from sdg_transforms.data.files.images import read_case, reading
from sdg_transforms.data.folders import Entry
from sdg_transforms.data.formats import Item
from sdg_transforms.data.items import on_disk
from sdg_transforms.data.label_map import LabelMap
from sdg_transforms.data.mask_files import COLOUR, MaskFile
from sdg_transforms.data.pairing import plain_stem
from sdg_transforms.data.survey import Survey, short_hash

#: Suffixes of file names: a slice's number, and what distinguishes one patient's cases.
_SLICE = re.compile(r"[_ .-]?(slice|(?<![a-z])z)[_-]?\d+$")
_CASE = re.compile(r"((?<=\d)[lr]|[_-](left|right|ed|es|frame\d+))$")


def from_masked(root: Path, entries: list[Entry]) -> SampleSet:
    """Build a `SampleSet` of 2-D slices and their masks, decoded once into a temporary file."""
    survey, declared = Survey(), _declared_labels(root / "dataset.json")
    sources: list[tuple[MaskFile, int]] = []
    top = os.path.commonpath([x.path.parent.absolute() for x in entries])

    def slices() -> Iterator[Tensor]:
        for entry in entries:
            if entry.mask is None:
                raise ValueError(
                    f"{entry.path} has no mask, and the other images have. Add it, or leave the "
                    "image out."
                )
            case = read_case(entry.files, entry.mask)
            survey.add_ranges(case.ranges, entry.path)
            file = MaskFile(entry.mask, os.path.relpath(entry.mask, root.parent), declared=declared)
            with reading(entry.mask):
                assert case.mask
                labels = file.read(case.mask)
            name = _case_name(entry, Path(top))
            patient = entry.patient or _CASE.sub("", name)
            for frame, volume in enumerate(zip(case.image, labels, strict=True)):
                shown = f"{name}, frame {frame}" if len(labels) > 1 else name
                for image, mask in zip(*volume, strict=True):
                    survey.add(Item(image), None, shown, patient)
                    sources.append((file, short_hash(mask.where(mask < COLOUR, mask - COLOUR))))
                    yield from (image, mask)

    spool = on_disk(slices())
    survey.check_channels()
    masks = [Mask(x, *source) for x, source in zip(spool[1::2], sources, strict=True)]
    samples = replace(
        survey.samples(root.name, lambda index, _: Item(spool[2 * index])), masks=masks
    )
    return _mapped(samples, LabelMap(_files([samples])))


def settle_labels(sets: list[SampleSet], ignore_index: int | None) -> list[SampleSet]:
    """Build and validate one mapping from mask values to classes, and apply it to all `sets`."""
    if not (files := _files(sets)):
        if ignore_index is not None:
            raise ValueError(f"ignore_index is for masks, and {sets[0].name} has none.")
        return sets
    label_map = LabelMap(files, ignore_index)
    label_map.check(" and ".join(dict.fromkeys(x.name for x in sets)))
    return [_mapped(x, label_map) for x in sets]


def _files(sets: Iterable[SampleSet]) -> list[MaskFile]:
    return list(dict.fromkeys(mask.file for samples in sets for mask in samples.masks))


def _mapped(samples: SampleSet, label_map: LabelMap) -> SampleSet:
    tables = {file: label_map.table(file) for file in _files([samples])}
    salts = {
        file: short_hash(torch.tensor(list(table.values()))) if label_map.rereads(file) else 0
        for file, table in tables.items()
    }
    masks = [replace(x, table=tables[x.file], salt=salts[x.file]) for x in samples.masks]
    examples = {number: file.name for file in reversed(tables) for number in tables[file].values()}
    classes = {name: examples.get(number, "") for number, name in enumerate(label_map.names)}
    return replace(samples, masks=masks, mask_classes=classes)


def _case_name(entry: Entry, top: Path) -> str:
    """Name the image or volume that a file belongs to, after its path below the folder `top`."""
    stem = plain_stem(entry.path)
    stem = _SLICE.sub("", stem.removesuffix("_0000") if entry.numbered else stem)
    return (entry.path.parent.absolute().relative_to(top) / stem).as_posix()


def _declared_labels(path: Path) -> dict[int, str]:
    """Map mask values to their names in nnU-Net's dataset.json, or return {} if there is none."""
    if not path.is_file():
        return {}
    check_bytes(path, path.stat().st_size, MAX_CONFIG_BYTES)
    with reading(path):
        description = json.loads(path.read_bytes())
    labels = description.get("labels") if isinstance(description, dict) else None
    pairs = labels.items() if isinstance(labels, dict) else ()
    # The first nnU-Net and the Medical Segmentation Decathlon put the number first.
    ordered = ((y, x) if x.isdecimal() else (x, y) for x, y in pairs)
    return {int(value): str(name) for name, value in ordered if str(value).isdecimal()}
