"""Images with their masks, as a set of slices that know their case and patient."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from sdg_transforms.data.dataset import MaskInfo, SampleSet
from sdg_transforms.data.entries import Entry
from sdg_transforms.data.items import reading
from sdg_transforms.data.pairing import plain_stem
from sdg_transforms.data.spool import Spool
from sdg_transforms.data.survey import Survey, short_hash
from sdg_transforms.samples.kinds.base import Item
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.kinds.image_files import read_label_maps, read_pictures

MAX_CLASSES = 64
#: The end of a file's name that numbers a slice, and the one that tells a patient's cases apart.
_SLICE = re.compile(r"[_ .-]?(slice|(?<![a-z])z)[_-]?\d+$")
_CASE = re.compile(r"((?<=\d)[lr]|[_-](left|right|ed|es|frame\d+))$")


def from_masked(root: Path, entries: list[Entry]) -> SampleSet:
    """Every slice is decoded once, and kept in a temporary file."""
    survey, infos = Survey(), []
    values: dict[int, str] = {}

    def slices() -> Iterator[tuple[Item, Tensor]]:
        for entry in entries:
            case = _SLICE.sub("", plain_stem(entry.path))
            if len({x.path.parent for x in entries[:1] + entries[-1:]}) > 1:  # A folder for each.
                case = f"{entry.path.parent.name}/{case}"
            for item, mask in _read(entry):
                survey.add(item, IMAGE, None)
                for value in mask.unique().tolist():
                    values.setdefault(value, os.path.relpath(entry.mask or "", root.parent))
                infos.append((case, entry.patient or _CASE.sub("", case), short_hash(mask)))
                yield item, mask

    spool = Spool(slices())
    if not 2 <= len(values) <= MAX_CLASSES:
        raise ValueError(
            f"The masks of {root} hold {len(values)} different value(s), and segmentation takes 2 "
            "to "
            f"{MAX_CLASSES}. Save each class as one number, in a lossless format such as PNG."
        )
    # 0 and 1 in one file, and 0 and 255 in another, mean the same.
    binary = values.keys() <= {0, 1, 255} and all(
        len(spool[n][1].unique()) <= 2 for n in range(len(spool))
    )
    ordered = [0, 1] if binary else sorted(values)

    def read_mask(index: int) -> Tensor:
        return (
            torch.searchsorted(torch.tensor(ordered), spool[index][1].contiguous())
            .clamp(max=len(ordered) - 1)
            .byte()
        )

    names = (
        {"background": "", "foreground": values[max(values)]}
        if binary
        else {str(x): values[x] for x in ordered}
    )
    masks = [MaskInfo(partial(read_mask, n), *info) for n, info in enumerate(infos)]
    samples = survey.samples(root.name, lambda index, _: spool[index][0])
    return replace(samples, masks=masks, mask_classes=names)


def _read(entry: Entry) -> list[tuple[Item, Tensor]]:
    if entry.mask is None:
        raise ValueError(
            f"{entry.path} has no mask, and the other images have. Add it, or leave the image out."
        )
    with reading(entry.path):
        items = [IMAGE.item(picture, None) for picture in read_pictures(entry.path)]
    with reading(entry.mask):
        masks = [_without_fringe(mask) for mask in read_label_maps(entry.mask)]
    sizes = [(len(x), *x[0].shape[-2:]) for x in ([item.content for item in items], masks)]
    if sizes[0] != sizes[1]:
        image, mask = ("×".join(map(str, size[size[0] == 1 :])) for size in sizes)
        raise ValueError(
            f"{entry.path} is {image}, and its mask {entry.mask} is {mask}. Give them one size."
        )
    return list(zip(items, masks, strict=True))


def _without_fringe(mask: Tensor) -> Tensor:
    """A black and white mask that was resized or saved as JPEG has greys along its edges."""
    extreme = ((mask < 32) | (mask > 223)).float().mean()
    blurred = mask.max() == 255 and extreme > 0.8 and len(mask.unique()) > MAX_CLASSES / 2
    return 255 * (mask > 127).int() if blurred else mask
