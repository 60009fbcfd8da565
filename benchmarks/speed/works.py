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
from sdg_transforms._core import bundled
from sdg_transforms._core.baselines import random_convolution, random_network, uniform
from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.methods.audio import typical_chain
from sdg_transforms.bench.methods.medical import blended_pair, remap_regions, remap_tones
from sdg_transforms.bench.methods.randconv import progressive_convolution
from sdg_transforms.bench.methods.standard import on_bytes

Calls = dict[str, Callable[[], object]]
JITTER = 0.4, 0.4, 0.4, 0.1


@dataclass(frozen=True)
class Work:
    ours: Calls
    #: Ours are compared with the first.
    peers: Calls
    #: Calls in a round. AugMix's cost depends on the operations it samples, so it needs many.
    calls: int


def photo(height: int, width: int) -> Tensor:
    return tvf.resize(bundled.photo(), [height, width]).contiguous()


def photos(count: int, side: int) -> Tensor:
    return (photo(side, side) / 255).repeat(count, 1, 1, 1)


def speech(seconds: int) -> Tensor:
    return bundled.vowel(16000).repeat(1, seconds)


def restylers(weights: str, **options: Any) -> dict[str, Any]:
    classes = SLNPAugment, StyleModAugment
    return {f"{x.__name__} {weights}": x.from_pretrained(weights, p=1, **options) for x in classes}


def general(**options: Any) -> dict[str, Any]:
    return {"StyleModAugment general": StyleModAugment.from_pretrained("general", p=1, **options)}


def on(sample: Tensor, transforms: Mapping[str, Callable[..., object]]) -> Calls:
    return {name: partial(transform, sample) for name, transform in transforms.items()}


def cpu_works() -> dict[str, Work]:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # It would ask the network for news.
    albumentations, kornia = (
        import_extra(x, "peers") for x in ("albumentations", "kornia.augmentation")
    )
    import_extra("cv2", "peers").setNumThreads(1)
    image, clip = photo(224, 224), speech(10)
    array = image.permute(1, 2, 0).contiguous().numpy()
    per_sample = {"kornia ColorJitter": kornia.ColorJitter(*JITTER, p=1.0)}
    color_jitter = {"torchvision ColorJitter": v2.ColorJitter(*JITTER)}
    batch_peers = {
        "torchvision ColorJitter, one draw for all": v2.ColorJitter(*JITTER)
    } | per_sample
    image_peers = color_jitter | {
        "torchvision AugMix": v2.AugMix(),
        "torchvision TrivialAugmentWide": v2.TrivialAugmentWide(),
    }
    jitter = partial(albumentations.ColorJitter(*JITTER, p=1), image=array)
    voice = SLNPAugment.from_pretrained("speech-v2", p=1, sample_rate=16000)
    spectrograms = {
        "torchaudio MelSpectrogram, 256 bins": MelSpectrogram(
            n_fft=2080, hop_length=480, n_mels=256
        ),
        "torchaudio MelSpectrogram, 64 bins": MelSpectrogram(n_mels=64),
    }
    picture = tvf.to_pil_image(image)
    large, small = photos(64, 224), photos(256, 32)
    return (
        {
            "one 224 px uint8 image": Work(
                on(image, general() | restylers("photos")),
                on(image, image_peers)
                | on(image / 255, per_sample)
                | {"albumentations ColorJitter": jitter},
                calls=20,
            ),
            "the same as a PIL image": Work(
                on(picture, general()), on(picture, color_jitter), calls=20
            ),
            "256 float images of 32 px": Work(
                on(
                    small,
                    general()
                    | restylers("photos")
                    | {
                        "StyleModAugment digits-v2": StyleModAugment.from_pretrained(
                            "digits-v2", p=1
                        )
                    },
                ),
                on(small, batch_peers),
                calls=3,
            ),
            "64 float images of 224 px": Work(
                on(large, general() | restylers("photos")), on(large, batch_peers), calls=1
            ),
            "10 s at 16 kHz": Work(
                on(clip, {"SLNPAugment speech-v2": voice}),
                on(clip, spectrograms)
                | {
                    "audiomentations chain, as scored": partial(
                        typical_chain(16000, 0.6), clip[0].numpy(), 16000
                    )
                },
                calls=10,
            ),
            "a 128³ volume": volume_work(),
        }
        | container_works(image, array)
        | scoreboard_works()
    )


def scoreboard_works() -> dict[str, Work]:
    """Time the scoreboard's augmentations on its batches, at the `p` that it scores."""
    batch, patches = photos(16, 96), photos(8, 64)
    trivial = on_bytes(v2.TrivialAugmentWide())
    masks = (patches[:, 0] > 0.5).long()

    def trivial_then_randconv(x: Tensor) -> Tensor:
        x = trivial(x)
        return random_convolution(x).where(uniform(x) < 0.5, x)

    def slaug(x: Tensor) -> object:
        return [
            (remap_tones(y, 0), remap_regions(y, mask)) for y, mask in zip(x, masks, strict=True)
        ]

    def ours(*names: str) -> dict[str, Any]:
        return {f"StyleModAugment {x}": StyleModAugment.from_pretrained(x) for x in names}

    photo_peers: dict[str, Any] = {
        "TrivialAugment": trivial,
        "TrivialAugment, then RandConv": trivial_then_randconv,
        "Pro-RandConv": progressive_convolution,
    }
    scan_peers: dict[str, Any] = {
        "GIN, one view": partial(blended_pair, grid=4),
        "GIN, three views": lambda x: (blended_pair(x, 4), random_network(x)),
        "SLAug's two views, without their fusion": slaug,
    }
    return {
        "a batch of real-photos": Work(
            on(batch, ours("general", "photos")), on(batch, photo_peers), 5
        ),
        "a batch of real-scans": Work(
            on(patches, ours("general", "scans")), on(patches, scan_peers), 5
        ),
    }


def volume_work() -> Work:
    monai = import_extra("monai.transforms", "peers")
    steps = "RandBiasField", "RandAdjustContrast", "RandGaussianSmooth", "RandGaussianNoise"
    chain = monai.Compose([getattr(monai, name)(prob=1) for name in steps])
    volume = F.interpolate(torch.rand(1, 1, 16, 16, 16), scale_factor=8, mode="trilinear")[0]
    options: dict[str, Any] = {"spatial_dims": 3, "value_range": "auto"}
    ours = general(**options) | restylers("scans", **options)
    peer = {"MONAI bias field, contrast, smoothing and noise": chain}
    return Work(on(volume, ours), on(volume, peer), calls=1)


def container_works(image: Tensor, array: np.ndarray) -> dict[str, Work]:
    """Each container and adapter, beside the same call on a plain tensor."""
    meta = import_extra("monai.data", "peers").MetaTensor(image)
    works = {}
    for name, transform in general().items():
        ours: Calls = {
            "array": partial(transform, array),
            "to_albumentations": partial(transform.to_albumentations(), image=array),
            "to_monai, MetaTensor": partial(transform.to_monai(), {"image": meta}),
        }
        plain: Calls = {"tensor": partial(transform, image)}
        works[f"containers of that 224 px image, {name}"] = Work(ours, plain, calls=40)
    return works


def device_works(
    device: torch.device, count: int = 128, side: int = 224, calls: int = 5
) -> dict[str, Work]:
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
    ours = (
        general()
        | restylers("photos")
        | {"XCrop photos": XCrop.from_pretrained("photos", size=side)}
    )
    jitter = import_extra("kornia.augmentation", "peers").ColorJitter(*JITTER, p=1.0)
    work = Work(on(images, ours), steps | on(images, {"kornia ColorJitter": jitter}), calls=calls)
    return {f"{count} float images of {side} px": work}


def growths() -> dict[str, tuple[Callable[[], object], Callable[[], object]]]:
    """Each transform on an input, and on one of ten times the size."""
    images = general() | restylers("photos")
    images["XCrop photos"] = XCrop.from_pretrained("photos", p=1)
    audio: dict[str, Callable[..., object]] = {
        "SLNPAugment speech-v2": SLNPAugment.from_pretrained("speech-v2", p=1, sample_rate=16000)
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
