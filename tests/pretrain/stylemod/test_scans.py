import pytest
import torch
from torchvision import tv_tensors

from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms.pretrain import fit_stylemod
from sdg_transforms.pretrain.stylemod import border_contrast, measure_borders
from tests.helpers import shapes, write_shapes


def scans(copies=1):
    masks = shapes().long().repeat(copies, 1, 1)
    return (0.2 + 0.25 * masks + 0.05 * torch.rand(masks.shape))[:, None], masks


def test_a_border_has_a_contrast_of_one_where_it_cannot_be_seen():
    images, masks = scans()
    assert border_contrast(images, masks, 3).min() > 5
    assert border_contrast(torch.rand_like(images), masks, 3).mean() == pytest.approx(1, abs=0.1)
    assert border_contrast(images, masks, 4)[:, 3].isnan().all()


def test_the_objective_counts_a_negative_as_no_change_and_a_merged_class_as_lost():
    images, masks = scans()
    images = images.expand(-1, 3, -1, -1)
    merged = images - 0.25 * (masks == 1)[:, None]
    negative, lost = (
        measure_borders(images, masks, torch.stack([x, x], 1)) for x in (1 - images, merged)
    )
    assert negative.distance < 0.01 and negative.content.min() > 0.99
    assert lost.distance > 0.1 and lost.content.min() < 0.2


@pytest.mark.parametrize("cls", [StyleModAugment, SLNPAugment])
def test_the_shipped_views_keep_every_structure_in_sight(cls):
    images, masks = scans(20)
    views, same = cls.from_pretrained("scans", p=1)(images, tv_tensors.Mask(masks))
    assert torch.equal(same, masks) and (views - images).abs().mean() > 0.03
    assert (border_contrast(views, masks, 3) < 1.05).any(1).float().mean() <= 0.01


def test_the_shipped_generator_reorders_tissues():
    images, masks = scans(20)
    views = StyleModAugment.from_pretrained("scans", p=1)(images)[:, 0]
    means = torch.stack(
        [(views * (masks == n)).sum((1, 2)) / (masks == n).sum((1, 2)) for n in range(3)]
    )
    assert len(means.argsort(0).unique(dim=1).T) >= 4


def test_a_fit_on_masks_needs_no_outside_network_and_never_draws(tmp_path):
    write_shapes(tmp_path)
    fit = fit_stylemod(tmp_path, steps=2, size=32, device="cpu", progress=False)
    design = fit.augment.weights.architecture
    assert not design.drawings
    assert fit.augment.origin.pretrained_network is None and fit.crop is None
