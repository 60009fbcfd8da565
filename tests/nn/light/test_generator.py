import pytest
import torch

from sdg_transforms.nn.light import features, prior
from sdg_transforms.nn.light.generator import LightGenerator
from sdg_transforms.nn.ops.strips import Rows
from tests.helpers import photo

GENERATOR = LightGenerator()
IMAGE = photo()[None, :, :48, :40] / 255


@pytest.fixture
def no_grain(monkeypatch):
    monkeypatch.setattr(features, "noise_table", lambda _: torch.zeros(10_000))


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


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_strips_leave_no_seam(channels, no_grain):
    image = torch.rand(2, 2, channels, 40, 24)
    code, probe = GENERATOR.draw(image), features.probe_of(image)
    strip = GENERATOR(image[..., 10:30, :], code, rows=Rows(10, 30, 40), probe=probe)
    whole, margin = GENERATOR(image, code, probe=probe), features.MARGIN
    torch.testing.assert_close(
        strip[..., margin:-margin, :], whole[..., 10 + margin : 30 - margin, :]
    )


@pytest.mark.parametrize("shape", [(2, 3, 1, 1), (1, 13, 7, 5), (1, 1, 1, 700_000), (2, 3, 9, 9)])
def test_flat_images_of_any_shape_give_finite_views_and_gradients(shape):
    generator, image = LightGenerator(), torch.full(shape, 0.5, requires_grad=True)
    views = generator(image)
    assert views.shape == shape and 0 <= views.min() <= views.max() <= 1
    views.square().sum().backward()
    assert image.grad.isfinite().all() and generator.mapping.rescale.grad.isfinite().all()
    assert generator.mapping.rescale.grad.any()
