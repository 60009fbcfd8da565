import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.geada.losses import edge_agreement, view_similarities
from sdg_transforms.nn import CentroidHead, advcon_loss, supcent_loss, supcon_loss
from tests.helpers import float_photo


def unit(*shape):
    return F.normalize(torch.randn(*shape, dtype=torch.float64), dim=-1)


def test_advcon_is_equation_1():
    anchors, views = unit(3, 5), unit(3, 4, 5)
    expected = 0
    for v, own in zip(anchors, views, strict=True):
        expected += sum((v @ view - 0.8) ** 2 for view in own) / 4
        parts = [view - (v @ view) * v for view in own]
        pairs = itertools.combinations([part / part.norm() for part in parts], 2)
        expected += 0.5 * math.log(sum(math.exp(a @ b / 0.1) for a, b in pairs))
    torch.testing.assert_close(advcon_loss(anchors, views, 0.8, 0.5, 0.1), expected)


def test_pooled_advcon_holds_only_the_mean_cosine():
    anchors = torch.tensor([[1.0, 0]] * 2)
    views = torch.tensor([[[1.0, 0]], [[0.6, 0.8]]])
    assert advcon_loss(anchors, views, 0.8, 1, 1, pooled=True) == pytest.approx(0, abs=1e-6)
    assert advcon_loss(anchors, views, 0.9, 1, 1, pooled=True) == pytest.approx(0.2, abs=1e-6)


def test_proposition_1():
    """On a 2-sphere, the optimum is a regular polygon on the circle at cosine γ."""
    anchor, free = unit(1, 3), unit(1, 6, 3).requires_grad_()
    optimiser = torch.optim.Adam([free], 0.03)
    for _ in range(600):
        optimiser.zero_grad()
        advcon_loss(anchor, F.normalize(free, dim=-1), 0.7, 0.5, 0.5).backward()
        optimiser.step()
    views = F.normalize(free.detach(), dim=-1)
    assert (views[0] @ anchor[0]).tolist() == pytest.approx([0.7] * 6, abs=0.01)
    hexagon = [-1] * 3 + [-0.5] * 6 + [0.5] * 6
    assert sorted(view_similarities(anchor, views)[0].tolist()) == pytest.approx(hexagon, abs=0.02)


def test_supcent_is_equation_2():
    views, labels, centroids = unit(5, 2, 4), [0, 2, 2, 1, 2], unit(3, 4)
    expected = 0.7 * math.log(
        sum(math.exp(a @ b / 0.3) for a, b in itertools.combinations(centroids, 2))
    )
    for own, label in zip(views, labels, strict=True):
        for view in own:
            odds = [math.exp(view @ w / 0.3) for w in centroids]
            expected -= math.log(odds[label] / sum(odds)) / labels.count(label) / 2
    loss = supcent_loss(views, torch.tensor(labels), centroids, 0.7, 0.3)
    assert loss.item() == pytest.approx(expected)


def test_supcon_matches_a_plain_loop():
    views = unit(3, 2, 4)
    flat, labels = views.flatten(0, 1), [0, 0, 1, 1, 0, 0]
    expected = 0
    for i in range(6):
        odds = {j: math.exp(flat[i] @ flat[j] / 0.3) for j in range(6) if j != i}
        logs = [math.log(odds[j] / sum(odds.values())) for j in odds if labels[j] == labels[i]]
        expected -= sum(logs) / len(logs) / 6
    assert supcon_loss(views, torch.tensor([0, 1, 0]), 0.3).item() == pytest.approx(expected)


def test_the_head_gives_cosines():
    head, x = CentroidHead(4, 3).double(), unit(2, 4)
    torch.testing.assert_close(head(x), F.cosine_similarity(x[:, None], head.weight, dim=-1))


def test_edge_agreement_ignores_polarity_but_not_blur():
    image = float_photo(48, 48)
    views = torch.stack([1 - image, tvf.gaussian_blur(image, [9, 9])])
    inverted, blurred = edge_agreement(image[None], views[None])[0].tolist()
    assert inverted == pytest.approx(1, abs=1e-4) and blurred < 0.9


def test_raw_features_give_the_loss_of_unit_ones_at_the_papers_settings():
    anchors, views, centroids, labels = unit(3, 5), unit(3, 4, 5), unit(2, 5), torch.arange(3) % 2
    raw = views * (1 + 20 * torch.rand(3, 4, 1))
    pairs = [
        (advcon_loss(7 * anchors, raw), advcon_loss(anchors, views, 0.7, 0.2, 0.2)),
        (
            supcent_loss(raw, labels.int(), 3 * centroids),
            supcent_loss(views, labels, centroids, 1.0, 0.3),
        ),
        (supcon_loss(raw, labels), supcon_loss(views, labels, 0.3)),
    ]
    torch.testing.assert_close(*zip(*pairs, strict=True))


VIEWS, LABELS, CENTROIDS = torch.ones(3, 2, 4), torch.tensor([0, 1, 1]), torch.eye(2, 4)


@pytest.mark.parametrize(
    ("loss", "arguments", "cause"),
    [
        (advcon_loss, (VIEWS[:, 0], VIEWS.flatten(0, 1)), "unflatten"),
        (advcon_loss, (VIEWS[:, 0], VIEWS.transpose(0, 1)), "along dim=1"),
        (advcon_loss, (VIEWS[:, 0], list(VIEWS)), "float tensor"),
        (advcon_loss, (VIEWS[:, 0], VIEWS, 7), "cosine"),
        (supcent_loss, (VIEWS, LABELS, CENTROIDS.T), r"\(K, 4\)"),
        (supcent_loss, (VIEWS, 0 * LABELS, CENTROIDS[:1]), "two or more classes"),
        (supcent_loss, (VIEWS, LABELS + 1, CENTROIDS), "from 0 to 1"),
        (supcent_loss, (VIEWS, LABELS.float(), CENTROIDS), "integer"),
        (supcon_loss, (VIEWS, LABELS.repeat(2)), "one label for each image"),
        (supcon_loss, (VIEWS, LABELS, 0), "above 0"),
    ],
)
def test_bad_arguments_name_the_cause(loss, arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        loss(*arguments)


def test_features_from_under_autocast_give_the_float32_loss():
    views, others = torch.randn(4, 2, 8).bfloat16(), torch.randn(4, 8)
    labels = torch.arange(4)
    assert supcent_loss(views, labels, others) == supcent_loss(views.float(), labels, others)
    assert advcon_loss(others, views) == advcon_loss(others, views.float())
