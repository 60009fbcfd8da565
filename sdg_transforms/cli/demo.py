"""Train a small network on digits with and without the README's line, and draw some views."""

import itertools
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms._core import previews
from sdg_transforms._core.baselines import random_convolution
from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms._core.previews import grid_png, picture_row
from sdg_transforms._core.randomness import seeded
from sdg_transforms._core.tensors import to_float
from sdg_transforms.bench.classification import ImageClassification
from sdg_transforms.bench.methods.standard import on_bytes
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import Augment, LabelledTensors, TrainingMethod, train
from sdg_transforms.data.progress import Progress
from sdg_transforms.geada.classifiers import LeNet

TRAINING_IMAGES, TEST_IMAGES, STEPS = 2000, 1000, 800
_OURS = "StyleModAugment"


def run_demo(out: Path | None, seed: int, overwrite: bool, device: torch.device) -> str:
    folders = (Path("runs", f"demo-{number}") for number in itertools.count(1))
    picture = (out or next(x for x in folders if not x.exists())) / "demo.png"
    check_writable(picture.parent)
    refuse_existing([picture], overwrite)
    with seeded("demo picture", seed):
        write_atomically(picture, views_png())
    accuracies = _accuracies(seed, device)
    return f"{_report(accuracies)}\nSee the views of a photo, a scan and a sound in {picture}"


def views_png() -> bytes:
    style = StyleModAugment.from_pretrained("general-v2", p=1)
    scan_style = StyleModAugment.from_pretrained("general-v2", p=1, value_range="auto")
    voice = SLNPAugment.from_pretrained("speech-v3", p=1, sample_rate=16000)
    rows = []
    for title, transform, sample, rate in [
        ("A photo", style, previews.photo(), None),
        ("A scan of a retina", scan_style, previews.photo("retina"), None),
        ("A synthetic vowel", voice, previews.vowel(16000), 16000),
    ]:
        views = {f"view {n}": x for n, x in enumerate(transform.views(sample, 6), 1)}
        rows.append(picture_row(title, {"input": sample} | views, rate))
    return grid_png(rows)


def _accuracies(seed: int, device: torch.device) -> dict[str, dict[str, float]]:
    pixels, labels = previews.mnist_sample()
    digits = to_float(tvf.resize(pixels, [32])).expand(-1, 3, -1, -1)
    source = LabelledTensors(digits[:TRAINING_IMAGES], labels[:TRAINING_IMAGES])
    with seeded("demo domains", seed):
        domains = _domains(digits[-TEST_IMAGES:])
    tests = {name: LabelledTensors(x, labels[-TEST_IMAGES:]) for name, x in domains.items()}
    methods: dict[str, Augment] = {
        "no augmentation": nn.Identity(),
        "TrivialAugment": on_bytes(v2.TrivialAugmentWide()),
        "RandConv": random_convolution,
        _OURS: StyleModAugment.from_pretrained("general-v2"),
    }
    accuracies, task, progress = {}, ImageClassification(), Progress(True)
    settings = BenchSettings(steps=STEPS, batch_size=32)
    for number, (name, augment) in enumerate(methods.items(), 1):
        progress.say(f"[{number}/{len(methods)}] Training a small network on digits, with {name}")
        with seeded("demo classifier", seed):
            model = LeNet(10, width=16).to(device).to(memory_format=torch.channels_last)
            train(task, model, source, None, TrainingMethod(augment), settings, progress)
        accuracies[name] = {domain: task.score(model, x).mean for domain, x in tests.items()}
    return accuracies


def _domains(digits: Tensor) -> dict[str, Tensor]:
    """Return the digits, and four shifted copies. The first is made as MNIST-M is."""
    photo, side = to_float(previews.photo()), digits.shape[-1]
    corners = torch.randint(photo.shape[-1] - side, (len(digits), 2)).tolist()
    patches = torch.stack([tvf.crop(photo, top, left, side, side) for top, left in corners])
    paper, ink = torch.rand(2, len(digits), 3, 1, 1)
    return {
        "clean": digits,
        "on a photo": (patches - digits).abs(),
        "recoloured": torch.lerp(paper, ink, digits),
        "faint, noisy": (0.3 + 0.3 * digits + 0.1 * torch.randn_like(digits)).clamp(0, 1),
        "blurred": tvf.gaussian_blur(digits, [9, 9], [2.0, 2.0]),
    }


def _report(accuracies: dict[str, dict[str, float]]) -> str:
    lines = [
        "\nAccuracy in %. Every network trained on clean digits alone. The shifts are",
        "generated, and there is one seed: the README has results on real data.\n",
        " " * 16 + "".join(f"{domain:>13}" for domain in [*accuracies[_OURS], "shifted mean"]),
    ]
    means = {}
    for method, scores in accuracies.items():
        clean, *shifted = scores.values()
        means[method] = sum(shifted) / len(shifted)
        cells = (f"{score:>13.1f}" for score in [clean, *shifted, means[method]])
        lines.append(f"{method:<16}{''.join(cells)}")
    gains = (f"{means[_OURS] - x:+.1f} over {name}" for name, x in means.items() if name != _OURS)
    return "\n".join([*lines, f"\nOn shifted digits, the README's line has {', '.join(gains)}."])
