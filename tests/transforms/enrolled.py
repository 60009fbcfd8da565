"""Every transform enrols here, and so takes the contract tests."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms.data import bundled
from tests.samples import float_photo

#: The size of the tests' usual image. XCrop keeps it, so that shapes can be compared.
SIZE = (24, 32)


@dataclass(frozen=True)
class Enrolled:
    cls: type
    name: str
    #: Makes one float32 sample.
    sample: Callable = float_photo
    geometric: bool = False

    def load(self, size=SIZE, **options):
        options |= {"size": size, "scale": (0.1, 0.6)} if self.geometric else {}
        return self.cls.from_pretrained(self.name, **{"p": 1} | options)

    def batch(self, count):
        return torch.stack([self.sample()] * count)


IMAGE_TRANSFORMS = {
    "slnp": Enrolled(SLNPAugment, "natural-images"),
    "stylemod": Enrolled(StyleModAugment, "natural-images"),
    "xcrop": Enrolled(XCrop, "natural-images", geometric=True),
}
ALL_TRANSFORMS = IMAGE_TRANSFORMS | {
    "slnp-audio": Enrolled(SLNPAugment, "speech", lambda: bundled.vowel(8000)[:, 3000:3801]),
}


def each(transforms):
    return pytest.mark.parametrize("case", transforms.values(), ids=transforms)


def seeded_call(transform, *inputs, seed=0):
    torch.manual_seed(seed)
    return transform(*inputs)


def distinct(samples):
    return len(torch.stack(list(samples)).flatten(1).unique(dim=0))
