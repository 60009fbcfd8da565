"""Read the images that `XCrop.for_dataset` makes maps for, exactly as training will see them."""

import copy
import os
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageOps
from torch.utils.data import Dataset, IterableDataset, Subset

from sdg_transforms._core.limits import check_pixels
from sdg_transforms.data.entries import training_entries
from sdg_transforms.data.listing import list_data
from sdg_transforms.data.manifests import Columns

Data = str | os.PathLike[str] | Dataset[Any] | Sequence[Any]


def snapshot(data: Any) -> Any:
    """Make a path absolute, or shallow-copy a data set in case its `transform` changes later."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser().absolute()
    indexed = isinstance(data, Sized) and hasattr(data, "__getitem__")
    if not indexed or isinstance(data, IterableDataset | Mapping):
        raise TypeError(
            "XCrop takes a folder, a manifest or a Dataset with a length, not "
            f"{type(data).__name__}. For a DataLoader, pass its .dataset; for a dict of splits, "
            "the training split."
        )
    if type(data) is Subset:
        return Subset(snapshot(data.dataset), data.indices)
    return copy.copy(data) if "transform" in getattr(data, "__dict__", ()) else data


class ImageFiles:
    """The training images of a folder, or of a manifest (a table that lists the files).

    Classes are numbered in the order of their names, as in `ImageFolder`. If a manifest's labels
    are all whole numbers, they are used as they are.
    """

    def __init__(self, root: Path, columns: Columns | None) -> None:
        self.entries = training_entries(list_data(root, columns), root)
        names = sorted({entry.label for entry in self.entries if entry.label is not None})
        numbered = root.is_file() and all(name.isdecimal() for name in names)
        self.numbers: dict[str | None, int] = {
            name: int(name) if numbered else number for number, name in enumerate(names)
        }

    def __len__(self) -> int:
        return len(self.entries)

    def read(self, index: int) -> tuple[list[Image.Image], int | None]:
        """Decode a file to its pictures and class number. An unreadable file has no pictures.

        A photo with an EXIF rotation gives two, because some loaders apply it and some do not.
        """
        entry = self.entries[index]
        try:
            with Image.open(entry.path) as image:
                check_pixels(image.height, image.width)
                pictures = [image.copy()]
                if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                    pictures.append(ImageOps.exif_transpose(image))
        except Exception:  # Decoders raise nearly every type on damaged files.
            return [], None
        return pictures, self.numbers.get(entry.label)


def label_of(entry: Any) -> Any:
    """Return the label of a data set's entry, `(image, label)` or a dict, or else None."""
    if isinstance(entry, Mapping):
        return next((entry[key] for key in ("label", "labels", "target") if key in entry), None)
    return entry[1] if isinstance(entry, tuple | list) and len(entry) > 1 else None
