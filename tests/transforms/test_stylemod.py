import pytest

from sdg_transforms import StyleModAugment
from tests.samples import digits, photo


@pytest.mark.parametrize("name", ["digits", "natural-images"])
@pytest.mark.parametrize(("strength", "least"), [(0.5, 0.03), (0.7, 0.04), (1, 0.015)])
@pytest.mark.parametrize("channels", [1, 3])
def test_no_draw_is_blank(name, strength, least, channels):
    image = digits(1, (1,), 32)[0][0].expand(3, -1, -1) if name == "digits" else photo(32, 32)
    transform = StyleModAugment.from_pretrained(name, strength=strength)
    views = transform(image[:channels].expand(300, -1, -1, -1) / 255)
    assert views.std((2, 3)).amax(1).min() > least
