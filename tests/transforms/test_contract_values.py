"""Zeros, ranges, no-data values, and shapes that can be read in two ways."""

import numpy as np
import pytest
import torch

from sdg_transforms import InputWarning, SLNPAugment, StyleModAugment, load_recipe
from tests.helpers import float_photo, photo
from tests.released.views import HERE
from tests.transforms.enrolled import IMAGE_STYLES, clip, each, seeded_call

pytestmark = pytest.mark.filterwarnings("error::sdg_transforms.InputWarning")


def scans(**options):
    return StyleModAugment.from_pretrained("scans", **options)


@each(IMAGE_STYLES)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float32])
def test_zeros_stay_zero_on_request(case, dtype):
    x = torch.stack([photo()] * 4).float() - 100 * dtype.is_floating_point
    x[..., :10] = 0
    y = case.load(keep_zeros=True, value_range="auto")(x.to(dtype)).float()
    assert not y[x == 0].any() and not torch.equal(x, y)


def test_a_recipe_keeps_zeros_where_it_moves_nothing():
    recipe = load_recipe(HERE / "recorded-2/images", keep_zeros=True)
    assert any(step.keep_zeros for step in recipe.transforms)


@pytest.mark.parametrize("dtype", [torch.int16, torch.float32])
@pytest.mark.parametrize("p", [0, 0.5])
def test_skipped_and_transformed_samples_share_one_scale(dtype, p):
    ct = torch.linspace(-1000, 1500, 768).view(1, 24, 32).to(dtype).expand(12, -1, -1, -1)
    views = scans(value_range=(-200, 300), p=p)(ct)
    assert views.dtype == dtype and views.min() == -200 and views.max() == 300
    assert any(torch.equal(view, ct[0].clamp(-200, 300)) for view in views)


@each(IMAGE_STYLES)
@pytest.mark.parametrize(
    ("low", "high", "fill", "dtype"),
    [
        (0, 1, -9999, torch.float32),
        (0, 1, -3.4e38, torch.float32),
        (-1000, 1500, -3024, torch.int16),
        (-1000, 3000, -2048, torch.int16),
        (100, 4000, 65535, torch.uint16),
    ],
)
def test_no_data_values_stay_and_do_not_squeeze_the_picture(case, low, high, fill, dtype):
    valid = (low + (high - low) * float_photo()[:1]).round(decimals=0 if high > 1 else 4)
    padded, plain = valid.clone(), valid.clone()
    padded[..., :6], plain[..., :6] = (
        fill,
        valid[..., 6:].max() if fill > 0 else valid[..., 6:].min(),
    )
    transform = case.load(value_range="auto")
    view, expected = (seeded_call(transform, x.to(dtype)).float() for x in (padded, plain))
    assert torch.equal(view[..., 6:], expected[..., 6:])
    assert torch.equal(view[..., :6], padded[..., :6])


def test_a_black_background_is_not_taken_for_no_data():
    x = 300 + 700 * float_photo()[:1]
    x[..., :6] = 0
    view = seeded_call(scans(value_range="auto", p=1), x)
    torch.testing.assert_close(view, seeded_call(scans(value_range=(0, x.max()), p=1), x))


@pytest.mark.parametrize("shape", [(13, 24, 32), (13, 24, 24), (40, 24, 24), (3, 12, 16)])
def test_an_array_may_have_its_bands_first_or_last(shape):
    transform, x = scans(p=1), torch.rand(shape)
    expected = seeded_call(transform, x)
    np.testing.assert_allclose(seeded_call(transform, x.numpy()), expected, atol=1e-4)
    last = seeded_call(transform, x.permute(1, 2, 0).numpy())
    np.testing.assert_allclose(last, expected.permute(1, 2, 0), atol=1e-4)


def test_an_array_whose_bands_could_be_at_either_end_is_refused():
    with pytest.raises(ValueError, match=r"first or its last axis.*\(C, H, W\)"):
        scans()(np.zeros((20, 24, 32), np.float32))


def test_many_rows_of_sound_may_be_a_batch():
    speech = SLNPAugment.from_pretrained("speech-v2", sample_rate=8000)
    with pytest.raises(ValueError, match=r"\(B, 1, T\)"):
        speech(clip().expand(32, -1))
    for settled in [(2, -1), (32, 1, -1), (1, 6, -1)]:
        speech(clip().expand(*settled))
    speech(clip().expand(4, -1), lengths=[801] * 4)


def test_an_assumed_sample_rate_is_stated():
    speech = SLNPAugment.from_pretrained("speech-v2")
    speech(clip(), sample_rate=16000)
    with pytest.warns(InputWarning, match="8000 Hz.*sample_rate="):
        speech(clip())


@pytest.mark.parametrize(("scale", "no_data"), [(1, (-9999, -32768)), (1500, (-2048, -3024))])
def test_two_no_data_values_are_both_left_out(scale, no_data):
    image = scale * (torch.rand(1, 24, 24) - 0.5)
    image[:, :2], image[:, 2:4] = no_data
    view = StyleModAugment.from_pretrained("general-v2", p=1, value_range="auto")(image)
    assert torch.equal(view[:, :4], image[:, :4]) and view[:, 4:].abs().max() <= scale / 2


def test_a_volumes_three_sequences_keep_their_own_ranges():
    scales = torch.tensor([1500, 400, 0.003])
    style = StyleModAugment.from_pretrained("scans", p=1, value_range="auto", spatial_dims=3)
    view = style(torch.rand(3, 4, 16, 16) * scales.view(3, 1, 1, 1))
    assert (view.amax((1, 2, 3)) <= scales).all() and (view.std((1, 2, 3)) > scales / 200).all()


def test_a_tensor_with_many_bands_last_is_refused():
    with pytest.raises(ValueError, match="movedim"):
        StyleModAugment.from_pretrained("general-v2")(torch.rand(32, 32, 13))


def test_three_channels_of_a_2d_image_keep_their_own_ranges():
    scales = torch.tensor([3000, 300, 1.0])
    image = torch.rand(40, 3, 24, 24) * scales.view(3, 1, 1)
    views = StyleModAugment.from_pretrained("general-v2", p=1, value_range="auto")(image)
    assert (views.amax((0, 2, 3)) <= scales).all() and views.min() >= 0
