"""On data with masks, a user's callable may change tones, and must move no pixels."""

import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from sdg_transforms import StyleModAugment
from sdg_transforms._core.baselines import random_convolution
from sdg_transforms.bench import run_bench
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.harness import Run
from sdg_transforms.bench.settings import BenchSettings
from tests.bench.conftest import TINY
from tests.helpers import write_shapes


def median_blur(x):
    windows = torch.nn.functional.pad(x, [2] * 4).unfold(1, 5, 1).unfold(2, 5, 1)
    return windows.flatten(3).median(3).values


def noisy_mirror(x):
    return (x.flip(-1).sqrt() + 0.05 * torch.randn_like(x)).clamp(0, 1)


MOVING = {
    "mirror": lambda x: x.flip(-1),
    "upside down": lambda x: x.flip(-2),
    "mirror, gamma and noise": noisy_mirror,
    "transpose": lambda x: x.mT,
    "roll by one": lambda x: x.roll(1, -1),
    "v1 flip": v1.RandomHorizontalFlip(),
    "rare flip": v2.RandomVerticalFlip(0.15),
    "small turn": v1.RandomRotation(10, v1.InterpolationMode.BILINEAR),
    "zoom": lambda x: v2.RandomResizedCrop(x.shape[1:], (0.7, 1))(x),
    "shift and jitter": v2.Compose([v2.RandomAffine(0, (0.1, 0.1)), v2.ColorJitter(0.3, 0.3)]),
}
STILL = {
    "gamma": lambda x: x**0.5,
    "jitter": v2.ColorJitter(0.5, 0.5, 0.5, 0.2),
    "negative": v1.RandomInvert(),
    "solarize": v2.RandomSolarize(0.5),
    "grey": v2.RandomGrayscale(0.5),
    "blur": v2.GaussianBlur(9, (0.5, 3)),
    "median": median_blur,
    "noise": v2.GaussianNoise(sigma=0.2),
    "erasing": v2.RandomErasing(),
    "random kernel": lambda x: random_convolution(x[None])[0].clamp(0, 1),
    "with a function inside": v2.Compose([v2.ColorJitter(0.3), lambda x: 0.9 * x]),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    for name in ("near", "far"):
        write_shapes(root / name)
    return root


@pytest.fixture(scope="module", params=[32, 64])
def plan(root, request):
    (experiment,) = load_experiments(root, BenchSettings(sources=["near"], size=request.param))
    return lambda function: Run.plan(experiment, "mine", 0, {"mine": function}, root)


@pytest.mark.parametrize("name", MOVING)
def test_a_callable_that_moves_pixels_is_refused(plan, name):
    with pytest.raises(ValueError, match="mine moves pixels"):
        plan(MOVING[name])


@pytest.mark.parametrize("name", STILL)
def test_colour_blur_and_noise_are_accepted(plan, name):
    assert plan(STILL[name]).method.own[0].kind == "baseline"


def test_our_own_transform_is_accepted_alone_and_in_a_chain(plan):
    style = StyleModAugment.from_pretrained("general")
    assert plan(style).method.own[0].kind == plan(v2.Compose([style])).method.own[0].kind == "ours"


def test_the_refusal_comes_before_any_run(root, tmp_path):
    options = TINY | {"source": "near", "methods": "none", "out": tmp_path / "out"}
    with pytest.raises(ValueError, match="moves pixels"):
        run_bench(root, callables={"mine": MOVING["mirror"]}, **options)
    assert not (tmp_path / "out").exists()
    report = run_bench(root, callables={"mine": STILL["blur"]}, **options)
    assert {result.method for result in report.results} == {"none", "mine"}
