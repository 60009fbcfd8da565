"""Compute a saliency map for each image of a data set, in batches."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.models import resnet18
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.messages import name_some, warn
from sdg_transforms.checkpoint.config import Origin, XCropArchitecture
from sdg_transforms.checkpoint.resnet import RESNET_REPOSITORY, resnet18_weights
from sdg_transforms.data.manifests import Columns
from sdg_transforms.nn.xcrop.maps import StoredMaps, as_bytes, feature_saliency
from sdg_transforms.nn.xcrop.patches import patch_probabilities
from sdg_transforms.nn.xcrop.saliency import ImageClassifier, device_of
from sdg_transforms.samples.kinds.base import InputOptions
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.values import to_float
from sdg_transforms.transforms.crop.fingerprints import fingerprints
from sdg_transforms.transforms.crop.map_images import ImageFiles, label_of
from sdg_transforms.transforms.crop.sources import classifier_saliency
from sdg_transforms.transforms.weights import Weights

#: A saliency map has GRID × GRID patches. One map and its image's hash take 72 bytes.
GRID = 8
#: The default network sees each image squeezed to this size.
_RESNET_SIZE = (160, 160)
_IMAGENET_MEAN, _IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
#: This many of a data set's entries are read twice, to notice a random transform.
_PROBES = 12

#: A function that finds the image in a data set's entry, and returns it with its input options.
FindImage = Callable[[Any], tuple[Any, InputOptions]]


@dataclass(frozen=True)
class MapMaker:
    """Compute a saliency map for each image of a data set.

    The fields are the arguments of `XCrop.for_dataset`, kept so that `XCrop.refresh` can compute
    the maps again.
    """

    data: Any = None
    classifier: ImageClassifier | None = None
    augment: Callable[[Tensor], Tensor] | None = None
    columns: Columns | None = None
    batch_size: int = 32
    device: str | torch.device | None = None
    workers: int = 0
    progress: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as empty, so that no worker or file gets a copy of the data or the model."""
        return MapMaker, ()

    @property
    def data_name(self) -> str:
        name = self.data.name if isinstance(self.data, Path) else type(self.data).__name__
        return name.encode(errors="replace").decode()

    def compute(self, find: FindImage, size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return each image's int64 hash, (N,), and its flattened uint8 saliency map, (N, GRID²).

        `find` extracts the image from a data set's entry. A classifier gets the images resized to
        `size`, (H, W), on its own device if it has one.
        """
        if self.classifier is None and self.augment is not None:
            raise ValueError("augment= goes with classifier=.")
        data = ImageFiles(self.data, self.columns) if isinstance(self.data, Path) else self.data
        reader = _Reader(data, find, None if self.classifier is None else size)
        device = device_of(self.classifier) or pick_device(self.device)
        saliency = (
            partial(_features, _resnet(device)) if self.classifier is None else self._gradient
        )
        loader = DataLoader(
            reader,
            self.batch_size,
            num_workers=self.workers,
            collate_fn=_collate,
            generator=torch.Generator(),  # Leave torch's global generator untouched.
        )
        from rich.console import Console  # Importing the package leaves rich unloaded.
        from rich.progress import track

        keys, maps, unreadable = [], [], []
        shown = {"console": Console(stderr=True), "disable": not self.progress}
        for batch in track(iter(loader), "XCrop's maps", len(loader), **shown):  # type: ignore[arg-type]
            unreadable += batch.unreadable
            if batch.keys:
                weights = saliency(batch.images.to(device), batch.labels)
                if not weights.isfinite().all():
                    raise ValueError("The classifier's gradient is not finite. Has it diverged?")
                keys.append(np.array(batch.keys, np.int64))
                maps.append(as_bytes(weights).cpu().numpy())
        listed = (
            f"{len(unreadable)} unreadable file(s) in {self.data_name}: {name_some(unreadable)}"
        )
        if not keys:
            raise ValueError(f"Found only {listed}. Give what Pillow cannot open as a Dataset.")
        if unreadable:
            warn(f"XCrop made no map for {listed}.")
        return np.concatenate(keys), np.concatenate(maps)

    def weights(self, find: FindImage, size: tuple[int, ...]) -> Weights[XCropArchitecture]:
        """Compute the saliency maps, and wrap them as `Weights` that `XCrop` can use and save.

        `find` extracts the image from a data set's entry, and `size` is the crop's output (H, W).
        """
        maps = StoredMaps.of(*self.compute(find, size), GRID)
        # `width` and `thumbnail` are unused. The quantile and the temperature are the paper's, and
        # apply when a call gives its own saliency.
        architecture = XCropArchitecture(
            images=len(maps.maps), grid=GRID, width=1, thumbnail=8, quantile=0.75, temperature=0.3
        )
        origin = Origin(
            data=self.data_name,
            terms="Not stated. The terms of the source data may apply to these maps.",
            samples=len(maps.maps),
            size=min(max(*size, 8), 1024),
            pretrained_network=RESNET_REPOSITORY if self.classifier is None else None,
        )
        return Weights(maps, architecture, origin)

    def _gradient(self, images: Tensor, labels: list[int]) -> Tensor:
        assert self.classifier is not None
        saliency = classifier_saliency(images, self.classifier, torch.tensor(labels), self.augment)
        return patch_probabilities(saliency, GRID)


def _resnet(device: torch.device) -> nn.Module:
    """Build the pretrained ResNet-18 up to its last feature map, without using random numbers."""
    with torch.device("meta"):
        network = resnet18()
    network.fc = nn.Identity()
    weights = resnet18_weights("give XCrop.for_dataset your own classifier=")
    network.load_state_dict(weights, assign=True)
    return nn.Sequential(*list(network.children())[:-2]).to(device).eval()


@torch.no_grad()
def _features(network: nn.Module, images: Tensor, labels: list[int]) -> Tensor:
    images = tvf.normalize(images, _IMAGENET_MEAN, _IMAGENET_STD)
    features = network(images.contiguous(memory_format=torch.channels_last))
    return feature_saliency(features.float(), GRID)


class _Read(NamedTuple):
    """Images loaded from a data set, resized and ready for computing their saliency maps.

    `keys` has each image's hash, `labels` its class number (only if a classifier needs it), and
    `unreadable` the paths of the files that could not be decoded.
    """

    keys: list[int]
    images: Tensor
    labels: list[int]
    unreadable: list[str]


def _collate(reads: list[_Read]) -> _Read:
    return _Read(
        [key for read in reads for key in read.keys],
        torch.cat([read.images for read in reads]),
        [label for read in reads for label in read.labels],
        [name for read in reads for name in read.unreadable],
    )


class _Reader(Dataset[_Read]):
    """A data set that loads, hashes and resizes the images of `data`, for computing saliency maps.

    `find` extracts the image from an entry. `size` is the (H, W) that the user's classifier takes,
    or None if the default ResNet makes the maps.
    """

    def __init__(self, data: Any, find: FindImage, size: tuple[int, ...] | None) -> None:
        if not len(data):
            raise ValueError("The data set is empty.")
        self.data, self.find, self.for_classifier = data, find, size is not None
        self.size, self.channels = list(size or _RESNET_SIZE), 3
        if isinstance(data, ImageFiles):
            return
        probes = [index % len(data) for index in range(_PROBES)]
        first, second = ([find(data[index]) for index in probes] for _ in range(2))
        if [fingerprints(*x) for x in first] != [fingerprints(*x) for x in second]:
            raise ValueError(
                "The data set gives other pixels each time an image is read, so XCrop could not "
                "recognise them. Give it their folder, or a second data set that has no random "
                "transforms. This crop is a random transform too."
            )
        if self.for_classifier:
            self.channels = max(ImageBatch(*x).axes.channels for x in first)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> _Read:
        if isinstance(self.data, ImageFiles):
            entries, label = self.data.read(index)
        else:
            entries = [self.data[index]]
            label = label_of(entries[0])
        if not entries:
            name = str(self.data.entries[index].path)
            return _Read([], torch.empty(0, self.channels, *self.size), [], [name])
        found = [self.find(entry) for entry in entries]
        keys = [key for x in found for key in fingerprints(*x)]
        labels = [_class_number(label, index)] * len(keys) if self.for_classifier else []
        return _Read(keys, torch.cat([self._resized(ImageBatch(*x)) for x in found]), labels, [])

    def _resized(self, batch: ImageBatch) -> Tensor:
        """Resize the images in `batch` to the network's input: floats (N, channels, *size).

        A video or a volume is represented by its middle frame.
        """
        batch.check()
        frames = batch.samples.detach().narrow(1, batch.samples.shape[1] // 2, 1)
        scaling = batch.scaling(frames)
        # A classifier takes floats in the data's own units, which may be normalised.
        as_given = self.for_classifier and frames.is_floating_point()
        if not as_given and (frames.dtype != torch.uint8 or scaling.low is not None):
            frames = scaling.to_float(frames)
        images = to_float(tvf.resize(frames[:, 0].float() if as_given else frames[:, 0], self.size))
        if images.shape[1] < self.channels:
            return images[:, :1].expand(-1, self.channels, -1, -1)
        return images[:, : self.channels]


def _class_number(label: Any, index: int) -> int:
    try:
        return operator.index(label)
    except TypeError:
        raise ValueError(
            f"classifier= needs each image's class number, and image {index} has {label!r:.60}. "
            "Give class folders, a manifest with labels, or (image, int) pairs; or leave "
            "classifier= out, which needs no labels."
        ) from None
