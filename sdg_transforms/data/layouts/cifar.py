"""CIFAR under corruptions: the published test sets, and generated stand-ins."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import StackDataset
from torchvision import datasets

from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.seeding import seeded
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.data.loading import from_dataset, from_folder
from sdg_transforms.samples.kinds.base import Item
from sdg_transforms.samples.kinds.image import square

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


def generated(root: Path) -> Domains:
    """List CIFAR-10 as the training domain, and a test domain for each ImageNet-C corruption.

    The test images are corrupted as they are read, at severities 1 to 3. They are not the images of
    CIFAR-10-C.
    """
    origin = "torchvision.datasets.CIFAR10, saved as PNG files"
    layout = "cifar10/{train,test}/<class>/<file>"
    train, test = (
        cache(partial(from_folder, require(root / "cifar10" / split, "CIFAR-10", origin, layout)))
        for split in ("train", "test")
    )
    targets: dict[str, Loader] = {
        key: partial(_corrupted, test, name) for key, name in CORRUPTIONS.items()
    }
    return Domains({"cifar10": train}, targets)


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


def _corrupted(load: Loader, corruption: str) -> SampleSet:
    corrupt = import_extra("imagecorruptions", "corruptions").corrupt
    clean = load()

    def read(index: int, _: int | None) -> Item:
        image = (255 * square(clean.read(index, None).content, 32)).round().byte()
        # These two ignore NumPy's global generator.
        own = {"seed": index} if corruption in ("impulse_noise", "glass_blur") else {}
        with seeded(corruption, index):
            pixels = corrupt(image.permute(1, 2, 0).numpy(), 1 + index % 3, corruption, **own)
        return Item(torch.tensor(pixels).permute(2, 0, 1))

    return replace(clean, read=read)
