"""Compute a saliency map for each image of a data set, in batches."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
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
from sdg_transforms.geada.crop.maps import StoredMaps
from sdg_transforms.geada.crop.saliency import classifier_saliency, patch_probabilities

#: A saliency map has GRID × GRID patches. One map and its image's hash take 72 bytes.
GRID = 8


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
        """Compute the maps, in the form that `XCrop` uses and saves."""
        maps = self.compute(find, size)
        # `width` and `thumbnail` are unused. The quantile and the temperature are the paper's.
        architecture = XCropArchitecture(
            images=len(maps.maps), grid=GRID, width=1, thumbnail=8, quantile=0.75, temperature=0.3
        )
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
        from rich.console import Console  # Importing the package leaves rich unloaded.
        from rich.progress import track

        if self.classifier is None and self.augment is not None:
            raise ValueError("augment= goes with classifier=.")
        data = ImageFiles(self.data, self.columns) if isinstance(self.data, Path) else self.data
        images = MapImages(data, find, None if self.classifier is None else size)
        device = pick_device(self.device)
        resnet = _resnet(device) if self.classifier is None else None
        own = torch.Generator()  # The loader would otherwise advance the global one.
        loader = DataLoader(
            images, self.batch_size, num_workers=self.workers, collate_fn=list, generator=own
        )
        keys, maps, unreadable, console = [], [], [], Console(stderr=True)
        for batch in track(loader, "XCrop's maps", console=console, disable=not self.progress):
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
    with torch.device("meta"):
        network = resnet18()
    network.fc = nn.Identity()
    weights = resnet18_weights("give XCrop.for_dataset your own classifier=")
    network.load_state_dict(weights, assign=True)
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
