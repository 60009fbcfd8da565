"""List folders without hidden and system files, in the same order on every platform."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sdg_transforms.data.files.audio import AUDIO_SUFFIXES
from sdg_transforms.data.files.images import ARRAY_SUFFIXES, IMAGE_SUFFIXES

#: Maps each common name of a split to "train", "val" or "test".
SPLITS = {
    name: split
    for split, names in {
        "train": ("train", "training"),
        "val": ("val", "valid", "validation", "dev", "eval"),
        "test": ("test", "testing"),
    }.items()
    for name in names
}


@dataclass(frozen=True)
class Entry:
    path: Path
    label: str | None = None
    domain: str | None = None
    mask: Path | None = None
    #: "train", "val" or "test".
    split: str | None = None
    patient: str | None = None
    #: Whether the file's name ends in a channel number, as nnU-Net's `_0000` does.
    numbered: bool = False
    #: The files of the image's further channels.
    channels: tuple[Path, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.channels


def in_split(entries: list[Entry], *splits: str | None) -> list[Entry]:
    """Return the entries of the first split in `splits`, such as "train", that has any."""
    chosen = ([entry for entry in entries if entry.split == split] for split in splits)
    return next(filter(None, chosen), [])


def training_entries(entries: list[Entry], source: Path) -> list[Entry]:
    if not (train := in_split(entries, "train", None)):
        raise ValueError(f"{source} has validation or test files, and no split called train.")
    return train


def modality_of(path: Path, arrays: bool = False) -> str | None:
    """Return "image", "audio" or None by the suffix. With `arrays`, NIfTI and .npy are images."""
    if path.suffix.lower() in IMAGE_SUFFIXES or (
        arrays and path.name.lower().endswith(ARRAY_SUFFIXES)
    ):
        return "image"
    return "audio" if path.suffix.lower() in AUDIO_SUFFIXES else None


def subfolders(root: Path) -> dict[str, Path]:
    return {_name(entry): entry for entry in _visible(root) if entry.is_dir()}


def media(folder: Path, arrays: bool = False, deep: bool = True) -> Iterator[Path]:
    """Yield the paths of a folder's image and audio files, skipping hidden ones."""
    for entry in _visible(folder):
        if entry.is_dir():
            yield from media(entry, arrays) if deep else ()
        elif modality_of(entry, arrays):
            yield entry


def list_audio(folder: Path) -> list[Path]:
    return [path for path in media(folder) if modality_of(path) == "audio"]


def _name(path: Path) -> str:
    return unicodedata.normalize("NFC", os.fsencode(path.name).decode(errors="replace"))


def _visible(folder: Path) -> list[Path]:
    hidden = (".", "__MACOSX", "__pycache__", "@eaDir")
    return sorted(
        (path for path in folder.iterdir() if not path.name.startswith(hidden)), key=_name
    )
