import pytest
import torch

from sdg_transforms import SLNPAugment
from tests.helpers import digits, float_photo


@pytest.mark.parametrize("name", ["digits", "natural-images", "speech"])
def test_shipped_levels_are_on_target(name):
    report = SLNPAugment.from_pretrained(name).origin.report
    assert all(abs(line["measured_mmd"] / line["target_mmd"] - 1) < 0.25 for line in report)


@pytest.mark.parametrize("name", ["digits", "natural-images"])
def test_shipped_draws_are_changed_and_keep_their_content(name):
    x = (
        digits(1, (3,), 32)[0][0].expand(3, -1, -1) / 255
        if name == "digits"
        else float_photo(96, 96)
    )
    views = SLNPAugment.from_pretrained(name)(x.expand(64, -1, -1, -1))
    assert (views - x).abs().mean((1, 2, 3)).min() > 1 / 255
    centred = [(y - y.mean((-2, -1), keepdim=True)).flatten(-3) for y in (x, views)]
    assert torch.cosine_similarity(*centred, dim=-1).median() > 0.7


def test_every_level_is_drawn():
    transform = SLNPAugment.from_pretrained("digits")
    levels = transform.make_params([torch.zeros(500, 1, 2, 2)])["level"]
    assert levels.unique().tolist() == list(range(len(transform.origin.report)))


def test_it_needs_weights_and_image_weights_take_no_rate():
    with pytest.raises(ValueError, match="from_pretrained"):
        SLNPAugment()
    with pytest.raises(ValueError, match="for audio"):
        SLNPAugment.from_pretrained("digits", sample_rate=16000)
