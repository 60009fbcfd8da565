"""List folders without hidden and system files, in the same order on every platform."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

#: Formats that may lack a decoder are listed too, so that they are reported and not ignored.
_SUFFIXES = {
    "image": ".jpg .jpeg .jfif .png .bmp .gif .tif .tiff .webp .ppm .pgm .avif .heic",
    "audio": ".wav .flac .ogg .oga .opus .mp3 .aif .aiff .m4a .aac .wma",
}
_HIDDEN = (".", "__MACOSX", "__pycache__", "@eaDir")
#: Maps each common name of a split to "train", "val" or "test".
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val")


@dataclass(frozen=True)
class Entry:
    path: Path
    label: str | None = None
    domain: str | None = None
    mask: Path | None = None
    split: str | None = None
    patient: str | None = None
    #: Whether the file's name ends in a channel number, as nnU-Net's `_0000` does.
    numbered: bool = False
    #: The files of the image's further channels.
    channels: tuple[Path, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.channels


def training_entries(entries: list[Entry], source: Path) -> list[Entry]:
    if not (train := [entry for entry in entries if entry.split in ("train", None)]):
        raise ValueError(f"{source} has validation or test files, and no split called train.")
    return train


def modality_of(path: Path, arrays: bool = False) -> str | None:
    """Return "image", "audio" or None by the suffix. With `arrays`, NIfTI and .npy are images."""
    if arrays and path.name.lower().endswith((".nii", ".nii.gz", ".npy")):
        return "image"
    return next((kind for kind, x in _SUFFIXES.items() if path.suffix.lower() in x.split()), None)


def subfolders(root: Path) -> dict[str, Path]:
    return {_name(path): path for path in _visible(root) if path.is_dir()}


def media(folder: Path, arrays: bool = False) -> Iterator[Path]:
    for path in _visible(folder):
        if path.is_dir():
            yield from media(path, arrays)
        elif modality_of(path, arrays):
            yield path


def list_audio(folder: Path) -> list[Path]:
    return [path for path in media(folder) if modality_of(path) == "audio"]


def _name(path: Path) -> str:
    return unicodedata.normalize("NFC", os.fsencode(path.name).decode(errors="replace"))


def _visible(folder: Path) -> list[Path]:
    return sorted((x for x in folder.iterdir() if not x.name.startswith(_HIDDEN)), key=_name)
