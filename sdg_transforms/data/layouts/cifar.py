"""Read CIFAR, and its published test sets of corruptions."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import StackDataset
from torchvision import datasets

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.data.loading import from_dataset

_GROUPS = {
    "noise": ["gaussian_noise", "shot_noise", "impulse_noise"],
    "blur": ["defocus_blur", "glass_blur", "motion_blur", "zoom_blur"],
    "weather": ["snow", "frost", "fog", "brightness"],
    "digital": ["contrast", "elastic_transform", "pixelate", "jpeg_compression"],
}
CORRUPTIONS = {f"{group}/{name}": name for group, names in _GROUPS.items() for name in names}


def cifar10_c(root: Path) -> Domains:
    return _published(root, 10, "cifar-10-batches-py", "https://zenodo.org/records/2535967")


def cifar100_c(root: Path) -> Domains:
    return _published(root, 100, "cifar-100-python", "https://zenodo.org/records/3555552")


def _published(root: Path, classes: int, clean: str, origin: str) -> Domains:
    folder, dataset = f"CIFAR-{classes}-C", f"CIFAR{classes}"
    require(root / clean, dataset, f"torchvision.datasets.{dataset}(DATA, download=True)", clean)
    layout = f"{folder}/<corruption>.npy, beside labels.npy"

    def array(name: str) -> Any:
        return np.load(require(root / folder / f"{name}.npy", folder, origin, layout), "r")

    def target(name: str) -> SampleSet:
        return from_dataset(StackDataset(array(name), array("labels")))

    def source() -> SampleSet:
        try:
            return from_dataset(getattr(datasets, dataset)(root))
        except RuntimeError as error:
            raise ValueError(f"Cannot read {root / clean}: {error}") from error

    targets: dict[str, Loader] = {key: partial(target, name) for key, name in CORRUPTIONS.items()}
    return Domains({dataset.lower(): cache(source)}, targets)
