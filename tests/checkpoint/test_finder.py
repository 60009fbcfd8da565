import pytest
import torch
import torch.nn.functional as F

from sdg_transforms import XCrop
from sdg_transforms.checkpoint.earlier.finishes import centred_ellipse, guided_filter
from sdg_transforms.geada.drawings import distance_from_centre
from tests.helpers import float_photo


def intersection_over_union(soft, true):
    return ((soft > 0.5) & true).sum() / ((soft > 0.5) | true).sum()


def test_the_guided_filter_is_a_ridge_regression_in_each_window():
    guide, mask = torch.rand(1, 3, 6, 6).double(), torch.rand(1, 1, 6, 6).double()
    colours, values = guide.flatten(2)[0].T, mask.flatten()
    centred = colours - colours.mean(0)
    slopes = torch.linalg.solve(
        centred.T @ centred / 36 + 0.01 * torch.eye(3), centred.T @ values / 36
    )
    expected = centred @ slopes + values.mean()
    torch.testing.assert_close(guided_filter(mask, guide, guide, 11, 0.01).flatten(), expected)


def test_the_shipped_finder_follows_a_subject_off_the_centre_to_its_edges():
    finder = XCrop.from_pretrained("photos").weights.network.finder
    assert sum(weight.numel() for weight in finder.parameters()) == pytest.approx(1e5, rel=0.05)
    true = F.pad(distance_from_centre(torch.empty(70, 70)) < 1, [80, 10, 8, 82])[None, None]
    image = torch.where(
        true,
        F.pad(float_photo(70, 70), [80, 10, 8, 82]),
        torch.tensor([0.3, 0.5, 0.7])[:, None, None],
    )
    assert intersection_over_union(finder(image), true) > 0.8
    assert intersection_over_union(centred_ellipse(image), true) < 0.3
