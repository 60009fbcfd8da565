"""The speed benchmark's other two measures: a real DataLoader, and the operations of a call."""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from benchmarks.speed.works import general, photo, photos, restylers
from sdg_transforms import StyleModAugment, XCrop

_FILES, _EPOCHS = 384, 4


def images_per_second() -> dict[str, float]:
    """From 500×375 JPEG files to normalised batches, with two workers. The first epoch warms up."""
    augmentations = {
        "TrivialAugment": v2.TrivialAugmentWide(),
        "general-v2": StyleModAugment.from_pretrained("general-v2"),
    }
    with tempfile.TemporaryDirectory() as root:
        (Path(root) / "cat").mkdir()
        picture = tvf.to_pil_image(photo(375, 500))
        for number in range(_FILES):
            picture.save(Path(root) / f"cat/{number}.jpg", quality=90)
        rates: dict[str, list[float]] = {name: [] for name in augmentations}
        loaders = {name: _loader(root, x) for name, x in augmentations.items()}
        for _ in range(1 + _EPOCHS):
            for name, loader in loaders.items():
                start = time.perf_counter()
                count = sum(len(batch) for batch, _ in loader)
                rates[name].append(count / (time.perf_counter() - start))
    return {name: round(statistics.median(x[1:])) for name, x in rates.items()}


def _loader(root: str, augment: Any) -> DataLoader[Any]:
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), augment, v2.ToImage()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3)]
    return DataLoader(
        ImageFolder(root, v2.Compose(steps)), 32, num_workers=2, persistent_workers=True
    )


class _Counter(TorchDispatchMode):
    dispatched = launched = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.dispatched += 1
        self.launched += not func.is_view and getattr(result, "is_meta", False)
        return result


def operations() -> dict[str, dict[str, int]]:
    """Of one call on 128 images, along an accelerator's path. The meta device stands in for one."""
    batch, counts = photos(128, 224).to("meta"), {}
    crop = {"XCrop photos": XCrop.from_pretrained("photos")}
    for name, transform in (general() | restylers("photos") | crop).items():
        transform._checked_devices.add(batch.device)
        transform(batch)
        with (counter := _Counter()):
            transform(batch)
        counts[name] = {"dispatched": counter.dispatched, "on the device": counter.launched}
    return counts
