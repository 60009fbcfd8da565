"""Every transform enrols here, and so takes the contract tests, on the CPU and on a GPU."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
import torch

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop, list_pretrained
from sdg_transforms._core import previews
from tests.helpers import float_photo

#: The size of the tests' usual image. XCrop keeps it, so that shapes can be compared.
SIZE = (24, 32)
#: GPU_TESTS_ON=cpu tries the GPU tests themselves where there is no GPU.
GPU = torch.device(os.environ.get("GPU_TESTS_ON", "cuda"))


def on_gpu(value):
    return value.to(GPU) if isinstance(value, torch.Tensor) else value


class ViaGPU:
    """Computes on the GPU, and hands back on the CPU, where the tests compare."""

    def forward(self, *inputs, **options):
        if len(inputs) > 1 or not isinstance(inputs[0], torch.Tensor):
            return super().forward(*inputs, **options)
        return super().forward(on_gpu(inputs[0]), **options).to(inputs[0].device)

    def transform(self, inpt, params):
        result = super().transform(on_gpu(inpt), params)
        if not isinstance(inpt, torch.Tensor):
            return result
        assert result.device.type == GPU.type
        return result.to(inpt.device)

    def probabilities(self, image, **source):
        return super().probabilities(on_gpu(image), **source)


class SLNPViaGPU(ViaGPU, SLNPAugment):
    pass


class StyleModViaGPU(ViaGPU, StyleModAugment):
    pass


class XCropViaGPU(ViaGPU, XCrop):
    pass


@dataclass(frozen=True)
class Enrolled:
    cls: type
    gpu_cls: type
    name: str
    #: Makes one float32 sample.
    sample: Callable = float_photo
    geometric: bool = False

    def load(self, size=SIZE, **options):
        options |= {"size": size, "scale": (0.1, 0.6)} if self.geometric else {}
        options = ({} if self.sample is float_photo else {"sample_rate": 8000}) | options
        return self.cls.from_pretrained(self.name, **{"p": 1} | options)

    def batch(self, count):
        return torch.stack([self.sample()] * count)


def clip():
    return previews.vowel(8000)[:, 3000:3801]


def _enrol(name, class_name):
    cls, gpu_cls = _CLASSES[class_name]
    sample = clip if name.startswith("speech") else float_photo
    return Enrolled(cls, gpu_cls, name, sample, geometric=cls is XCrop)


_CLASSES = {
    "SLNPAugment": (SLNPAugment, SLNPViaGPU),
    "StyleModAugment": (StyleModAugment, StyleModViaGPU),
    "XCrop": (XCrop, XCropViaGPU),
}
#: Every transform of every shipped weight set.
SHIPPED = {
    f"{class_name}-{shipped.name}": _enrol(shipped.name, class_name)
    for shipped in list_pretrained()
    for class_name in shipped.transforms
}
#: These run the same code as another set, with other numbers in their weights. They take only the
#: tests that depend on the weights, which are parametrised by `SHIPPED`. Any other set takes all.
_SAME_CODE = {
    "SLNPAugment-digits",
    "SLNPAugment-natural-images",
    "SLNPAugment-scans",
    "StyleModAugment-digits",
    "StyleModAugment-general",
    "XCrop-digits",
}
ALL_TRANSFORMS = {name: x for name, x in SHIPPED.items() if name not in _SAME_CODE}
IMAGE_TRANSFORMS = {name: x for name, x in ALL_TRANSFORMS.items() if x.sample is float_photo}
#: Every shipped set that changes an image and moves nothing.
IMAGE_STYLES = {
    name: x for name, x in SHIPPED.items() if x.sample is float_photo and not x.geometric
}
APPEARANCE_TRANSFORMS = {name: x for name, x in ALL_TRANSFORMS.items() if not x.geometric}


def each(transforms):
    return pytest.mark.parametrize("case", transforms.values(), ids=transforms)


def each_device(transforms):
    cases = [pytest.param(case, id=name) for name, case in transforms.items()]
    cases += [
        pytest.param(replace(case, cls=case.gpu_cls), id=f"{name}-cuda", marks=pytest.mark.cuda)
        for name, case in transforms.items()
    ]
    return pytest.mark.parametrize("case", cases)


def seeded_call(transform, *inputs, seed=0):
    torch.manual_seed(seed)
    return transform(*inputs)


def distinct(samples):
    return len(torch.stack(list(samples)).flatten(1).unique(dim=0))
