"""The share of the shipped transforms' views that keep their class, for an independent judge.

DATA holds digits/mnist and pacs/photo. The digit judge is a LeNet trained with RandConv and noise,
and the photo judge a linear probe on ImageNet ResNet-50 features. Neither took part in a fit or saw
a view in training, so the photo judge also fails on drawings that keep their shapes.
"""

import argparse
import json
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as tvf

from benchmarks import RESULTS
from sdg_transforms import SLNPAugment, StyleModAugment, list_pretrained
from sdg_transforms._core import bundled
from sdg_transforms._core.baselines import random_convolution
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.bench.tasks.classification import ImageClassification, LabelledTensors
from sdg_transforms.bench.training import TrainingMethod, evaluate, train
from sdg_transforms.data.formats import Format, square
from sdg_transforms.data.loading import load_samples
from sdg_transforms.nn import LeNet

#: A classifier, what turns images into its input, and the images to judge.
Judge = tuple[nn.Module, Augment, LabelledTensors]
RECORD = RESULTS / "view_classes.json"


def trained(
    model: nn.Module, data: LabelledTensors, recipe: TrainingMethod, steps: int
) -> nn.Module:
    train(
        ImageClassification(), model, data, data, recipe, BenchSettings(steps=steps, validations=1)
    )
    return model


def digit_judge(data: Path) -> Judge:
    """A LeNet trained with RandConv and noise, and 3,000 MNIST digits that are in no fit."""
    mnist = load_samples(data / "digits/mnist")
    source = LabelledTensors(mnist.batch(torch.arange(len(mnist)), Format(32)), mnist.labels)
    recipe = TrainingMethod(
        lambda x: (random_convolution(x) + 0.05 * torch.randn_like(x)).clamp(0, 1)
    )
    model = trained(LeNet(10, width=24), source, recipe, 1500)
    tests, test_labels = bundled.mnist_sample()
    return (
        model,
        nn.Identity(),
        LabelledTensors(torch.stack([square(x, 32) for x in tests]), test_labels),
    )


def photo_judge(data: Path) -> Judge:
    """A linear probe on ImageNet ResNet-50 features of clean photos, and other photos to judge."""
    photos = load_samples(data / "pacs/photo")
    taught, judged = (torch.arange(first, len(photos), 5) for first in (0, 2))
    network = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()

    @torch.no_grad()
    def features(batch: Tensor) -> Tensor:
        batch = tvf.normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        return 10 * F.normalize(torch.cat([network(part) for part in batch.split(16)]))

    known = LabelledTensors(features(photos.batch(taught, Format(160))), photos.labels[taught])
    probe = trained(nn.Linear(2048, 7), known, TrainingMethod(), 500)
    return (
        probe,
        features,
        LabelledTensors(photos.batch(judged, Format(160)), photos.labels[judged]),
    )


def judge_views(weights: str, judge: Judge) -> dict[str, list[float]]:
    model, prepare, tests = judge

    def score(augment: Augment, seed: int) -> float:
        torch.manual_seed(seed)
        return round(
            evaluate(ImageClassification(), model, tests, lambda batch: prepare(augment(batch))), 2
        )

    (listed,) = list_pretrained(weights)
    classes = [x for x in (SLNPAugment, StyleModAugment) if x.__name__ in listed.transforms]
    named = {x.__name__: x.from_pretrained(weights, p=1) for x in classes}
    scores = {name: [score(augment, seed) for seed in range(2)] for name, augment in named.items()}
    return {"none": [score(nn.Identity(), 0)]} | scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    data = parser.parse_args().data
    results: dict[str, dict[str, list[float]]] = {}
    judges = {("photos", "natural-images"): photo_judge, ("digits-v2", "digits"): digit_judge}
    for names, make in judges.items():
        torch.manual_seed(0)
        judge = make(data)
        results |= {name: judge_views(name, judge) for name in names}
    RECORD.write_text(json.dumps(results, indent=2) + "\n")
    print(RECORD.read_text())


if __name__ == "__main__":
    main()
