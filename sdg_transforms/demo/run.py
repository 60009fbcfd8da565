"""The whole job in small: fit, train with and without, and test on domains that neither saw."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import TensorDataset
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.bench.tasks.classification import LabelledTensors
from sdg_transforms.bench.tasks.image_classification import ImageClassification
from sdg_transforms.bench.training import TrainingMethod, evaluate, train
from sdg_transforms.demo.shifts import shifted_domains
from sdg_transforms.nn.backbones import LeNet
from sdg_transforms.pretrain import fit_geada, fit_slnp
from sdg_transforms.preview.grid import grid_png
from sdg_transforms.preview.rows import preview_row
from sdg_transforms.preview.training import demo_preview
from sdg_transforms.samples import bundled
from sdg_transforms.samples.kinds.base import Item
from sdg_transforms.samples.values import to_float
from sdg_transforms.training.progress import Progress
from sdg_transforms.transforms.base import FrozenTransform
from sdg_transforms.transforms.loading import load_transforms

_SOURCE = "MNIST"


@dataclass(frozen=True)
class DemoSize:
    training_images: int = 2000
    test_images: int = 1000
    slnp_steps: int = 40
    geada_epochs: int = 2
    scorer_steps: int = 100
    classifier_steps: int = 400


@dataclass(frozen=True)
class DemoResult:
    #: Per cent, by method and then by domain.
    accuracies: dict[str, dict[str, float]]
    picture: Path
    photos: Path

    def table(self) -> str:
        domains = [*self.accuracies["none"], "shifted mean"]
        lines = [
            "Accuracy in %, one seed. The shifted domains are generated from held-out MNIST",
            "digits; they are not real data sets.",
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
    source = digits[: size.training_images], labels[: size.training_images]
    tests, test_labels = digits[-size.test_images :], labels[-size.test_images :]
    transforms = _fit(TensorDataset(*source), size, seed, chosen)
    with seeded("demo domains", seed):
        domains = {_SOURCE: tests} | shifted_domains(tests)
    accuracies, task = {}, ImageClassification()
    methods: dict[str, Augment] = {"none": nn.Identity(), **transforms}
    for name, augment in methods.items():
        Progress(True).say(f"Training a classifier with {name}")
        with seeded("demo classifier", seed):
            model = LeNet(10, width=16).to(chosen).to(memory_format=torch.channels_last)
            # With one validation, the last step is kept.
            settings = BenchSettings(steps=size.classifier_steps, validations=1)
            train(
                task,
                model,
                LabelledTensors(*source),
                LabelledTensors(*source),
                TrainingMethod(augment),
                settings,
            )
        accuracies[name] = {
            key: evaluate(task, model, LabelledTensors(x, test_labels))
            for key, x in domains.items()
        }
    with seeded("demo picture", seed):
        png = demo_preview(list(transforms.values()), domains)
        photo = Item(to_float(bundled.photo()))
        rows = [preview_row(x, photo, "photos")[0] for x in load_transforms("photos")]
    picture.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(picture, png)
    write_atomically(photos, grid_png(rows))
    return DemoResult(accuracies, picture, photos)


def _fit(
    source: TensorDataset, size: DemoSize, seed: int, device: torch.device
) -> dict[str, FrozenTransform]:
    slnp = fit_slnp(source, steps=size.slnp_steps, seed=seed, device=device)
    geada = fit_geada(
        source,
        epochs=size.geada_epochs,
        views=2,
        scorer_steps=size.scorer_steps,
        seed=seed,
        device=device,
    )
    return {"SLNPAugment": slnp, "StyleModAugment": geada.augment}


def _new_folder() -> Path:
    folders = (Path("runs", f"demo-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())
