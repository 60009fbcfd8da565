"""GIN and SLAug against their authors' definitions."""

import torch
import torch.nn.functional as F

from sdg_transforms.bench.methods import published


def test_a_blending_field_is_smooth_and_spans_zero_to_one():
    field = published.smooth_unit_field(torch.randn(4, 1, 4, 4), (64, 48))
    assert field.shape == (4, 1, 64, 48)
    assert field.amin((2, 3)).eq(0).all() and field.amax((2, 3)).eq(1).all()
    assert field.diff(dim=2).abs().max() < 0.1


def test_ipa_gives_two_views_that_share_out_two_networks_views():
    batch = torch.rand(2, 3, 16, 16)
    torch.manual_seed(0)
    first, second = published.blended_pair(batch, 4)
    torch.manual_seed(0)
    torch.testing.assert_close(
        first + second, published.random_network(batch) + published.random_network(batch)
    )


def test_gins_consistency_is_the_mean_kl_from_the_views_mean():
    logits = torch.randn(3, 2, 4, 5, 5)
    target = logits.softmax(2).mean(0).expand_as(logits)
    expected = F.kl_div(logits.log_softmax(2), target, reduction="sum") / logits.numel()
    torch.testing.assert_close(published.consistency_loss(logits), expected)


def test_slaug_bends_a_regions_own_range_and_bounds_a_wide_shift():
    ramp = torch.linspace(0.4, 0.6, 101)
    views = torch.stack([published.remap_tones(ramp, 0) for _ in range(100)])
    assert views.diff().min() >= 0 and published.remap_tones(ramp, 1).diff().max() <= 0
    spans = views[:, -1] - views[:, 0]
    assert 0.18 <= spans.median() <= spans.max() <= 0.2201
    assert views.mean(1).std() > 0.25


def test_slaug_inverts_the_background_and_keeps_black():
    image = torch.linspace(0, 0.8, 64).view(1, 8, 8).expand(3, -1, -1)
    mask = (torch.arange(64) >= 32).long().view(8, 8)
    view = published.remap_regions(image, mask)[0].flatten()
    assert view[0] == 0 and view[1:32].diff().max() <= 0 and view[1] > view[31]
