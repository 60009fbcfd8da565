import pytest
import torch
import torch.nn.functional as F
from torchvision import tv_tensors

from sdg_transforms import StyleModAugment
from sdg_transforms.checkpoint.config import Pen
from sdg_transforms.checkpoint.earlier.finishes import FINISHES
from sdg_transforms.checkpoint.earlier.generator import EffectsGenerator
from tests.helpers import digits, float_photo, photo


@pytest.mark.parametrize("name", ["digits", "natural-images", "digits-v2", "photos"])
@pytest.mark.parametrize(("strength", "least"), [(0.5, 0.03), (0.7, 0.04), (1, 0.015)])
@pytest.mark.parametrize("channels", [1, 3])
def test_no_draw_is_blank(name, strength, least, channels):
    image = digits(1, (1,), 32)[0][0].expand(3, -1, -1) if "digits" in name else photo(32, 32)
    transform = StyleModAugment.from_pretrained(name, strength=strength)
    views = transform(image[:channels].expand(300, -1, -1, -1) / 255)
    assert views.std((2, 3)).amax(1).min() > least


@pytest.mark.parametrize("weights", ["digits", "natural-images"])
def test_a_low_strength_makes_no_negatives(weights):
    x = float_photo(32, 32).expand(300, -1, -1, -1)

    def views(strength):
        return StyleModAugment.from_pretrained(weights, p=1, strength=strength)(x)

    def negatives(y):
        centred = (z.flatten(2) - z.mean((2, 3))[..., None] for z in (x, y))
        return (torch.cosine_similarity(*centred, dim=2) < -0.5).any(1).float().mean()

    assert (views(0.1) - x).abs().max() < 0.2
    assert negatives(views(0.5)) == 0 and negatives(views(1)) > 0.04


NAMES = ["digits", "digits-v2", "natural-images", "photos"]


def style(name, **options):
    return StyleModAugment.from_pretrained(name, p=1, **options)


def blank(views):
    """Each view's share of pixels that are white."""
    return (views.amin(1) > 0.99).float().mean((1, 2))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("label", ["mask", "boxes", "keypoints", "plain boxes"])
def test_no_view_erases_a_small_labelled_object_in_a_corner(name, label):
    x = (0.2 + 0.6 * float_photo(64, 64).roll((-22, -22), (1, 2))).expand(60, -1, -1, -1)
    mask = F.pad(torch.ones(60, 12, 12, dtype=torch.long), [2, 50, 2, 50])
    labels = {
        "mask": lambda: {"mask": mask},
        "boxes": lambda: {
            "x": tv_tensors.BoundingBoxes([[2, 2, 12, 12]], format="XYWH", canvas_size=(64, 64))
        },
        "keypoints": lambda: {"x": tv_tensors.KeyPoints([[4, 4], [12, 12]], canvas_size=(64, 64))},
        "plain boxes": lambda: {"boxes": [[2, 2, 14, 14]]},
    }
    if label == "keypoints" and not hasattr(tv_tensors, "KeyPoints"):
        pytest.skip("needs torchvision 0.23")
    objects = style(name, drawings=0.5)({"image": x} | labels[label]())["image"][..., 2:14, 2:14]
    assert blank(objects).max() < 0.1
    centred = (
        y.mean(1).flatten(1) - y.mean((1, 2, 3))[:, None] for y in (x[..., 2:14, 2:14], objects)
    )
    assert torch.cosine_similarity(*centred).abs().median() > 0.6
    if name != "digits-v2":  # Its drawings are bolder strokes, and never white.
        assert blank(style(name, drawings=0.5)(x)[..., 2:14, 2:14]).max() > 0.5


@pytest.mark.parametrize("name", ["digits-v2", "photos"])
def test_relighting_never_overexposes_a_labelled_image(name):
    x = (0.3 + 0.6 * float_photo(16, 16)).expand(600, -1, -1, -1)
    transform = style(name, drawings=0)
    assert blank(transform({"image": x, "boxes": [[2, 2, 6, 6]]})["image"]).max() < 0.1


@pytest.mark.parametrize(("background", "mug"), [(1, 0.94), (0.96, 1), (1, 0.5)])
def test_a_white_mug_on_white_stays_visible(background, mug):
    x = torch.full((80, 3, 48, 48), float(background))
    x[..., 14:36, 12:32] = mug
    views = style("photos", drawings=0)(x)
    step = (views[..., 14:36, 12:15] - views[..., 14:36, 8:11]).abs().amax(1).mean((1, 2))
    assert step.min() > 0.01


@pytest.mark.parametrize("name", ["digits", "natural-images", "photos"])
def test_drawings_is_their_share(name):
    x = (0.1 + 0.7 * float_photo(48, 48)).expand(300, -1, -1, -1)

    def lines(share):
        views = style(name, drawings=share)(x)
        grey = (views - views[:, :1]).abs().amax((1, 2, 3)) < 1e-3
        return (grey & (blank(views) > 0.4)).float().mean().item()

    assert lines(0) == 0 and lines(1) > 0.4 and lines(0.5) == pytest.approx(lines(1) / 2, abs=0.1)


@pytest.mark.parametrize("name", ["digits", "natural-images"])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_inversion_is_the_share_of_negatives(name, share):
    x = float_photo(32, 32).expand(300, -1, -1, -1)
    views = style(name, drawings=0, inversion=share)(x)
    centred = (y.flatten(2) - y.mean((2, 3))[..., None] for y in (x, views))
    negative = torch.cosine_similarity(*centred, dim=2) < 0
    assert negative.float().mean() == pytest.approx(share, abs=0.08 if 0 < share < 1 else 0)


@pytest.mark.parametrize("name", FINISHES)
def test_each_finish_changes_the_view_and_stays_in_range(name):
    generator = EffectsGenerator(Pen(), {name: 0.6}, "ellipse", None, regions=False)
    x = float_photo(20, 28) * torch.rand(12, 3, 1, 1)
    code = generator.draw(x)
    views, generator.chances = generator(x, code), {}
    assert not torch.equal(views, generator(x, code)) and 0 <= views.min() < views.max() <= 1
