"""Views keep a labelled structure visible, and `effects` turns each kind of change off."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from sdg_transforms import StyleModAugment
from tests.helpers import float_photo

RADIUS = (torch.cartesian_prod(*[torch.arange(48.0)] * 2) - 23.5).norm(dim=1).view(48, 48)
DISC, RING, BODY = RADIUS < 8, (RADIUS > 9) & (RADIUS < 13), RADIUS < 20
COUNT = 400


@pytest.fixture(params=["general-v2", "general"])
def general(request):
    return partial(StyleModAugment.from_pretrained, request.param, p=1)


def phantom():
    return (BODY * (0.4 + 0.35 * DISC + 0.01 * torch.randn(48, 48)))[None]


def hot():
    image = 1000 * phantom()
    image[0, [5, 30, 40], [7, 41, 9]] = torch.tensor([30_000.0, 45_000, 60_000])
    return image


def lost(views):
    """Return the share of views whose disc differs less from its surroundings than they vary."""
    inside, around = views[:, 0, DISC], views[:, 0, RING]
    step = (inside.mean(1) - around.mean(1)).abs()
    return (step <= (inside.std(1) + around.std(1)) / 2).float().mean()


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("image", "options"),
    [
        (hot, {"value_range": "auto"}),
        (lambda: phantom() / 16, {"drawings": 0}),
        (lambda: (phantom() * 16).byte(), {"drawings": 0}),
        (lambda: phantom() * 250, {"value_range": (0, 4000)}),
        (phantom, {"value_range": "auto", "strength": 3}),
    ],
    ids=["hot pixels", "dim floats", "dim bytes", "a wide range", "strength 3"],
)
def test_a_disc_stays_as_visible_as_in_a_clean_phantom(general, image, options, labelled):
    def share(image, **options):
        inputs = image.repeat(COUNT, 1, 1, 1), *[DISC.repeat(COUNT, 1, 1)] * labelled
        views = general(**options)(inputs)[0]
        return lost(views.float())

    clean = share(phantom(), value_range="auto")
    assert clean < 0.02 and share(image(), **options) < clean + 0.03


def test_a_labelled_structure_is_not_clipped_away(general):
    images = phantom().clamp(0, 1).repeat(COUNT, 1, 1, 1)
    views = general()(images, DISC.repeat(COUNT, 1, 1))[0][:, 0, DISC]
    assert (((views == 0) | (views == 1)).float().mean(1) > 0.5).float().mean() < 0.005


def test_a_scan_with_a_range_gets_drawings_only_on_request(general):
    images = phantom().repeat(COUNT, 1, 1, 1)

    def views(**options):
        torch.manual_seed(0)
        return general(value_range="auto", **options)(images)

    assert torch.equal(views(), views(drawings=0)) and not torch.equal(views(), views(drawings=0.5))


def test_a_negative_stays_brighter_than_the_kept_zeros(general):
    views = general(keep_zeros=True, inversion=1, drawings=0)(DISC.float().repeat(COUNT, 1, 1, 1))
    assert not views[:, 0, ~DISC].any() and views[:, 0, DISC].min() >= 0.19


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_without_colour_every_pixel_keeps_its_hue(general, dtype):
    images = float_photo().to(dtype).repeat(32, 1, 1, 1)
    views = general(effects={"colour": 0})(images)
    chroma, view_chroma = (x - x.mean(1, True) for x in (images, views))
    assert (view_chroma - chroma).abs().max() < 1e-4 and (views - images).abs().mean() > 0.03


def test_without_tone_bright_stays_brighter_than_dark(general):
    views = general(effects={"tone": 0})(phantom().clamp(0, 1).repeat(COUNT, 1, 1, 1))
    assert (views[:, 0, DISC].mean(1) > views[:, 0, RING].mean(1)).all()


def test_without_tone_an_image_keeps_its_brightness(general):
    images = (0.3 + 0.2 * torch.rand(1, 1, 32, 32)).repeat(COUNT, 1, 1, 1)
    assert (general(effects={"tone": 0})(images).mean((1, 2, 3)) - 0.4).abs().max() < 0.02


def test_without_texture_and_shading_equal_pixels_stay_equal(general):
    images = F.interpolate(torch.rand(1, 3, 2, 2), 32).repeat(64, 1, 1, 1)

    def variation(**effects):
        return general(effects=effects)(images)[..., :16, :16].std((2, 3)).mean()

    assert variation(texture=0, shading=0) < 1e-4
    assert variation(texture=0) > 1e-3 and variation(shading=0) > 1e-3


def test_with_every_effect_off_nothing_changes(general):
    effects = dict.fromkeys(["colour", "tone", "texture", "shading"], 0)
    images = float_photo().repeat(32, 1, 1, 1)
    torch.testing.assert_close(general(effects=effects)(images), images, atol=0.02, rtol=0)
