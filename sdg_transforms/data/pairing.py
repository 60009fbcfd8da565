"""Pairing images with their masks by name."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from sdg_transforms._core.messages import name_some
from sdg_transforms.data.entries import Entry
from sdg_transforms.data.items import read_file
from sdg_transforms.samples.values import has_few_values

IMAGE_FOLDERS = ("images", "image", "imgs", "img", "imagestr")
MASK_FOLDERS = ("masks", "mask", "labels", "labelstr", "annotations", "segmentations", "seg", "gt")
_MASK_ENDING = re.compile(r"[_ .-](masks?|manual\d?|gt|seg|segmentation|labels?|1stho)$")
_IMAGE_ENDING = re.compile(r"[_ .-](image|img|training|test|0000)$")


def with_masks(entries: list[Entry], masks: list[Path], root: Path) -> list[Entry]:
    """A mask has its image's name, give or take the usual endings and the extension."""
    by_name = defaultdict(list)
    for mask in masks:
        by_name[_MASK_ENDING.sub("", plain_stem(mask))].append(mask)

    def partner(image: Path) -> Path | None:
        found = by_name.get(plain_stem(image)) or by_name.get(
            _IMAGE_ENDING.sub("", plain_stem(image)), []
        )
        return max(found, key=lambda mask: mask.parent.name == image.parent.name, default=None)

    paired = [replace(entry, mask=partner(entry.path)) for entry in entries]
    if alone := [entry.path.name for entry in paired if entry.mask is None]:
        raise ValueError(
            f"{root} holds images beside masks, and these have no mask of the same name: "
            f"{name_some(alone)}. Add their masks, or give the folder of images alone."
        )
    return paired


def without_masks(entries: list[Entry], root: Path) -> list[Entry]:
    """Take out the masks that lie among their images, so that none is counted as a sample."""
    stems = defaultdict(list)
    for entry in entries:
        stems[entry.path.parent, plain_stem(entry.path)].append(entry.path)
    masks = {
        entry.path: (entry.path.parent, plain)
        for entry in entries
        if (plain := _MASK_ENDING.sub("", plain_stem(entry.path))) != plain_stem(entry.path)
        and (entry.path.parent, plain) in stems
    }
    twins = [paths for paths in stems.values() if len(paths) > 1]
    if 4 * len(twins) > len(stems) and sum(map(_is_mask, twins[0])) == 1:
        raise ValueError(
            f"{root} seems to hold each image beside its mask: "
            f"{name_some(x.name for x in twins[0])}. "
            "Arrange them as DATA/images/ and DATA/masks/, or list them in a manifest."
        )
    owners = {owner: mask for mask, owner in masks.items()}
    images = (entry for entry in entries if entry.path not in masks)
    return [replace(x, mask=owners.get((x.path.parent, plain_stem(x.path)))) for x in images]


def plain_stem(path: Path) -> str:
    """In lower case, and without `.nii` where the name ends in `.nii.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).stem


def _is_mask(path: Path) -> bool:
    try:
        return has_few_values(read_file(path).content)
    except ValueError:  # It is named later, with the other unreadable files.
        return False
