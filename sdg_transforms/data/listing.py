"""List the files of a folder or a manifest, with their classes, splits, domains and masks."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from sdg_transforms._core.messages import name_some, warn_of_fit
from sdg_transforms.data.folders import SPLITS, Entry, media, modality_of, subfolders
from sdg_transforms.data.manifests import MANIFEST_SUFFIXES, Columns, read_manifest
from sdg_transforms.data.pairing import IMAGE_FOLDERS, MASK_FOLDERS, with_masks, without_masks

_LAYOUT = "Arrange the files as DATA/<class>/<file>, or as DATA/<file> without classes."


def list_data(root: Path, columns: Columns | None = None, domains: bool = False) -> list[Entry]:
    """List a data set's files with their labels, masks and splits."""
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
    """Map "train", "val" and "test" to the subfolders of `root` that hold those splits."""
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
