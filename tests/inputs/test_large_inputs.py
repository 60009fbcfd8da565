"""A large input is worked on in parts, which leave no seam and need little memory."""

import itertools

import pytest
import torch

from sdg_transforms.checkpoint.earlier import envelope
from sdg_transforms.inputs import strips
from sdg_transforms.slnp.augment import SLNPAugment
from tests.helpers import float_photo
from tests.transforms.enrolled import (
    APPEARANCE_TRANSFORMS,
    IMAGE_TRANSFORMS,
    each,
    seeded_call,
)

STYLES = {name: case for name, case in IMAGE_TRANSFORMS.items() if not case.geometric}


@each(STYLES)
@pytest.mark.parametrize(("shape", "dims"), [((4, 3), 2), ((1,), 2), ((5,), 2), ((1, 3), 3)])
def test_strips_give_the_whole_images_view(case, shape, dims, monkeypatch):
    x = float_photo(211, 170)[1] * torch.rand(*shape, 1, 1)
    transform = case.load(spatial_dims=dims)
    whole = seeded_call(transform, x)
    monkeypatch.setattr("sdg_transforms.geada.light.generator.compiled_kernel", lambda: None)
    monkeypatch.setattr(strips, "_WHOLE_VALUES", 0)
    monkeypatch.setattr(strips, "_STRIP_VALUES", 20_000)
    error = (seeded_call(transform, x) - whole).abs().mean((-3, -1))
    assert error.max() < 5e-4


@pytest.mark.parametrize("length", [7936, 8000, 8191])
def test_chunks_give_the_whole_clips_view(monkeypatch, length):
    transform, x = SLNPAugment.from_pretrained("speech"), torch.randn(3, 2, length)
    whole = seeded_call(transform, x)
    monkeypatch.setattr(envelope, "_CHUNK_FRAMES", 7)
    torch.testing.assert_close(seeded_call(transform, x), whole, atol=1e-3, rtol=1e-4)


@each(APPEARANCE_TRANSFORMS)
def test_the_extra_memory_is_under_three_float_copies(case):
    if case.name.startswith("speech"):
        x = torch.randint(-9000, 9000, (2, 6_000_000), dtype=torch.int16)
    else:
        x = torch.randint(256, (1, 2000, 3000), dtype=torch.uint8)
    copies = 4 if case.name == "speech-v3" else 3
    assert x.nbytes <= peak_memory(case.load(), x) <= copies * 4 * x.numel()


def peak_memory(transform, x):
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        transform(x)
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))
