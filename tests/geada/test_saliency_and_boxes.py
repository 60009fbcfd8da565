import copy

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models import VisionTransformer

from sdg_transforms.nn import (
    CropScorer,
    PatchCache,
    WideResNet,
    draw_boxes,
    draw_patches,
    gradient_saliency,
    patch_probabilities,
)


def test_gradients_are_averaged_before_the_absolute_value():
    class Quadratic(nn.Module):
        def forward(self, x):
            return x.square().sum((1, 2, 3))[:, None] * torch.tensor([1.0, 3.0])

    views = torch.randn(2, 4, 3, 5, 5)
    expected = (2 * views.mean(1)).abs().mean(1) * torch.tensor([3.0, 1.0])[:, None, None]
    torch.testing.assert_close(
        gradient_saliency(Quadratic(), views, torch.tensor([1, 0])), expected
    )


def vit():
    model = VisionTransformer(16, 4, 1, 2, 8, 8, num_classes=3)
    nn.init.normal_(model.heads.head.weight)
    return model


@pytest.mark.parametrize("build", [lambda: WideResNet(3, 10, 1), vit])
@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_classifier_is_left_untouched(build, context):
    model = build()
    next(model.children()).eval()
    model(torch.rand(2, 3, 16, 16)).square().sum().backward()
    state = copy.deepcopy(model.state_dict())
    gradients = [weight.grad.clone() for weight in model.parameters()]
    modes = [module.training for module in model.modules()]
    with context():
        saliency = gradient_saliency(model, torch.rand(2, 3, 3, 16, 16), torch.tensor([0, 2]))
    assert saliency.shape == (2, 16, 16) and saliency.sum() > 0
    assert [module.training for module in model.modules()] == modes
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    torch.testing.assert_close([w.grad for w in model.parameters()], gradients, rtol=0, atol=0)


def test_probabilities_match_a_direct_computation():
    saliency = torch.rand(8, 12)
    kept = np.where(saliency.numpy() >= np.quantile(saliency.numpy(), 0.75), saliency.numpy(), 0)
    sums = np.array([kept[r : r + 4, c : c + 6].sum() for r in (0, 4) for c in (0, 6)])
    odds = np.exp(sums / sums.max() / 0.3)
    for scale in (1, 1e-9):
        q = patch_probabilities(scale * saliency[None], grid=2)
        assert q[0].tolist() == pytest.approx(odds / odds.sum(), rel=1e-4)


@pytest.mark.parametrize("value", [0.0, 0.4])
def test_flat_input_gives_a_uniform_draw(value):
    uniform = torch.full((1, 16), 1 / 16)
    torch.testing.assert_close(patch_probabilities(torch.full((1, 7, 9), value)), uniform)
    torch.testing.assert_close(CropScorer()(torch.full((1, 3, 32, 32), value)).softmax(1), uniform)


def test_patches_are_distinct_and_follow_q():
    q = torch.tensor([0.7, 0.2, 0.1, 0.0]).expand(20000, 4)
    patches = draw_patches(q, 4)
    assert (patches.sort().values == torch.arange(4)).all()
    assert (patches[:, 0].bincount(minlength=4) / 20000).tolist() == pytest.approx(q[0], abs=0.02)
    with pytest.raises(ValueError, match="distinct patches"):
        draw_patches(q, 5)


def test_boxes_are_centred_in_their_patch_and_stay_inside():
    top, left, height, width = draw_boxes(torch.full((500,), 6), 4, 2.0, (0.02, 0.05), (1, 1)).T
    assert ((top + height / 2) * 4).floor().unique().tolist() == [1]
    assert ((left + width / 2) * 4).floor().unique().tolist() == [2]
    torch.testing.assert_close(height, 2 * width)
    assert 0.02 <= (height * width).min() < (height * width).max() <= 0.05
    boxes = draw_boxes(torch.arange(16).repeat(50), 4, 5.0, (0.5, 1), (0.75, 1.33))
    assert boxes.min() >= 0 and (boxes[:, :2] + boxes[:, 2:]).max() <= 1 + 1e-6


def test_the_cache_refreshes_at_its_interval():
    cache = PatchCache(samples=3, patches=2, interval=2)

    def get(indices, now):
        return cache.get(
            torch.tensor(indices), now, lambda stale: torch.full((stale.sum(), 2), now + 0.5)
        )

    assert get([0], 0)[:, 0].tolist() == [0.5]
    assert get([0, 1], 1)[:, 0].tolist() == [0.5, 1.5]
    assert get([0, 1], 2)[:, 0].tolist() == [2.5, 1.5]
