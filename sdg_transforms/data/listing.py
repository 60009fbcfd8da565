"""List the files of a folder or a manifest, with their classes, splits, domains and masks."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from sdg_transforms._core.messages import name_some, warn_of_fit
from sdg_transforms.data.dataset import Columns
from sdg_transforms.data.folders import SPLITS, Entry, media, modality_of, subfolders
from sdg_transforms.data.items import read_file
from sdg_transforms.data.manifests import MANIFEST_SUFFIXES, read_manifest

_LAYOUT = "Arrange the files as DATA/<class>/<file>, or as DATA/<file> without classes."
IMAGE_FOLDERS = ("images", "image", "imgs", "img", "imagestr")
MASK_FOLDERS = ("masks", "mask", "labels", "labelstr", "annotations", "segmentations", "seg", "gt")
_MASK_ENDING = re.compile(r"(^|[_ .-])(masks?|manual\d?|gt|seg|segmentation|labels?|1stho)$")
_IMAGE_ENDING = re.compile(r"[_ .-](image|img|training|test)$")
#: The names of an image that sits in its own folder, beside a file such as mask.png.
_BARE_NAMES = ("image", "img", "imaging")
_CHANNEL = re.compile(r"_\d{4}$")
_PAIR = "Keep one at each relative path, or pair the files in a manifest."


def list_data(root: Path, columns: Columns | None = None, domains: bool = False) -> list[Entry]:
    if not root.exists():
        raise FileNotFoundError(f"No such folder or manifest: {root}.")
    if root.is_file() and root.suffix.lower() not in MANIFEST_SUFFIXES:
        raise NotADirectoryError(f"{root} is not a folder or a CSV, TSV or JSONL file. {_LAYOUT}")
    entries = (read_manifest if root.is_file() else _folder)(root, columns, domains)
    kinds = {modality_of(entry.path, arrays=True): entry.path for entry in entries}
    if (image := kinds.get("image")) and (audio := kinds.get("audio")):
        raise ValueError(f"{root} mixes images ({image}) and audio ({audio}). Keep one kind.")
    return entries


def list_domains(root: Path, columns: Columns | None) -> dict[str, Callable[[], list[Entry]]]:
    """Find the domains in a folder or a manifest, and map each name to a function that lists it."""
    if not root.is_dir() or _metadata(root):
        entries = list_data(root, columns, domains=True)
        if names := dict.fromkeys(entry.domain for entry in entries if entry.domain):
            return {x: partial(list, [e for e in entries if e.domain == x]) for x in names}
        if root.is_file():
            fix = "Call it domain, or name it with --column domain=NAME (columns= in Python)."
            raise ValueError(f"{root} has no column of domains. {fix}")
    folders, splits = subfolders(root), _splits(root)
    if splits and all(subfolders(x) for x in subfolders(splits["train"]).values()):
        names = dict.fromkeys(x for folder in splits.values() for x in subfolders(folder))
        return {name: partial(_in_splits, splits, columns, name) for name in names}
    if splits:
        warn_of_fit(
            f"{name_some(folders)} in {root} are the splits of one domain, so the result says "
            "nothing of other domains. Arrange the files as DATA/<domain>/<class>/<file>."
        )
    if not any(subfolders(x) or _metadata(x) for x in folders.values()):
        return {}
    return {name: partial(list_data, folder, columns) for name, folder in folders.items()}


def _folder(root: Path, columns: Columns | None = None, domains: bool = False) -> list[Entry]:
    folders = subfolders(root)
    if metadata := _metadata(root):
        entries = read_manifest(metadata, columns, domains)
        if len(folders) < 2 or any(x.label or x.mask or x.domain for x in entries):
            return entries
    if splits := _splits(root):
        return _in_splits(splits, columns)
    if columns and not metadata:
        raise ValueError(f"Columns are those of a manifest, and {root} has no metadata.csv.")
    images = [folder for name, folder in folders.items() if name.lower() in IMAGE_FOLDERS]
    tops = [folder for name, folder in folders.items() if name.lower() in MASK_FOLDERS]
    if len(images) == 1 and (tops or len(folders) == 1):
        masks = {path: top for top in tops for path in media(top, arrays=True)}
        return with_masks(_by_patient(images[0]), images[0], masks) if masks else _folder(images[0])
    if not (files := _samples(root)):
        raise ValueError(f"{root} has no class folders, images or audio. {_LAYOUT}")
    names = {folder.name: name for name, folder in folders.items()}
    entries = [Entry(path, names.get(path.parts[len(root.parts)])) for path in files]
    if labelled := [entry for entry in entries if entry.label]:
        _check_classes(root, entries)
    return without_masks(labelled or entries, root)


def _samples(folder: Path) -> list[Path]:
    """List pictures and audio or, if there are none, arrays. Beside those they may be features."""
    return list(media(folder)) or list(media(folder, arrays=True))


def _by_patient(images: Path) -> list[Entry]:
    """List a folder of images whose subfolders are splits, or else patients."""
    entries = []
    for split, top in (_splits(images) or {"": images}).items():
        paths = _samples(top)
        depth = len(Path(os.path.commonpath([x.parent for x in paths] or [top])).parts)
        for path in paths:
            patient = next(iter(path.parent.parts[depth:]), None)
            entries.append(Entry(path, split=split or None, patient=patient))
    if not entries:
        raise ValueError(f"{images} holds no images.")
    return entries


def _metadata(root: Path) -> Path | None:
    """Find a Hugging Face metadata file, which is recognised by its `file_name` column."""
    for path in filter(Path.is_file, (root / "metadata.csv", root / "metadata.jsonl")):
        with path.open("rb") as file:
            if b"file_name" in file.read(4096).lower().replace(b"\0", b""):
                return path
    return None


def _splits(root: Path) -> dict[str, Path]:
    splits = {SPLITS.get(name.lower(), ""): folder for name, folder in subfolders(root).items()}
    return splits if "train" in splits and "" not in splits else {}


def _in_splits(splits: dict[str, Path], columns: Columns | None, domain: str = "") -> list[Entry]:
    """List the files of every split. A validation or test folder may be empty or unlabelled."""
    entries = []
    for split, top in splits.items():
        if not (folder := top / domain).is_dir() or not (split == "train" or _samples(folder)):
            continue
        if split != "train" and len(subfolders(folder)) == 1 and not _metadata(folder):
            entries += [Entry(path, split=split) for path in _samples(folder)]
        else:
            entries += [replace(entry, split=split) for entry in _folder(folder, columns)]
    return entries


def _check_classes(root: Path, entries: list[Entry]) -> None:
    classes, used = subfolders(root), {entry.label for entry in entries}
    if len(classes) == 1:
        fix = "Add another, or give that folder itself to fit without classes."
        raise ValueError(f"{root} has one class, {next(iter(classes))!r}. {fix}")
    if empty := name_some(name for name in classes if name not in used):
        raise ValueError(f"No images or audio in the class {empty} of {root}. Fill or remove it.")
    inner = Counter(name for folder in classes.values() for name in subfolders(folder))
    if sum(count > len(classes) / 2 for count in inner.values()) > 1:
        raise ValueError(
            f"{name_some(classes)} hold the same folders. If they are domains or splits, give one "
            f"of them in place of {root}. If they are classes, list the files in a manifest."
        )
    if loose := [entry.path.name for entry in entries if not entry.label]:
        warn_of_fit(f"Ignored {len(loose)} file(s) outside any class folder: {name_some(loose)}.")


def with_masks(entries: list[Entry], images: Path, masks: dict[Path, Path]) -> list[Entry]:
    """Pair each file below `images` with its mask. `masks` maps each mask to its top folder."""
    root, nested_masks = images.parent, any(path.parent != top for path, top in masks.items())
    # If only the images or only the masks have subfolders, files are paired by name alone.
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
