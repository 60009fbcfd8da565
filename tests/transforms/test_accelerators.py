"""The paths that an accelerator and `torch.compile` take, run on the CPU."""

import pytest
import torch
import torch.nn.functional as F

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms._core import tensors
from sdg_transforms._core.imaging import resize
from tests.helpers import photo
from tests.transforms.enrolled import seeded_call

COMPILED = [
    (SLNPAugment, "photos"),
    (StyleModAugment, "general-v2"),
    (StyleModAugment, "photos"),
    (StyleModAugment, "scans"),
    (XCrop, "photos"),
    (XCrop, "natural-images"),
]


def photos(count=6):
    image = F.interpolate(photo()[None] / 255, (100, 120), mode="bilinear", antialias=True)
    return torch.cat([image.roll(17 * n, 3) for n in range(count)])


@pytest.mark.filterwarnings("ignore:Dynamo detected a call")
@pytest.mark.parametrize(("cls", "name"), COMPILED)
def test_a_batch_compiles_as_one_graph_and_gives_the_same_views(cls, name):
    torch.compiler.reset()
    transform, x = cls.from_pretrained(name, p=0.8), photos()
    compiled = torch.compile(transform, fullgraph=True, backend="eager")
    views = seeded_call(compiled, x)
    assert (views - seeded_call(transform, x)).abs().mean() < 1e-3
    assert not torch.equal(compiled(x), views)


@pytest.mark.parametrize("name", ["photos", "natural-images"])
def test_xcrop_never_reads_a_value_on_the_host(name):
    """The meta device holds no values."""
    crop = XCrop.from_pretrained(name, size=32, p=0.8)
    crop._checked_devices.add(torch.device("meta"))
    assert crop(photos().to("meta")).shape == (6, 3, 32, 32)


def test_a_great_shrink_is_taken_in_steps(monkeypatch):
    factors, interpolate = [], F.interpolate

    def recorded(x, size, **options):
        factors.extend(old / new for old, new in zip(x.shape[-2:], size, strict=True))
        return interpolate(x, size, **options)

    monkeypatch.setattr(F, "interpolate", recorded)
    assert resize(torch.empty(1, 3, 9000, 12000, device="meta"), (6, 8)).shape[2:] == (
        6,
        8,
    )
    assert max(factors) <= 32


def test_only_a_pinned_copy_to_cuda_runs_on(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda x: calls.append("pinned") or x)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, device, **options: calls.append(options))
    for name in ("mps", "cuda"):
        tensors.send(torch.zeros(1), torch.device(name))
    assert calls == [{}, "pinned", {"non_blocking": True}]
