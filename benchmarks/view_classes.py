"""The share of the shipped transforms' views that keep their class, for an independent judge.

DATA holds digits/mnist and pacs/photo. No judge sees a view in training, or took part in a fit.
"""

from functools import cache
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from common import images, labelled_files, parser, record
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms.bench.methods.field import random_convolution
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import Augment, Labelled, Recipe, accuracy, train
from sdg_transforms.data import bundled
from sdg_transforms.data.images import square
from sdg_transforms.nn import LeNet

#: A classifier, what turns images into its input, and the images to judge.
Judge = tuple[nn.Module, Augment, Labelled]
TRANSFORMS = {"none": None, "slnp": SLNPAugment, "stylemod": StyleModAugment}


def trained(model: nn.Module, data: Labelled, recipe: Recipe, steps: int) -> nn.Module:
    train(model, data, data, recipe, BenchSettings(steps=steps, validations=1))
    return model


def digit_judge(data: Path) -> Judge:
    """A LeNet trained with RandConv and noise, and 3,000 MNIST digits that are in no fit."""
    files, labels = labelled_files(data / "digits/mnist")
    recipe = Recipe(lambda x: (random_convolution(x) + 0.05 * torch.randn_like(x)).clamp(0, 1))
    model = trained(LeNet(10, width=24), Labelled(images(files, 32), labels), recipe, 1500)
    tests, test_labels = bundled.mnist_sample()
    return model, nn.Identity(), Labelled(torch.stack([square(x, 32) for x in tests]), test_labels)


def photo_judge(data: Path) -> Judge:
    """A linear probe on ImageNet ResNet-50 features of clean photos, and other photos to judge."""
    files, labels = labelled_files(data / "pacs/photo")
    network = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()

    @torch.no_grad()
    def features(batch: Tensor) -> Tensor:
        batch = tvf.normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        return 10 * F.normalize(torch.cat([network(part) for part in batch.split(16)]))

    known = Labelled(features(images(files[::5], 160)), labels[::5])
    probe = trained(nn.Linear(2048, 7), known, Recipe(), 500)
    return probe, features, Labelled(images(files[2::5], 160), labels[2::5])


def main() -> None:
    arguments = parser(__doc__).parse_args()

    @cache
    def judge(weights: str) -> Judge:
        torch.manual_seed(0)
        return (digit_judge if weights == "digits" else photo_judge)(arguments.data)

    def measure(weights: str, transform: str, seed: int) -> dict[str, float]:
        model, prepare, tests = judge(weights)
        cls = TRANSFORMS[transform]
        augment = cls.from_pretrained(weights) if cls else nn.Identity()
        torch.manual_seed(seed)
        return {"correct": accuracy(model, tests, lambda batch: prepare(augment(batch)))}

    for weights in ("digits", "natural-images"):
        record("view_classes", measure, weights=weights, transform="none", seed=0)
        for transform in ("stylemod", "slnp"):
            for seed in arguments.seeds:
                record("view_classes", measure, weights=weights, transform=transform, seed=seed)


if __name__ == "__main__":
    main()
