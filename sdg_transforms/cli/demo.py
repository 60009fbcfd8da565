"""Train a small network on digits with and without our transform, and test it on shifted digits."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core import bundled
from sdg_transforms._core.baselines import random_convolution
from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms._core.numbers import to_float
from sdg_transforms._core.pictures import Row, Tile, grid_png
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.methods.standard import on_bytes
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.bench.tasks.classification import ImageClassification, LabelledTensors
from sdg_transforms.bench.training import TrainingMethod, evaluate, train
from sdg_transforms.geada.classifiers import LeNet
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.pretrain.progress import Progress

_SOURCE = "clean"


@dataclass(frozen=True)
class DemoSize:
    training_images: int = 2000
    test_images: int = 1000
    steps: int = 400


@dataclass(frozen=True)
class DemoResult:
    #: Accuracy in per cent, by augmentation and then by domain.
    accuracies: dict[str, dict[str, float]]
    picture: Path
    photos: Path

    def table(self) -> str:
        domains = [*next(iter(self.accuracies.values())), "shifted mean"]
        lines = [
            "\nAccuracy in %. Every network trained on clean digits alone. The shifts are",
            "generated, and there is one seed: the README has results on real data.",
            "",
            " " * 16 + "".join(f"{domain:>13}" for domain in domains),
        ]
        for method, scores in self.accuracies.items():
            shifted = [score for domain, score in scores.items() if domain != _SOURCE]
            row = [*scores.values(), sum(shifted) / len(shifted)]
            lines.append(f"{method:<16}" + "".join(f"{score:>13.1f}" for score in row))
        return "\n".join(lines)


def run_demo(
    out: Path | None,
    seed: int = 0,
    overwrite: bool = False,
    size: DemoSize | None = None,
    device: str = "cpu",
) -> DemoResult:
    size = size or DemoSize()
    picture = (out or _new_folder()) / "demo.png"
    photos, chosen = picture.with_name("photos.png"), pick_device(device)
    check_writable(picture.parent)
    refuse_existing([picture, photos], overwrite)
    pixels, labels = bundled.mnist_sample()
    digits = to_float(tvf.resize(pixels, [32])).expand(-1, 3, -1, -1)
    source = LabelledTensors(digits[: size.training_images], labels[: size.training_images])
    tests, test_labels = digits[-size.test_images :], labels[-size.test_images :]
    with seeded("demo domains", seed):
        domains = {_SOURCE: tests} | shifted_domains(tests)
    methods: dict[str, Augment] = {
        "no augmentation": nn.Identity(),
        "TrivialAugment": on_bytes(v2.TrivialAugmentWide()),
        "RandConv": random_convolution,
        "StyleModAugment": StyleModAugment.from_pretrained("general", inversion=0.4),
    }
    accuracies, task, progress = {}, ImageClassification(), Progress(True)
    settings = BenchSettings(steps=size.steps, batch_size=32)
    for number, (name, augment) in enumerate(methods.items(), 1):
        progress.say(f"[{number}/{len(methods)}] Training a small network on digits, with {name}")
        with seeded("demo classifier", seed):
            model = LeNet(10, width=16).to(chosen).to(memory_format=torch.channels_last)
            train(task, model, source, None, TrainingMethod(augment), settings, progress)
        accuracies[name] = {
            key: evaluate(task, model, LabelledTensors(x, test_labels))
            for key, x in domains.items()
        }
    tiles = [Tile(name, images[0]) for name, images in domains.items()]
    picture.parent.mkdir(parents=True, exist_ok=True)
    with seeded("demo picture", seed):
        rows = [_views(digit, inversion=0.4) for digit in digits[:3]]
        write_atomically(picture, grid_png([*rows, Row("What the networks are tested on", tiles)]))
        write_atomically(photos, grid_png([_views(bundled.photo()) for _ in range(3)]))
    return DemoResult(accuracies, picture, photos)


def _views(image: Tensor, inversion: float | None = None) -> Row:
    style = StyleModAugment.from_pretrained("general", p=1, inversion=inversion)
    tiles = [Tile("input", image), *(Tile("view", x) for x in style.views(image, 6))]
    return Row("What StyleModAugment shows the network", tiles)


def _new_folder() -> Path:
    folders = (Path("runs", f"demo-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


def shifted_domains(digits: Tensor) -> dict[str, Tensor]:
    return {
        "on a photo": _on_photo(digits),
        "recoloured": _recoloured(digits),
        "faint, noisy": (0.3 + 0.3 * digits + 0.1 * torch.randn_like(digits)).clamp(0, 1),
        "blurred": tvf.gaussian_blur(digits, [9, 9], [2.0, 2.0]),
    }


def _on_photo(digits: Tensor) -> Tensor:
    """Blend each digit with a random patch of a photo as MNIST-M does: |patch − digit|."""
    photo = to_float(bundled.photo())
    side = digits.shape[-1]
    corners = torch.randint(photo.shape[-1] - side, (len(digits), 2)).tolist()
    patches = torch.stack([tvf.crop(photo, top, left, side, side) for top, left in corners])
    return (patches - digits).abs()


def _recoloured(digits: Tensor) -> Tensor:
    paper, ink = torch.rand(2, len(digits), 3, 1, 1)
    return torch.lerp(paper, ink, digits)
