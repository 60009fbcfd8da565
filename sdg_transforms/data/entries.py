"""Record a data set's files with their labels, domains, masks and splits, before any is read."""

from dataclasses import dataclass
from pathlib import Path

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
    """Return the entries of the first split in `splits`, such as "train", that has any.

    A None in `splits` selects the entries that belong to no split.
    """
    chosen = ([entry for entry in entries if entry.split == split] for split in splits)
    return next(filter(None, chosen), [])


def training_entries(entries: list[Entry], source: Path) -> list[Entry]:
    if not (train := in_split(entries, "train", None)):
        raise ValueError(f"{source} has validation or test files, and no split called train.")
    return train
