"""List folders without hidden and system files, in the same order on every platform."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from sdg_transforms.samples.kinds import kind_of_file
from sdg_transforms.samples.kinds.waveform import WAVEFORM


def subfolders(root: Path) -> dict[str, Path]:
    return {_name(entry): entry for entry in _visible(root) if entry.is_dir()}


def media(folder: Path, arrays: bool = False, deep: bool = True) -> Iterator[Path]:
    """Yield the paths of a folder's image and audio files, skipping hidden ones.

    With `arrays`, include NIfTI and NumPy files. With `deep`, search the subfolders too.
    """
    for entry in _visible(folder):
        if entry.is_dir():
            yield from media(entry, arrays) if deep else ()
        elif kind_of_file(entry, arrays):
            yield entry


def list_audio(folder: Path) -> list[Path]:
    return [path for path in media(folder) if kind_of_file(path) is WAVEFORM]


def _name(path: Path) -> str:
    return unicodedata.normalize("NFC", os.fsencode(path.name).decode(errors="replace"))


def _visible(folder: Path) -> list[Path]:
    hidden = (".", "__MACOSX", "__pycache__", "@eaDir")
    return sorted(
        (path for path in folder.iterdir() if not path.name.startswith(hidden)), key=_name
    )
