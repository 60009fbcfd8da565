"""Each fast path against the plain way to compute the same."""

import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

from sdg_transforms import XCrop
from sdg_transforms._core.imaging import resize
from sdg_transforms._core.randomness import seeded_noise
from sdg_transforms.nn import CropScorer
from tests.helpers import photo
from tests.transforms.enrolled import APPEARANCE_TRANSFORMS, each, seeded_call

CPU = torch.device("cpu")
sizes = st.tuples(*[st.sampled_from([1, 2, 5, 16, 33, 70])] * 2)


@given(old=sizes, new=sizes)
@example(old=(33, 5), new=(5, 1))
def test_resizing_is_antialiased_interpolation(old, new):
    x = torch.rand(2, 3, *old, dtype=torch.float64)
    expected = x
    for side in reversed(new):  # One axis at a time, always the last.
        size = expected.shape[2], side
        expected = F.interpolate(expected, size, mode="bilinear", antialias=True).mT
    torch.testing.assert_close(resize(x, new), expected)


def test_one_thumbnail_scores_as_in_a_batch():
    scorer, x = CropScorer(), torch.rand(2, 3, 37, 64)
    torch.testing.assert_close(scorer(x[:1]), scorer(x)[:1])


def test_thinning_a_large_image_hardly_moves_its_crop():
    crop, large = XCrop.from_pretrained("natural-images"), photo(375, 500)
    plain = F.interpolate(large[None], (64, 64), mode="bilinear", antialias=True)[0]
    assert (crop.probabilities(large) - crop.probabilities(plain)).abs().sum() / 2 < 0.03


def test_table_noise_is_standard_normal_and_independent():
    noise = seeded_noise(torch.randint(2**62, (200,)), CPU, 0, 20_000)
    assert abs(noise.mean()) < 0.01 and abs(noise.std() - 1) < 0.01
    assert abs(noise.pow(4).mean() - 3) < 0.1
    assert noise.corrcoef().triu(1).abs().max() < 0.05
    assert noise[0, : 4 * 4096].view(4, -1).corrcoef().triu(1).abs().max() < 0.08


def test_longer_noise_continues_shorter_noise():
    seeds = torch.randint(2**62, (3,))
    assert torch.equal(seeded_noise(seeds, CPU, 0, 9000)[:, :70], seeded_noise(seeds, CPU, 0, 70))


@each(APPEARANCE_TRANSFORMS)
def test_chunks_change_nothing(case, monkeypatch):
    transform, x = case.load(p=0.8), case.batch(30)
    whole = seeded_call(transform, x)
    monkeypatch.setattr(transform, "_chunk", 1000)
    torch.testing.assert_close(seeded_call(transform, x), whole, atol=1e-4, rtol=0)


@each(APPEARANCE_TRANSFORMS)
def test_a_batch_off_the_cpu_is_never_read(case):
    """The meta device holds no values, so whatever would wait for a GPU fails here."""
    transform, x = case.load(p=0.7), case.batch(12).to("meta")
    transform._checked_devices.add(x.device)
    y = transform(x)
    assert (y.shape, y.device) == (x.shape, x.device)
