"""Compute a saliency map for each image of a data set, in batches."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision.models import resnet18
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.devices import pick_device, weight_of
from sdg_transforms._core.messages import name_some, warn
from sdg_transforms.checkpoint.config import Origin, XCropArchitecture
from sdg_transforms.checkpoint.resnet import RESNET_REPOSITORY, resnet18_weights
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.manifests import Columns
from sdg_transforms.geada.crop.map_images import FindImage, ImageFiles, MapImages
from sdg_transforms.geada.crop.maps import StoredMaps, as_bytes, feature_saliency
from sdg_transforms.geada.crop.saliency import (
    ImageClassifier,
    classifier_saliency,
    patch_probabilities,
)

#: A saliency map has GRID × GRID patches. One map and its image's hash take 72 bytes.
GRID = 8


@dataclass(frozen=True)
class MapMaker:
    """The arguments of `XCrop.for_dataset`, kept so that `XCrop.refresh` can use them again."""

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
        images = MapImages(data, find, None if self.classifier is None else size)
        device = pick_device(self.device)
        saliency = (
            partial(self._gradient, device)
            if self.classifier
            else partial(_features, _resnet(device))
        )
        # Its own generator leaves torch's global one untouched.
        loader = DataLoader(
            images,
            self.batch_size,
            num_workers=self.workers,
            collate_fn=list,
            generator=torch.Generator(),
        )
        from rich.console import Console  # Importing the package leaves rich unloaded.
        from rich.progress import track

        keys, maps, unreadable = [], [], []
        shown = {"console": Console(stderr=True), "disable": not self.progress}
        for batch in track(iter(loader), "XCrop's maps", len(loader), **shown):  # type: ignore[arg-type]
            unreadable += [x for x in batch if isinstance(x, str)]
            if found := [x for entry in batch if not isinstance(entry, str) for x in entry]:
                own, pixels, labels = zip(*found, strict=True)
                weights = saliency(torch.stack(pixels), labels)
                if not weights.isfinite().all():
                    raise ValueError("The classifier's gradient is not finite. Has it diverged?")
                keys.append(np.array(own, np.int64))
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
        """Compute the saliency maps, and wrap them as `Weights` that `XCrop` can use and save."""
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

    def _gradient(self, best: torch.device, images: Tensor, labels: Sequence[int]) -> Tensor:
        """Run the classifier where its weights are. A function is tried on each device and dtype."""
        assert self.classifier is not None
        weight, errors = weight_of(self.classifier), []
        places = itertools.product(
            [best, torch.device("cpu")], [torch.float32, torch.bfloat16, torch.float16]
        )
        for device, dtype in places if weight is None else [(weight.device, torch.float32)]:
            try:
                saliency = classifier_saliency(
                    images.to(device, dtype), self.classifier, torch.tensor(labels), self.augment
                )
                return patch_probabilities(saliency, GRID)
            except RuntimeError as error:
                errors.append(error)
        raise errors[0]


def _resnet(device: torch.device) -> nn.Module:
    """Build the pretrained ResNet-18 up to its last feature map, without using random numbers."""
    with torch.device("meta"):
        network = resnet18()
    network.fc = nn.Identity()
    weights = resnet18_weights("give XCrop.for_dataset your own classifier=")
    network.load_state_dict(weights, assign=True)
    return nn.Sequential(*list(network.children())[:-2]).to(device).eval()


@torch.no_grad()
def _features(network: nn.Module, images: Tensor, labels: Sequence[int]) -> Tensor:
    device = next(network.parameters()).device
    images = tvf.normalize(images.to(device), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    features = network(images.contiguous(memory_format=torch.channels_last))
    return feature_saliency(features.float(), GRID)
