"""List the files of a folder or a manifest, with their classes, splits, domains and masks."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from sdg_transforms._core.messages import PLURALS, name_some, warn_of_fit
from sdg_transforms.data.folders import SPLITS, Entry, media, modality_of, subfolders
from sdg_transforms.data.manifests import MANIFEST_SUFFIXES, Columns, read_manifest
from sdg_transforms.data.pairing import IMAGE_FOLDERS, MASK_FOLDERS, with_masks, without_masks

_LAYOUT = "Arrange the files as DATA/<class>/<file>, or as DATA/<file> without classes"


def list_data(root: Path, columns: Columns | None = None, domains: bool = False) -> list[Entry]:
    """List a data set's files with their labels, masks and splits."""
    if not root.exists():
        raise FileNotFoundError(f"No such folder or manifest: {root}.")
    if root.is_file() and root.suffix.lower() not in MANIFEST_SUFFIXES:
        raise NotADirectoryError(
            f"{root} is a file, not a folder or a manifest ({', '.join(MANIFEST_SUFFIXES)}). "
            f"{_LAYOUT}."
        )
    entries = (
        read_manifest(root, columns, domains) if root.is_file() else _folder(root, columns, domains)
    )
    examples = {modality_of(entry.path, arrays=True): entry.path for entry in entries}
    if len(found := sorted(f"{PLURALS[x]} ({file})" for x, file in examples.items() if x)) > 1:
        raise ValueError(f"{root} mixes {' and '.join(found[::-1])}. Keep one kind in a folder.")
    return entries


def list_domains(
    root: Path, columns: Columns | None = None
) -> dict[str, Callable[[], list[Entry]]]:
    """Find the domains in a folder or a manifest, and map each name to a function that lists it."""
    if not root.exists():
        raise FileNotFoundError(f"No such folder or manifest: {root}.")
    if root.is_file() or _metadata(root):
        entries = list_data(root, columns, domains=True)
        if None not in (names := dict.fromkeys(entry.domain for entry in entries)):
            return {str(x): partial(list, [e for e in entries if e.domain == x]) for x in names}
        if root.is_file():
            raise ValueError(
                f"{root} has no column of domains. Call it domain, or name it with --column "
                "domain=NAME (columns= in Python)."
            )
    splits = _splits(root)
    if splits and all(subfolders(x) for x in subfolders(splits["train"]).values()):
        names = dict.fromkeys(x for folder in splits.values() for x in subfolders(folder))
        return {
            str(x): partial(_in_splits, {k: v / str(x) for k, v in splits.items()}, columns)
            for x in names
        }
    if splits:
        warn_of_fit(
            f"{name_some(subfolders(root))} in {root} are the splits of one domain, so the result "
            "says nothing of other domains. Arrange the files as DATA/<domain>/<class>/<file>."
        )
    folders = subfolders(root)
    if not any(subfolders(x) or _metadata(x) for x in folders.values()):
        return {}
    return {name: partial(list_data, folder, columns) for name, folder in folders.items()}


def _folder(root: Path, columns: Columns | None, domains: bool = False) -> list[Entry]:
    folders = subfolders(root)
    if metadata := _metadata(root):
        entries = read_manifest(metadata, columns, domains)
        if len(folders) < 2 or any(x.label or x.mask or x.domain for x in entries):
            return entries
    if splits := _splits(root):
        return _in_splits(splits, columns)
    if columns and not metadata:
        raise ValueError(f"Columns are those of a manifest, and {root} has no metadata.csv.")
    # Arrays beside images or audio are often features, so read them only if there is nothing else.
    arrays = next(media(root), None) is None
    images, masks = (
        [folder for name, folder in folders.items() if name.lower() in usual]
        for usual in (IMAGE_FOLDERS, MASK_FOLDERS)
    )
    if len(images) == 1 and masks:
        return _beside_masks(images[0], masks)
    if len(images) == len(folders) == 1:
        return _folder(images[0], None)
    loose = list(media(root, arrays, deep=False))
    classes = {name: list(media(folder, arrays)) for name, folder in folders.items()}
    if not any(classes.values()):
        if not loose:
            raise ValueError(
                f"{root} has no class folders with images or audio, and no such files. {_LAYOUT}."
            )
        return without_masks([Entry(path) for path in loose], root)
    _check_classes(root, classes, loose)
    return without_masks([Entry(x, name) for name, files in classes.items() for x in files], root)


def _beside_masks(images: Path, masks: list[Path]) -> list[Entry]:
    """List the images in the folder `images`, each paired with its mask from the folders `masks`.

    Subfolders such as train and test are read as splits, and any others as one for each patient.
    """
    files = {path: folder for folder in masks for path in media(folder, arrays=True)}
    if not files:
        return _folder(images, None)
    arrays, entries = next(media(images), None) is None, []
    for split, top in (_splits(images) or {"": images}).items():
        paths = list(media(top, arrays))
        depth = len(Path(os.path.commonpath([x.parent for x in paths] or [top])).parts)
        for path in paths:
            patient = next(iter(path.parent.parts[depth:]), None)
            entries.append(Entry(path, split=split or None, patient=patient))
    if not entries:
        raise ValueError(f"{images} holds no images.")
    return with_masks(entries, images, files)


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


def _in_splits(splits: dict[str, Path], columns: Columns | None) -> list[Entry]:
    """List the files of every split. A validation or test folder may be empty or unlabelled."""
    return [
        replace(entry, split=split)
        for split, folder in splits.items()
        if folder.is_dir() and (split == "train" or next(media(folder, arrays=True), None))
        for entry in (_folder(folder, columns) if split == "train" else _held_out(folder, columns))
    ]


def _held_out(folder: Path, columns: Columns | None) -> list[Entry]:
    if len(subfolders(folder)) == 1 and not _metadata(folder):
        return [Entry(path) for path in media(folder, arrays=True)]
    return _folder(folder, columns)


def _check_classes(root: Path, classes: dict[str, list[Path]], loose: list[Path]) -> None:
    if len(classes) == 1:
        raise ValueError(
            f"{root} has one class, {next(iter(classes))!r}. Add another, or give that folder "
            "itself to fit without classes."
        )
    if empty := [name for name, files in classes.items() if not files]:
        raise ValueError(
            f"No images or audio in the class folder {name_some(empty)} of {root}. Add files, or "
            "remove the folder."
        )
    if loose:
        names = name_some(path.name for path in loose)
        warn_of_fit(f"Ignored {len(loose)} file(s) outside any class folder: {names}.")
    inner = Counter(name for folder in subfolders(root).values() for name in subfolders(folder))
    if sum(count > len(classes) / 2 for count in inner.values()) > 1:
        warn_of_fit(
            f"The classes are {name_some(classes)}, and they hold the same folders. If they "
            f"are domains or splits, give one of them in place of {root}."
        )
