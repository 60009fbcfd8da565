"""Zeros, ranges and no-data values."""

import pytest
import torch

from sdg_transforms import load_recipe
from tests.helpers import photo
from tests.released import second
from tests.transforms.enrolled import APPEARANCE_TRANSFORMS, IMAGE_TRANSFORMS, each

STYLES = {name: x for name, x in IMAGE_TRANSFORMS.items() if name in APPEARANCE_TRANSFORMS}


@each(STYLES)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float32])
def test_zeros_stay_zero_on_request(case, dtype):
    x = torch.stack([photo()] * 4).float() - 100 * dtype.is_floating_point
    x[..., :10] = 0
    y = case.load(keep_zeros=True, value_range="auto")(x.to(dtype)).float()
    assert not y[x == 0].any() and not torch.equal(x, y)


def test_a_recipe_keeps_zeros_where_it_moves_nothing():
    recipe = load_recipe(second.FOLDER / "images", keep_zeros=True)
    assert any(step.keep_zeros for step in recipe.transforms)
