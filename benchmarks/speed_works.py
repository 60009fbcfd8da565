"""What the speed benchmark times: each piece of work, under our transforms and their peers."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchaudio.transforms import MelSpectrogram
from torchvision.models import resnet18
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms._core.messages import import_extra
from sdg_transforms.samples import bundled

Calls = dict[str, Callable[[], object]]
JITTER = 0.4, 0.4, 0.4, 0.1


@dataclass(frozen=True)
class Work:
    ours: Calls
    #: Ours are compared with the first.
    peers: Calls
    #: The most that ours may take, in units of the first peer.
    limit: float
    #: Calls in a round. What AugMix or a crop draws decides its cost, so they need many.
    calls: int


def photo(height: int, width: int) -> Tensor:
    return tvf.resize(bundled.photo(), [height, width]).contiguous()


def photos(count: int, side: int) -> Tensor:
    return (photo(side, side) / 255).repeat(count, 1, 1, 1)


def speech(seconds: int) -> Tensor:
    return bundled.vowel(16000).repeat(1, seconds)


def restylers(weights: str) -> dict[str, Any]:
    classes = SLNPAugment, StyleModAugment
    return {f"{x.__name__} {weights}": x.from_pretrained(weights, p=1) for x in classes}


def on(sample: Tensor, transforms: Mapping[str, Callable[..., object]]) -> Calls:
    return {name: partial(transform, sample) for name, transform in transforms.items()}


def cpu_works() -> dict[str, Work]:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # It would ask the network for news.
    albumentations, kornia, audiomentations = (
        import_extra(name, "peers")
        for name in ("albumentations", "kornia.augmentation", "torch_audiomentations")
    )
    import_extra("cv2", "peers").setNumThreads(1)
    image, wide, clip = photo(224, 224), photo(375, 500), speech(10)
    array, wide_array = (x.permute(1, 2, 0).contiguous().numpy() for x in (image, wide))
    per_sample = {"kornia ColorJitter": kornia.ColorJitter(*JITTER, p=1.0)}
    batch_peers = per_sample | {
        "torchvision ColorJitter, one draw for all": v2.ColorJitter(*JITTER)
    }
    image_peers = {
        "torchvision AugMix": v2.AugMix(),
        "torchvision ColorJitter": v2.ColorJitter(*JITTER),
        "torchvision TrivialAugmentWide": v2.TrivialAugmentWide(),
    }
    jitter = partial(albumentations.ColorJitter(*JITTER, p=1), image=array)
    crop = partial(albumentations.RandomResizedCrop((224, 224), p=1), image=wide_array)
    decoded = torch.from_numpy(wide_array).permute(2, 0, 1)
    xcrop = {f"XCrop {x}": XCrop.from_pretrained(x, p=1) for x in ("photos", "natural-images")}
    resized_crop = {"torchvision RandomResizedCrop": v2.RandomResizedCrop(224)}
    voice = SLNPAugment.from_pretrained("speech", p=1, sample_rate=16000)
    spectrograms = {
        "torchaudio MelSpectrogram, 256 bins": MelSpectrogram(
            n_fft=2080, hop_length=480, n_mels=256
        ),
        "torchaudio MelSpectrogram, 64 bins": MelSpectrogram(n_mels=64),
    }
    noise = audiomentations.AddColoredNoise(p=1, sample_rate=16000, output_type="tensor")
    large, small = photos(64, 224), photos(256, 32)
    return {
        "one 224 px uint8 image": Work(
            on(image, restylers("photos") | restylers("natural-images")),
            on(image, image_peers)
            | on(image / 255, per_sample)
            | {"albumentations ColorJitter": jitter},
            limit=1,
            calls=20,
        ),
        "500×375 to 224 px": Work(on(wide, xcrop), on(wide, resized_crop), limit=3, calls=50),
        "the same, channels-last, as decoded": Work(
            on(decoded, xcrop),
            on(decoded, resized_crop) | {"albumentations RandomResizedCrop": crop},
            limit=3,
            calls=50,
        ),
        "256 float images of 32 px": Work(
            on(small, restylers("photos") | restylers("natural-images") | restylers("digits")),
            on(small, batch_peers),
            limit=1,
            calls=3,
        ),
        "64 float images of 224 px": Work(
            on(large, restylers("natural-images")), on(large, batch_peers), limit=1, calls=1
        ),
        "10 s at 16 kHz": Work(
            on(clip, {"SLNPAugment speech": voice}),
            on(clip, spectrograms)
            | on(clip[None], {"torch-audiomentations AddColoredNoise": noise}),
            limit=2,
            calls=5,
        ),
    } | container_works(image, array)


def container_works(image: Tensor, array: np.ndarray) -> dict[str, Work]:
    """Each container and adapter, beside the same call on a plain tensor."""
    meta = import_extra("monai.data", "peers").MetaTensor(image)
    works = {}
    for name, transform in restylers("photos").items():
        ours: Calls = {
            "array": partial(transform, array),
            "to_albumentations": partial(transform.to_albumentations(), image=array),
            "to_monai, MetaTensor": partial(transform.to_monai(), {"image": meta}),
        }
        plain: Calls = {"tensor": partial(transform, image)}
        works[f"containers of that 224 px image, {name}"] = Work(ours, plain, limit=1.15, calls=40)
    return works


def device_works(device: torch.device, count: int = 128, side: int = 224) -> dict[str, Work]:
    images = photos(count, side).to(device)
    labels = torch.randint(10, (count,), device=device)
    model = resnet18(num_classes=10).to(device).to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9)

    def step(mixed: bool) -> None:
        optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()

    steps: Calls = {
        "ResNet-18 training step": partial(step, False),
        "ResNet-18 training step, bfloat16": partial(step, True),
    }
    work = Work(on(images, restylers("natural-images")), steps, limit=0.25, calls=5)
    return {f"{count} float images of {side} px": work}


def growths() -> dict[str, tuple[Callable[[], object], Callable[[], object]]]:
    """Each transform on an input, and on one of ten times the size."""
    images = restylers("natural-images")
    images["XCrop natural-images"] = XCrop.from_pretrained("natural-images", p=1)
    audio: dict[str, Callable[..., object]] = {
        "SLNPAugment speech": SLNPAugment.from_pretrained("speech", p=1, sample_rate=16000)
    }
    cases = [
        ("pixels, from 224 px", images, photo(224, 224), photo(708, 708)),
        ("batch, from 16 of 96 px", images, photos(16, 96), photos(160, 96)),
        ("samples, from 10 s", audio, speech(10), speech(100)),
    ]
    return {
        f"{name}: {what}": (partial(transform, small), partial(transform, large))
        for what, transforms, small, large in cases
        for name, transform in transforms.items()
    }
