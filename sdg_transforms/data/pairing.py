"""Pair images with their masks by path."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from sdg_transforms._core.messages import name_some, warn_of_fit
from sdg_transforms.data.folders import Entry
from sdg_transforms.data.items import read_file

IMAGE_FOLDERS = ("images", "image", "imgs", "img", "imagestr")
MASK_FOLDERS = ("masks", "mask", "labels", "labelstr", "annotations", "segmentations", "seg", "gt")
_MASK_ENDING = re.compile(r"(^|[_ .-])(masks?|manual\d?|gt|seg|segmentation|labels?|1stho)$")
_IMAGE_ENDING = re.compile(r"[_ .-](image|img|training|test)$")
#: The names of an image that sits in its own folder, beside a file such as mask.png.
_BARE_NAMES = ("image", "img", "imaging")
_CHANNEL = re.compile(r"_\d{4}$")
_PAIR = "Keep one at each relative path, or pair the files in a manifest."


def with_masks(entries: list[Entry], images: Path, masks: dict[Path, Path]) -> list[Entry]:
    """Pair each file below `images` with its mask. `masks` maps each mask to its top folder.

    Their relative paths must match, apart from the extension and endings like `_mask`. If only the
    images or only the masks have subfolders, files are paired by name alone.
    """
    root, nested_masks = images.parent, any(path.parent != top for path, top in masks.items())
    by_folder = nested_masks and any(entry.path.parent != images for entry in entries)
    by_name = defaultdict(list)
    for mask, top in masks.items():
        for name in {plain_stem(mask), _MASK_ENDING.sub("", plain_stem(mask)) or "image"}:
            by_name[_folders(mask, top) if by_folder else (), name].append(mask)
    paired = []
    for entry in entries:
        folders, stem = _folders(entry.path, images) if by_folder else (), plain_stem(entry.path)
        names = (stem, _IMAGE_ENDING.sub("", stem), _CHANNEL.sub("", stem))
        name = next((x for x in names if (folders, x) in by_name), stem)
        entry = _with_mask(entry, by_name[folders, name], root)
        paired.append(replace(entry, numbered=name not in names[:2]))
    if alone := name_some(x.path.relative_to(images).as_posix() for x in paired if not x.mask):
        fix = "Add their masks at the same paths, or give the folder of images alone."
        raise ValueError(f"These images of {root} have no mask of the same name: {alone}. {fix}")
    if unused := sorted(masks.keys() - {x.mask for x in paired}):
        listed = name_some((x.relative_to(root) for x in unused), 5)
        warn_of_fit(f"Ignored {len(unused)} mask(s) of {root} that have no image: {listed}.")
    return _joined_channels(paired, root)


def without_masks(entries: list[Entry], root: Path) -> list[Entry]:
    """Take mask files such as `x_mask.png` out of `entries`, and attach them to their images."""
    stems = defaultdict(list)
    for entry in entries:
        stems[entry.path.parent, plain_stem(entry.path)].append(entry.path)
    same_stem = [paths for paths in stems.values() if len(paths) > 1]
    if 4 * len(same_stem) > len(stems) and sum(map(_is_mask, same_stem[0])) == 1:
        listed = name_some(x.name for x in same_stem[0])
        fix = "Arrange them as DATA/images/ and DATA/masks/, or list them in a manifest."
        raise ValueError(f"{root} seems to hold each image beside its mask: {listed}. {fix}")
    masks: dict[Path, list[Path]] = defaultdict(list)
    for (folder, stem), paths in stems.items():
        if (plain := _MASK_ENDING.sub("", stem)) != stem:
            for name in (plain, f"{plain}_image", f"{plain}_img") if plain else _BARE_NAMES:
                for image in stems.get((folder, name), []):
                    masks[image] += paths
    taken = {mask for paths in masks.values() for mask in paths}
    paired = [_with_mask(x, masks[x.path], root) for x in entries if x.path not in taken]
    unpaired = {x.path.parent: x.path for x in paired if _MASK_ENDING.search(plain_stem(x.path))}
    first = min(unpaired.values(), default=None)
    if first and len(unpaired) == len({x.path.parent for x in paired}) > 1 and _is_mask(first):
        raise ValueError(
            f"Each folder of {root} seems to hold a mask, such as {first.name}, and "
            "no image of its name. Pair the files in a manifest or, if a case's channels are "
            "separate files, arrange them in nnU-Net's raw layout."
        )
    if all(x.mask and plain_stem(x.path) in _BARE_NAMES for x in paired):  # The folders are cases.
        return [replace(x, label=None, patient=x.label) for x in paired]
    if root.name.lower() in ("imagestr", "imagests"):
        paired = [replace(x, numbered=bool(_CHANNEL.search(plain_stem(x.path)))) for x in paired]
    return _joined_channels(paired, root)


def plain_stem(path: Path) -> str:
    """Return a file's name in lower case, without its extension (which may be `.nii.gz`)."""
    return Path(unicodedata.normalize("NFC", path.name).lower().removesuffix(".gz")).stem


def _folders(path: Path, top: Path) -> tuple[str, ...]:
    """List the subfolders that lead from `top` to a file, without endings such as `_mask`."""
    names = (unicodedata.normalize("NFC", x).lower() for x in path.parent.relative_to(top).parts)
    return tuple(_IMAGE_ENDING.sub("", _MASK_ENDING.sub("", x)) or x for x in names)


def _with_mask(entry: Entry, masks: list[Path], root: Path) -> Entry:
    if len(masks) > 1:
        listed = name_some(x.relative_to(root) for x in masks)
        raise ValueError(f"The mask of {entry.path} is ambiguous: {listed}. {_PAIR}")
    return replace(entry, mask=masks[0]) if masks else entry


def _joined_channels(entries: list[Entry], root: Path) -> list[Entry]:
    """Merge the entries of nnU-Net's channel files x_0000, x_0001, ... into one for each image."""
    by_case = defaultdict(list)
    for x in entries:
        unnumbered = x.path.parent / plain_stem(x.path)[:-5] if x.numbered else x.path
        by_case[x.mask or unnumbered].append(x)
    cases = []
    for case, (first, *others) in by_case.items():
        paths = [x.path for x in (first, *others)]
        if others and not (first.numbered and len({x.parent for x in paths}) == 1):
            listed = name_some(x.relative_to(root) for x in paths)
            raise ValueError(f"The image of {case} is ambiguous: {listed}. {_PAIR}")
        if first.numbered and any(plain_stem(x)[-4:] != f"{n:04}" for n, x in enumerate(paths)):
            raise ValueError(f"The channels of {case} must be numbered from _0000 without a gap.")
        cases.append(replace(first, channels=tuple(paths[1:])))
    most = max(len(x.files) for x in cases)
    if fewer := name_some(x.path.name for x in cases if len(x.files) < most):
        raise ValueError(f"Cases of {root} need {most} channel files. These have fewer: {fewer}.")
    return cases


def _is_mask(path: Path) -> bool:
    try:
        return len(read_file(path).content.unique()) <= 32
    except ValueError:  # It is reported later, with the other unreadable files.
        return False
