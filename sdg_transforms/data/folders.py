"""Listing a class folder as people keep it."""

import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sdg_transforms._core.messages import FitWarning, name_some
from sdg_transforms.samples.kinds import kind_of_file
from sdg_transforms.samples.kinds.waveform import WAVEFORM

_LAYOUT = "Arrange the files as DATA/<class>/<file>"


def list_classes(root: Path) -> dict[str, list[Path]]:
    """Each class's image or audio files, in an order that is the same on every system."""
    if not root.exists():
        raise FileNotFoundError(f"No such folder: {root}.")
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is a file, not a folder. {_LAYOUT}.")
    classes = {name: list(_media(folder)) for name, folder in subfolders(root).items()}
    if not classes:
        raise ValueError(f"{root} has no class folders. {_LAYOUT}.")
    if len(classes) == 1:
        raise ValueError(
            f"{root} has one class, {next(iter(classes))!r}, and a fit needs two or more. "
            f"{_LAYOUT}, and give DATA itself."
        )
    if empty := [name for name, files in classes.items() if not files]:
        raise ValueError(
            f"No images or audio in the class folder {name_some(empty)} of {root}. Add files, or "
            "remove the folder."
        )
    examples = {kind_of_file(file): file for files in classes.values() for file in files}
    if len(examples) > 1:
        found = sorted((f"{x.plural} ({file})" for x, file in examples.items() if x), reverse=True)
        raise ValueError(f"{root} mixes {' and '.join(found)}. Keep one kind in a folder.")
    if loose := [entry.name for entry in _visible(root) if entry.is_file() and kind_of_file(entry)]:
        message = f"Ignored {len(loose)} file(s) outside any class folder: {name_some(loose)}."
        warnings.warn(message, FitWarning, stacklevel=2)
    inner = Counter(name for folder in subfolders(root).values() for name in subfolders(folder))
    if sum(count > len(classes) / 2 for count in inner.values()) > 1:
        message = (
            f"The classes are {name_some(classes)}, and they hold the same folders. If they "
            f"are domains or splits, give one of them in place of {root}."
        )
        warnings.warn(message, FitWarning, stacklevel=2)
    return classes


def subfolders(root: Path) -> dict[str, Path]:
    return {_name(entry): entry for entry in _visible(root) if entry.is_dir()}


def list_audio(folder: Path) -> list[Path]:
    return [path for path in _media(folder) if kind_of_file(path) is WAVEFORM]


def _name(path: Path) -> str:
    return unicodedata.normalize("NFC", os.fsencode(path.name).decode(errors="replace"))


def _visible(folder: Path) -> list[Path]:
    litter = (".", "__MACOSX", "__pycache__", "@eaDir")
    return sorted(
        (path for path in folder.iterdir() if not path.name.startswith(litter)), key=_name
    )


def _media(folder: Path) -> Iterator[Path]:
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _media(entry)
        elif kind_of_file(entry):
            yield entry
