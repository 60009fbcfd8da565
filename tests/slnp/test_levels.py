"""The multi-scale levels."""

import pytest
import torch

from sdg_transforms._core.previews import vowel
from sdg_transforms.nn import EnvelopePerturbation, PyramidPerturbation
from tests.helpers import float_photo

LEVELS = {
    "image": (PyramidPerturbation, lambda: float_photo(37, 50)[None]),
    "audio": (lambda: EnvelopePerturbation(8000, alpha=0.3), lambda: vowel(8000)[None, :, :3001]),
}
each_level = pytest.mark.parametrize(("make", "sample"), LEVELS.values(), ids=LEVELS)


@each_level
def test_without_a_step_the_sample_comes_back(make, sample):
    level, x = make(), sample()
    views, _ = level(x, level.draw(x), torch.ones(1), strength=0)
    torch.testing.assert_close(views, x, atol=1e-5, rtol=0)


@each_level
def test_every_weight_gets_a_gradient(make, sample):
    level, x = make(), sample()
    level(x, level.draw(x), torch.ones(1))[0].square().sum().backward()
    assert level.scales.weight.grad.abs().min() > 0
    assert all(weight.grad.isfinite().all() for weight in level.parameters())
    assert level.flow.couplings[0].net[0].weight.grad.abs().sum() > 0


@each_level
def test_a_scale_stays_within_a_factor_e_of_its_prior(make, sample):
    scales = make().scales
    scales.weight.data.fill_(100)
    assert {name: x.item() / torch.e for name, x in scales().items()} == pytest.approx(scales.prior)


def test_a_clip_is_coloured_and_keeps_its_timing():
    level = EnvelopePerturbation(8000, level_spread=0, alpha=0.3)
    x = torch.randn(1, 1, 8000).expand(16, -1, -1)
    views, _ = level(x, level.draw(x), torch.ones(16))
    low, high = torch.fft.rfft(views).abs().square().chunk(2, dim=-1)
    assert (10 * (low.mean(-1) / high.mean(-1)).log10()).std() > 2
    lags = torch.fft.irfft(torch.fft.rfft(views) * torch.fft.rfft(x).conj()).argmax(-1)
    assert not lags.any()


def test_padding_stays_silent():
    level = EnvelopePerturbation(8000, alpha=0.3)
    x = torch.cat([torch.randn(4, 1, 2000), torch.zeros(4, 1, 2000)], dim=-1)
    assert not level(x, level.draw(x), torch.ones(4))[0][..., 2300:].any()
