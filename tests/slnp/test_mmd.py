import itertools
import math
import statistics

import pytest
import torch

from sdg_transforms.nn import class_geometry, linear_levels, mmd_squared, paired_mmd_squared


def distance(a, b):
    return sum((p - q) ** 2 for p, q in zip(a.tolist(), b.tolist(), strict=True))


def kernel(a, b, width):
    return math.exp(-distance(a, b) / width)


def within(x, width):
    return statistics.mean(kernel(a, b, width) for a, b in itertools.permutations(x, 2))


def direct_mmd_squared(x, y, width):
    across = statistics.mean(kernel(a, b, width) for a in x for b in y)
    return within(x, width) + within(y, width) - 2 * across


def test_mmd_matches_a_plain_loop():
    x, y = torch.randn(5, 3).double(), torch.randn(4, 3).double() + 1
    assert mmd_squared(x, y, 3.0).item() == pytest.approx(direct_mmd_squared(x, y, 3.0))


def test_paired_mmd_matches_a_plain_loop():
    x, views = torch.randn(4, 3).double(), torch.randn(2, 4, 3).double()
    terms = [
        kernel(x[i], x[j], 3)
        + kernel(v[i], w[j], 3)
        - kernel(x[i], w[j], 3)
        - kernel(v[i], x[j], 3)
        for i, j in itertools.permutations(range(4), 2)
        for v in views
        for w in views
    ]
    measured = paired_mmd_squared(x, views.flatten(0, 1), 3.0)
    assert measured.item() == pytest.approx(statistics.mean(terms))


@pytest.mark.parametrize("batch", [8, 128])
def test_paired_mmd_has_the_true_mean_at_any_batch_size(batch):
    # For N(0, I) against N(m, I) in d dimensions: 2·(1 + 4/w)^(−d/2)·(1 − exp(−‖m‖²/(w + 4))).
    truth = 2 * (1 + 4 / 8) ** -2 * (1 - math.exp(-1 / 12))
    draws = [paired_mmd_squared(x, x + 0.5, 8.0) for x in torch.randn(4096 // batch, batch, 4)]
    assert torch.stack(draws).mean().item() == pytest.approx(truth, rel=0.05)


def test_class_geometry_matches_plain_loops():
    sizes = [4, 6, 5]  # 105 pairs: one median.
    groups = [torch.randn(n, 3).double() + 2 * k for k, n in enumerate(sizes)]
    x, labels = torch.cat(groups), torch.tensor([3, 7, 9]).repeat_interleave(torch.tensor(sizes))
    width = statistics.median(distance(a, b) for a, b in itertools.combinations(x, 2))
    inter = (
        min(direct_mmd_squared(a, b, width) for a, b in itertools.combinations(groups, 2)) ** 0.5
    )
    intra = statistics.mean(1 - within(group, width) for group in groups)
    geometry = class_geometry(x, labels)
    assert (geometry.bandwidth, geometry.inter, geometry.intra) == pytest.approx(
        (width, inter, intra)
    )
    assert geometry.epsilon_max == pytest.approx(inter / (2 * intra))


def test_identical_samples_are_refused():
    with pytest.raises(ValueError, match="identical"):
        class_geometry(torch.ones(6, 3), torch.arange(6) % 2)


def test_levels_fall_linearly():
    assert linear_levels(0.2, 4) == pytest.approx([0.2, 0.15, 0.1, 0.05])
