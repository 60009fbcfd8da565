from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors

from sdg_transforms.geada.light import prior
from sdg_transforms.geada.light.generator import LightGenerator, compiled_kernel
from sdg_transforms.geada.stylemod import StyleModAugment
from tests.helpers import photo

GENERATOR = LightGenerator()
IMAGE = photo()[None, :, :48, :40] / 255


@pytest.fixture
def no_grain(monkeypatch):
    monkeypatch.setattr(
        "sdg_transforms.geada.light.generator.noise_table", lambda _: torch.zeros(2**21)
    )


def test_the_base_style_changes_nothing():
    plain = LightGenerator()
    plain.mapping.sizes.zero_()
    torch.testing.assert_close(plain(IMAGE), IMAGE, atol=0.01, rtol=0)
    torch.testing.assert_close(plain(IMAGE[:, :2]), IMAGE[:, :2], atol=0.01, rtol=0)
    assert torch.equal(plain.mapping.base, prior.BASE)


def test_a_batch_gives_what_its_images_give_alone():
    batch = torch.cat([IMAGE, IMAGE.flip(3), 1 - IMAGE])
    code = GENERATOR.draw(batch)
    alone = [GENERATOR(x[None], y[None], inversion=0.5) for x, y in zip(batch, code, strict=True)]
    torch.testing.assert_close(
        GENERATOR(batch, code, inversion=0.5), torch.cat(alone), atol=1e-4, rtol=0
    )


def test_a_negative_is_one_less_the_view_and_needs_over_half_the_strength():
    code = GENERATOR.draw(batch := IMAGE.expand(8, -1, -1, -1))
    negatives = GENERATOR(batch, code, inversion=1)
    torch.testing.assert_close(negatives, 1 - GENERATOR(batch, code), atol=1e-5, rtol=0)
    mild = GENERATOR(batch, code, strength=0.5, inversion=1)
    torch.testing.assert_close(mild, (batch + GENERATOR(batch, code)) / 2)


def mixed(**numbers):

    usual = StyleModAugment.from_pretrained("general-v2").weights.architecture.mixture
    return LightGenerator(mixture=usual.model_copy(update=numbers))


def test_a_fold_turns_the_tones_back_on_one_side_of_a_knee_in_its_share_of_views():
    torch.manual_seed(0)
    generator = mixed(blends=0.5, folds=0.5)
    generator.mapping.sizes.zero_()
    slopes = generator(torch.linspace(0.3, 0.7, 32).expand(3000, 1, 4, 32))[:, 0, 0].diff()
    folded = slopes[(slopes < 0).any(1)]
    assert len(folded) / 3000 == pytest.approx(0.25, abs=0.03)
    assert (folded.sign().diff().count_nonzero(1) == 1).all()
    assert (folded[:, 0] < 0).float().mean() == pytest.approx(0.5, abs=0.12)


def test_a_blend_lies_between_its_two_styles_and_varies_over_the_image():
    torch.manual_seed(0)
    generator, size = mixed(blends=1, folds=0, single_tone=1, blend_tone=1), GENERATOR.code_size
    code = generator.draw(batch := IMAGE.expand(16, -1, -1, -1))
    views = generator(batch, code)
    # The field's knots end the code, so extreme ones give either style alone.
    knots = torch.arange(code.shape[1]) >= 2 * size + 4
    first, second = (generator(batch, code.masked_fill(knots, x)) for x in (-99, 99))
    assert ((views - first) * (views - second)).max() < 1e-6
    weights = ((views - first) / (second - first)).where((second - first).abs() > 0.02, torch.nan)
    spans = weights.flatten(1).nanquantile(torch.tensor([0.05, 0.95]), dim=1).diff(dim=0)
    assert spans.nanmedian() > 0.5


def test_both_styles_of_a_blend_are_negatives_or_neither_is():
    generator = mixed(blends=1, folds=0)
    generator.mapping.sizes.zero_()
    views = generator(IMAGE.expand(64, -1, -1, -1), inversion=0.5)
    plain, negative = ((views - x).abs().amax((1, 2, 3)) < 0.02 for x in (IMAGE, 1 - IMAGE))
    assert (plain ^ negative).all() and plain.any() and negative.any()


def test_a_drawing_is_dark_outlines_on_clean_white_paper():
    square = torch.full((8, 3, 64, 64), 0.3)
    square[..., 16:48, 16:48] = 0.7
    views = GENERATOR(square + 0.004 * torch.randn_like(square), drawings=1)
    assert views[..., :12, :].min() == 1 and views[..., 20:44, 20:44].min() == 1
    assert views[..., 15:17, 20:44].max() < 0.1


def test_a_volumes_slices_share_their_style_and_statistics(no_grain):
    volume = torch.rand(1, 1, 1, 16, 16).repeat(4, 3, 1, 1, 1)
    volume[:, 2, :, 8:] = 1  # It would shift the slice's own statistics.
    views = GENERATOR(volume)
    torch.testing.assert_close(views[:, 2, :, :6], views[:, 0, :, :6])


@pytest.mark.parametrize("shape", [(2, 3, 1, 1), (1, 13, 7, 5), (1, 1, 1, 700_000), (2, 3, 9, 9)])
def test_flat_images_of_any_shape_give_finite_views_and_gradients(shape):
    generator, image = LightGenerator(), torch.full(shape, 0.5, requires_grad=True)
    views = generator(image)
    assert views.shape == shape and 0 <= views.min() <= views.max() <= 1
    views.square().sum().backward()
    assert image.grad.isfinite().all() and generator.mapping.rescale.grad.isfinite().all()
    assert generator.mapping.rescale.grad.any()


@given(
    shape=st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 4]), *[st.integers(1, 70)] * 2),
    kind=st.sampled_from(["floats", "bytes", "interleaved", "volume"]),
    options=st.sampled_from(
        [
            {},
            {"drawings": 1},
            {"inversion": 1},
            {"strength": 0.6},
            {"strength": 3},
            {"keep_zeros": True},
            {"value_range": "auto"},
            {"effects": {"tone": 0.5, "colour": 0}},
            {"effects": {"shading": 0.3}, "strength": 0.8},
        ]
    ),
    name=st.sampled_from(["general-v2", "general-v2", "general"]),
)
@settings(max_examples=100)
def test_the_kernel_agrees_with_the_torch_code(shape, kind, options, name):
    torch.manual_seed(sum(shape))
    x = torch.rand(shape) * torch.rand(shape[0], 1, 1, 1)
    x = {
        "bytes": (255 * x).byte(),
        "interleaved": x.contiguous(memory_format=torch.channels_last),
    }.get(kind, x)
    style = StyleModAugment.from_pretrained(
        name, p=1, spatial_dims=2 + (kind == "volume"), **options
    )
    x = tv_tensors.Image(x)
    params = style.make_params([x])
    assert compiled_kernel() is not None
    with mock.patch("sdg_transforms.geada.light.generator.compiled_kernel", lambda: None):
        expected = style.transform(x, params)
    tolerance = 1 if kind == "bytes" else 1e-4
    torch.testing.assert_close(style.transform(x, params), expected, atol=tolerance, rtol=0)
