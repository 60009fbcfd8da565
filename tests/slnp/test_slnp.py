import copy

import pytest
import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment
from sdg_transforms._core import previews
from sdg_transforms._core.waveforms import resample
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.dataset import Format
from sdg_transforms.nn import paired_mmd_squared
from tests.helpers import digits, float_photo


def unseen_digits():
    return tvf.resize(previews.mnist_sample()[0][:192], [32]).expand(-1, 3, -1, -1) / 255


def photo_crops():
    crop = v2.RandomResizedCrop(48, (0.1, 0.6))
    return torch.stack([crop(float_photo(128, 128)).roll(n, 0) for n in range(96)])


def vowels():
    pieces = [resample(previews.vowel(8000), 4000 + 40 * n)[:, :4000] for n in range(64)]
    return torch.stack(pieces) + 0.002 * torch.randn(64, 1, 4000)


def measured_levels(transform, x):
    """Each level's MMD from `x`, strongest first, under the kernel width that a fit would take."""
    features = Format.of(transform.origin).features(x.device)
    bandwidth = torch.pdist(features(x).flatten(1)).square().median().item()

    def views(level):
        params = transform.make_params([x]) | {"level": torch.full((len(x),), level)}
        return features(transform.transform(x, params))

    levels = range(transform.weights.architecture.levels)
    squares = [
        paired_mmd_squared(features(x), torch.cat([views(n) for _ in range(4)]), bandwidth)
        for n in levels
    ]
    return [square.clamp(min=0).sqrt().item() for square in squares]


def test_the_digit_levels_meet_their_thresholds_on_digits_that_no_fit_saw():
    transform = SLNPAugment.from_pretrained("digits")
    targets = [line["target_mmd"] for line in transform.origin.report]
    assert measured_levels(transform, unseen_digits()) == pytest.approx(targets, rel=0.25)


@pytest.mark.parametrize(
    ("name", "samples"),
    [("natural-images", photo_crops), ("photos", photo_crops), ("speech", vowels)],
)
def test_the_other_shipped_levels_fall_in_order(name, samples):
    """Their data does not come with the package, and an MMD's size depends on the data."""
    levels = measured_levels(SLNPAugment.from_pretrained(name), samples())
    assert min(levels[:2]) > max(levels[2:]) and levels[0] > 2 * levels[-1] > 0


def test_over_half_of_a_views_change_remains_without_the_flow():
    transform, x = SLNPAugment.from_pretrained("photos"), photo_crops()
    params = transform.make_params([x])
    whole = transform.transform(x, params) - x
    bare = copy.deepcopy(transform.weights.network)
    for weight in (y for level in bare for y in level.flow.parameters()):
        weight.data.zero_()
    weights = Weights(bare, transform.weights.architecture, transform.origin)
    rest = SLNPAugment(weights=weights).transform(x, params) - x
    assert rest.abs().mean() > whole.abs().mean() / 2 and not torch.allclose(rest, whole, atol=0.01)


@pytest.mark.parametrize("name", ["digits", "natural-images", "photos"])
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
