import pytest
import torch

from sdg_transforms import StyleModAugment
from tests.helpers import digits, float_photo, photo


@pytest.mark.parametrize("name", ["digits", "natural-images"])
@pytest.mark.parametrize(("strength", "least"), [(0.5, 0.03), (0.7, 0.04), (1, 0.015)])
@pytest.mark.parametrize("channels", [1, 3])
def test_no_draw_is_blank(name, strength, least, channels):
    image = digits(1, (1,), 32)[0][0].expand(3, -1, -1) if name == "digits" else photo(32, 32)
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
