"""Read the images that `XCrop.for_dataset` makes maps for, exactly as training will see them."""

import copy
import operator
import os
from collections.abc import Callable, Mapping, Sized
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, Subset

from sdg_transforms._core.imaging import resize
from sdg_transforms._core.limits import check_image
from sdg_transforms.data.folders import training_entries
from sdg_transforms.data.listing import list_data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.geada.crop.maps import fingerprints
from sdg_transforms.inputs.images import ImageBatch

#: A function that finds the image in a data set's entry.
FindImage = Callable[[Any], ImageBatch]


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

    Classes are numbered as in `ImageFolder`, unless a manifest's labels are all whole numbers.
    """

    def __init__(self, root: Path, columns: Columns | None) -> None:
        self.entries = training_entries(list_data(root, columns), root)
        names = sorted({entry.label for entry in self.entries if entry.label is not None})
        numbered = root.is_file() and all(name.isdecimal() for name in names)
        self.numbers: dict[Any, int] = {x: int(x) if numbered else n for n, x in enumerate(names)}

    def __len__(self) -> int:
        return len(self.entries)

    def read(self, index: int) -> list[tuple[Image.Image, int | None]]:
        """Decode a file to (picture, class number) pairs. An unreadable file gives none.

        A photo with an EXIF rotation gives two, because some loaders apply it and some do not.
        """
        entry = self.entries[index]
        try:
            with Image.open(entry.path) as image:
                check_image(image.size)
                pictures = [image.copy()]
                if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                    pictures.append(ImageOps.exif_transpose(image))
        except Exception:  # Decoders raise nearly every type on damaged files.
            return []
        return [(picture, self.numbers.get(entry.label)) for picture in pictures]


class MapImages(Dataset[Any]):
    """The images of `data` as lists of (fingerprint, resized image, class), or a bad file's name.

    `size` is the (H, W) that the user's classifier takes, or None for the default ResNet.
    """

    def __init__(self, data: Any, find: FindImage, size: tuple[int, ...] | None) -> None:
        if not len(data):
            raise ValueError("The data set is empty.")
        self.data, self.find, self.for_classifier = data, find, size is not None
        self.size, self.channels = size or (160, 160), 3
        if isinstance(data, ImageFiles):
            return
        first, second = ([find(data[n % len(data)]) for n in range(12)] for _ in range(2))
        if list(map(fingerprints, first)) != list(map(fingerprints, second)):
            raise ValueError(
                "The data set gives other pixels each time an image is read, so XCrop could not "
                "recognise them. Give it their folder, or a second data set that has no random "
                "transforms. This crop is a random transform too."
            )
        if self.for_classifier:
            self.channels = max(x.channels for x in first)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> list[tuple[int, Tensor, int]] | str:
        entries = self.data.read(index) if isinstance(self.data, ImageFiles) else [self.data[index]]
        if not entries:
            return str(self.data.entries[index].path)
        number = _class_number(entries[0], index) if self.for_classifier else 0
        return [
            (key, image, number)
            for batch in map(self.find, entries)
            for key, image in zip(fingerprints(batch), self._resized(batch), strict=True)
        ]

    def _resized(self, batch: ImageBatch) -> Tensor:
        batch.check()
        frames = batch.samples.detach().narrow(1, batch.samples.shape[1] // 2, 1)
        # A classifier takes floats in the data's own units, which may be normalised.
        as_given = self.for_classifier and frames.is_floating_point()
        floats = frames.float() if as_given else batch.scaling(frames).clamped(frames)
        images = resize(floats[:, 0], self.size)
        if images.shape[1] < self.channels:
            return images[:, :1].expand(-1, self.channels, -1, -1)
        return images[:, : self.channels]


def _class_number(entry: Any, index: int) -> int:
    """Read the label of a data set's entry, which is `(image, label)` or a dict."""
    label: Any = entry[1] if isinstance(entry, tuple | list) and len(entry) > 1 else None
    if isinstance(entry, Mapping):
        label = next((entry[key] for key in ("label", "labels", "target") if key in entry), None)
    try:
        return operator.index(label)
    except TypeError:
        raise ValueError(
            f"classifier= needs each image's class number, and image {index} has {label!r:.60}. "
            "Give class folders, a manifest with labels, or (image, int) pairs; or leave "
            "classifier= out, which needs no labels."
        ) from None
