"""Files with what a folder or a manifest says of each."""

from dataclasses import dataclass
from pathlib import Path

#: The usual names of the splits.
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
    #: Whether the name ends in a channel's number, as in nnU-Net, and the further channels' files.
    numbered: bool = False
    channels: tuple[Path, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.channels


def in_split(entries: list[Entry], *splits: str | None) -> list[Entry]:
    """Those of the first of `splits` that has any. None stands for data that is not split."""
    chosen = ([entry for entry in entries if entry.split == split] for split in splits)
    return next(filter(None, chosen), [])


def training_entries(entries: list[Entry], source: Path) -> list[Entry]:
    if not (train := in_split(entries, "train", None)):
        raise ValueError(f"{source} has validation or test files, and no split called train.")
    return train
