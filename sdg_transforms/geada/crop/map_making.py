"""Compute a saliency map for each image of a data set, read exactly as training will see it."""

import copy
import itertools
import os
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ExifTags, Image, ImageOps
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset
from torchvision.models import resnet18
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.checks import check_image, integer
from sdg_transforms._core.imaging import resize
from sdg_transforms._core.messages import name_some, warn
from sdg_transforms._core.tensors import pick_device, weight_of
from sdg_transforms.checkpoint.config import RESNET_REPOSITORY, Origin, XCropArchitecture
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.dataset import Columns
from sdg_transforms.data.folders import training_entries
from sdg_transforms.data.items import label_of
from sdg_transforms.data.listing import list_data
from sdg_transforms.geada.crop.maps import StoredMaps, fingerprints
from sdg_transforms.geada.crop.saliency import classifier_saliency, patch_probabilities
from sdg_transforms.inputs.images import ImageBatch

#: A function that finds the image in a data set's entry.
FindImage = Callable[[Any], ImageBatch]
#: A saliency map has GRID × GRID patches. One map and its image's hash take 72 bytes.
GRID = 8
_UNUSED_OR_PUBLISHED: Any = {"width": 1, "thumbnail": 8, "quantile": 0.75, "temperature": 0.3}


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
    """Training files. Classes are numbered as in `ImageFolder`, unless a manifest numbers them."""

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
        self.channels = max(x.channels for x in first) if self.for_classifier else 3

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> list[tuple[int, Tensor, int]] | str:
        entries = self.data.read(index) if isinstance(self.data, ImageFiles) else [self.data[index]]
        if not entries:
            return str(self.data.entries[index].path)
        number = label_of(entries[0]) if self.for_classifier else 0
        if not isinstance(number, int):
            raise ValueError(
                f"classifier= needs a class number, and image {index} has {number!r:.60}. "
                "Give class folders or (image, int) pairs, or leave classifier= out."
            )
        batches = map(self.find, entries)
        pairs = (zip(fingerprints(x), self._resized(x), strict=True) for x in batches)
        return [(key, image, number) for each in pairs for key, image in each]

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


@dataclass(frozen=True)
class MapMaker:
    """The arguments of `XCrop.for_dataset`, kept so that `XCrop.refresh` can use them again."""

    data: Any = None
    classifier: Any = None
    augment: Callable[[Tensor], Tensor] | None = None
    columns: Columns | None = None
    batch_size: int = 32
    device: str | torch.device | None = None
    workers: int = 0
    progress: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as empty, so that no worker or file gets a copy of the data or the model."""
        return MapMaker, ()

    def weights(self, find: FindImage, size: tuple[int, ...]) -> Weights[XCropArchitecture]:
        maps = self.compute(find, size)
        architecture = XCropArchitecture(images=len(maps.maps), grid=GRID, **_UNUSED_OR_PUBLISHED)
        name = self.data.name if isinstance(self.data, Path) else type(self.data).__name__
        origin = Origin(
            data=name.encode(errors="replace").decode(),
            terms="Not stated. The terms of the source data may apply to these maps.",
            samples=len(maps.maps),
            size=min(max(*size, 8), 1024),
            pretrained_network=RESNET_REPOSITORY if self.classifier is None else None,
        )
        return Weights(maps, architecture, origin)

    def compute(self, find: FindImage, size: tuple[int, ...]) -> StoredMaps:
        """Compute the map of each entry's image, which a classifier gets at `size`, (H, W)."""
        from sdg_transforms.data.progress import Progress  # Importing rich takes time.

        if self.classifier is None and self.augment is not None:
            raise ValueError("augment= goes with classifier=.")
        data = ImageFiles(self.data, self.columns) if isinstance(self.data, Path) else self.data
        images = MapImages(data, find, None if self.classifier is None else size)
        device = pick_device(self.device)
        resnet = _resnet(device) if self.classifier is None else None
        count = integer("batch_size", self.batch_size, 1)
        workers = integer("workers", self.workers, 0)
        own = torch.Generator()  # The loader would otherwise advance the global one.
        loader = DataLoader(images, count, num_workers=workers, collate_fn=list, generator=own)
        keys, maps, unreadable = [], [], []
        for batch in Progress(self.progress).track(loader, "XCrop's maps"):
            unreadable += [x for x in batch if isinstance(x, str)]
            if found := [x for entry in batch if not isinstance(entry, str) for x in entry]:
                hashes, pixels, labels = torch.utils.data.default_collate(found)
                if resnet is None:
                    weights = self._gradient(pixels, labels, device)
                else:
                    weights = feature_saliency(resnet, pixels.to(device))
                if not weights.isfinite().all():
                    raise ValueError("The classifier's gradient is not finite. Has it diverged?")
                keys.append(hashes.numpy())
                maps.append((255 * weights / weights.amax(1, True)).round().byte().cpu().numpy())
        listed = f"{len(unreadable)} unreadable file(s): {name_some(unreadable)}"
        if not keys:
            raise ValueError(f"Found only {listed}. Give what Pillow cannot open as a Dataset.")
        if unreadable:
            warn(f"XCrop made no map for {listed}.")
        return StoredMaps.of(np.concatenate(keys), np.concatenate(maps), GRID)

    def _gradient(self, images: Tensor, labels: Tensor, best: torch.device) -> Tensor:
        """Run a module where its weights are, and a function wherever it accepts the images."""
        weight, errors = weight_of(self.classifier), []
        devices = [best, torch.device("cpu")] if weight is None else [weight.device]
        dtypes = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
        for device, dtype in itertools.product(devices, dtypes if weight is None else dtypes[:1]):
            try:
                moved = images.to(device, dtype)
                saliency = classifier_saliency(moved, self.classifier, labels, self.augment)
                return patch_probabilities(saliency, GRID)
            except (RuntimeError, TypeError) as error:  # MPS raises the second for float64.
                errors.append(error)
        raise errors[0]


def _resnet(device: torch.device) -> nn.Module:
    """Build the pretrained ResNet-18 up to its last feature map, without using random numbers."""
    from sdg_transforms.checkpoint.hub import resnet18_weights  # The client is slow to import.

    with torch.device("meta"):
        network = resnet18()
    weights = resnet18_weights("give XCrop.for_dataset your own classifier=")
    network.load_state_dict(weights, strict=False, assign=True)  # They lack the head.
    return nn.Sequential(*list(network.children())[:-2]).to(device).eval()


@torch.no_grad()
def feature_saliency(network: nn.Module, images: Tensor) -> Tensor:
    """Weight the patches of `images` by an ImageNet network's mean feature: (B, GRID²)."""
    images = tvf.normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    features = network(images.contiguous(memory_format=torch.channels_last)).float()
    maps = F.interpolate(features.mean(1, True), (GRID, GRID), mode="bilinear").flatten(1)
    low, high = maps.aminmax(dim=1, keepdim=True)
    # A higher power misses fewer subjects, but varies the crops less.
    return torch.where(high > low, (maps - low) / (high - low), 1.0) ** 6
