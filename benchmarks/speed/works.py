"""What the speed benchmark times: each piece of work, under our transforms and their peers."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.models import resnet18
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms._core import previews
from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.methods.audio import voice_chain

Calls = dict[str, Callable[[], object]]
JITTER = 0.4, 0.4, 0.4, 0.1


@dataclass(frozen=True)
class Work:
    ours: Calls
    #: Ours are compared with the first.
    peers: Calls
    #: Calls in a round. A chain's cost depends on the steps that it samples, so it needs many.
    calls: int


def photo(height: int, width: int) -> Tensor:
    return tvf.resize(previews.photo(), [height, width]).contiguous()


def photos(count: int, side: int) -> Tensor:
    return (photo(side, side) / 255).repeat(count, 1, 1, 1)


def speech(seconds: int) -> Tensor:
    return previews.vowel(16000).repeat(1, seconds)


def restylers(weights: str, **options: Any) -> dict[str, Any]:
    classes = SLNPAugment, StyleModAugment
    return {f"{x.__name__} {weights}": x.from_pretrained(weights, p=1, **options) for x in classes}


def general(**options: Any) -> dict[str, Any]:
    return {"general-v2": StyleModAugment.from_pretrained("general-v2", p=1, **options)}


def voice() -> dict[str, Any]:
    return {"speech-v3": SLNPAugment.from_pretrained("speech-v3", p=1, sample_rate=16000)}


def on(sample: Any, transforms: Mapping[str, Callable[..., object]]) -> Calls:
    return {name: partial(transform, sample) for name, transform in transforms.items()}


def cpu_works() -> dict[str, Work]:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # It would ask the network for news.
    import_extra("cv2", "peers").setNumThreads(1)
    image, small = photo(224, 224), photos(256, 32)
    array, picture = image.permute(1, 2, 0).contiguous().numpy(), tvf.to_pil_image(image)
    jitter = import_extra("albumentations", "peers").ColorJitter(*JITTER, p=1)
    fastest: Calls = {"albumentations ColorJitter": partial(jitter, image=array)}
    torchvision = {"torchvision ColorJitter": v2.ColorJitter(*JITTER)}
    tensor_peers = fastest | on(image, torchvision | {"TrivialAugment": v2.TrivialAugmentWide()})
    return {
        "a 224 px array": Work(on(array, general()), fastest, 40),
        "a 224 px uint8 tensor": Work(on(image, general() | restylers("photos")), tensor_peers, 20),
        "a 224 px PIL image": Work(on(picture, general()), on(picture, torchvision), 20),
        "256 float images of 32 px": Work(on(small, general()), on(small, torchvision), 3),
        "a 64×96×96 volume": volume_work(),
        "a 64×96×96 patch in nnU-Net": nnunet_work(),
        "10 s at 16 kHz": speech_work(speech(10)[None], 6),
        "32 clips of 1 s": speech_work(speech(1).repeat(32, 1, 1), 1),
    }


def speech_work(clips: Tensor, calls: int) -> Work:
    """Time clips (B, 1, T) beside the scoreboard's chain, which takes them one at a time."""
    chain = voice_chain(16000, often=0.6, voice=0.8, down=4, up=4)
    peer = {"audiomentations-voice": lambda x: [chain(clip[0].numpy(), 16000) for clip in x]}
    return Work(on(clips, voice()), on(clips, peer), calls)


def volume_work() -> Work:
    monai = import_extra("monai.transforms", "peers")
    steps = "RandBiasField", "RandAdjustContrast", "RandGaussianSmooth", "RandGaussianNoise"
    peer = {"four MONAI steps": monai.Compose([getattr(monai, name)(prob=1) for name in steps])}
    volume = F.interpolate(torch.rand(1, 1, 8, 12, 12), scale_factor=8, mode="trilinear")[0]
    return Work(on(volume, general(spatial_dims=3, value_range="auto")), on(volume, peer), 1)


def nnunet_work() -> Work:
    """Time our steps beside the rest of nnU-Net's 3D pipeline, which crops from a larger patch."""
    trainer = import_extra("sdg_transforms.nnunet.nnUNetTrainerSDG", "nnunet").nnUNetTrainerSDG
    sizing = import_extra(
        "nnunetv2.training.data_augmentation.compute_initial_patch_size", "nnunet"
    )
    size, turn, halves = (64, 96, 96), (-math.pi / 6, math.pi / 6), [[0.5**n] * 3 for n in range(4)]
    larger = tuple(sizing.get_patch_size(size, turn, turn, turn, (0.85, 1.25)).tolist())
    pipeline = trainer.get_training_transforms(size, turn, halves, (0, 1, 2), False, [False])
    mark, step = [x for x in pipeline.transforms if type(x).__module__.startswith("sdg_")]
    pipeline.transforms = [x for x in pipeline.transforms if x not in (mark, step)]
    image = F.interpolate(torch.randn(1, 1, 8, 12, 12), larger, mode="trilinear")[0]
    mask, patch = (image > 0).short(), image[:, :64, :96, :96].contiguous()

    def ours() -> object:
        return step(**mark(image=image, segmentation=mask) | {"image": patch})

    step.transform.p = 1
    peer = {
        "the rest of its pipeline": lambda: pipeline(image=image.clone(), segmentation=mask.clone())
    }
    return Work({"general-v2": ours}, peer, 12)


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
    cases = [
        ("pixels, from 224 px", images, photo(224, 224), photo(708, 708)),
        ("batch, from 16 of 96 px", images, photos(16, 96), photos(160, 96)),
        ("samples, from a minute", voice(), speech(60), speech(600)),
    ]
    return {
        f"{name}: {what}": (partial(transform, small), partial(transform, large))
        for what, transforms, small, large in cases
        for name, transform in transforms.items()
    }
