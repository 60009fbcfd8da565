import pytest
import torch
from torch import nn
from torchvision import tv_tensors
from torchvision.transforms import v2

from sdg_transforms import StyleModAugment, XCrop
from tests.helpers import float_photo, photo

SMALL = {"size": 16, "scale": (0.05, 0.15)}
CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]


def share_in_corner(params, row, column):
    centres = params["boxes"][:, :2] + params["boxes"][:, 2:] / 2
    return ((centres > 0.5) == torch.tensor([row, column])).all(1).float().mean()


@pytest.mark.parametrize("name", ["natural-images", "photos"])
@pytest.mark.parametrize(("row", "column"), CORNERS)
def test_the_scorer_follows_a_subject_into_a_corner(name, row, column):
    image = (0.5 + 0.02 * torch.randn(3, 96, 96)).clamp(0, 1)
    image[:, 60 * row : 60 * row + 36, 60 * column : 60 * column + 36] = float_photo(36, 36)
    params = XCrop.from_pretrained(name, **SMALL).make_params([image.expand(200, -1, -1, -1)])
    assert share_in_corner(params, row, column) > 0.55


@pytest.mark.parametrize(("row", "column"), CORNERS)
def test_a_supplied_map_needs_no_weights(row, column):
    saliency = torch.zeros(2, 2)
    saliency[row, column] = 1
    params = XCrop(**SMALL).make_params([torch.randn(200, 3, 20, 30)], saliency=saliency)
    assert share_in_corner(params, row, column) > 0.8


def test_a_classifier_is_asked_about_each_label_on_styled_views():
    classifier = nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 2))
    weight = classifier[1].weight.data.zero_().view(2, 3, 16, 16)
    weight[0, :, :8, :8] = weight[1, :, 8:, 8:] = 1
    seen = []
    classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    images, labels = torch.rand(100, 3, 16, 16), torch.arange(100) % 2
    style = StyleModAugment.from_pretrained("digits")
    source = {"classifier": classifier, "labels": labels, "augment": style}
    boxes = XCrop(**SMALL).make_params([images], **source)["boxes"]
    assert len(seen) == 4 and not torch.equal(seen[0], seen[1])
    assert all(share_in_corner({"boxes": boxes[k::2]}, k, k) > 0.75 for k in (0, 1))
    assert XCrop(8)(images, **source).shape == (100, 3, 8, 8)


def test_views_come_from_distinct_patches():
    numbers = torch.arange(16).view(4, 4).byte().repeat_interleave(500, 0).repeat_interleave(500, 1)
    crop = XCrop.from_pretrained("natural-images", size=1, scale=(1e-6, 1e-6))
    views = crop.views((photo(2000, 2000), tv_tensors.Mask(numbers)), 16)
    assert sorted(mask.item() for _, mask in views) == list(range(16))
    with pytest.raises(ValueError, match="distinct patches"):
        crop.views(photo(), 17)


def test_masks_boxes_and_keypoints_move_with_the_image():
    image = torch.zeros(3, 60, 80)
    image[:, 20:40, 30:50] = 1
    mask = tv_tensors.Mask(image[0].long())
    boxes = tv_tensors.BoundingBoxes([[30.0, 20, 50, 40]], format="XYXY", canvas_size=(60, 80))
    # torchvision has keypoints from 0.23.
    points = (
        [tv_tensors.KeyPoints([[40.0, 30]], canvas_size=(60, 80))]
        if hasattr(tv_tensors, "KeyPoints")
        else []
    )
    crop = XCrop.from_pretrained("natural-images", size=(48, 40), scale=(0.5, 0.9))
    for _ in range(10):
        moved, moved_mask, box, *moved_points = crop(image, mask, boxes, *points)
        assert ((moved[0] > 0.5) != moved_mask).float().mean() < 0.04
        rows, columns = (moved[0] > 0.5).nonzero().T
        extent = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert (box[0] - extent).abs().max() <= 1 and box.canvas_size == (48, 40)
        assert all(moved[0, int(p[0, 1]), int(p[0, 0])] > 0.9 for p in moved_points)


def test_each_mask_of_a_batch_follows_its_image():
    images = torch.rand(4, 1, 20, 20).round()
    crop = XCrop.from_pretrained("digits", size=9, interpolation=v2.InterpolationMode.NEAREST)
    moved, masks = crop(images, tv_tensors.Mask(images[:, 0].long()))
    assert torch.equal(moved[:, 0].long(), masks)
    boxes = tv_tensors.BoundingBoxes([[1, 1, 5, 5]], format="XYXY", canvas_size=(20, 20))
    with pytest.raises(ValueError, match="before batching"):
        crop(images, boxes)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [True, False])
def test_it_resizes_as_torchvision_does(mode, antialias):
    options = {"interpolation": v2.InterpolationMode(mode), "antialias": antialias}
    crop = XCrop.from_pretrained("natural-images", size=10, **options)
    result = crop.transform(photo(), {"boxes": torch.tensor([0.25, 0.25, 0.5, 0.75])})
    assert torch.equal(
        result, v2.functional.resized_crop(photo(), 6, 8, 12, 24, [10, 10], **options)
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({}, "from_pretrained"),
        ({"saliency": -torch.ones(4, 4)}, "not negative"),
        ({"saliency": torch.ones(3, 4, 4)}, "one for each"),
        ({"classifier": nn.Flatten()}, "needs labels="),
        ({"labels": torch.zeros(2)}, "go with classifier="),
    ],
)
def test_a_bad_source_names_the_cause(source, cause):
    with pytest.raises(ValueError, match=cause):
        XCrop(8)(torch.rand(2, 3, 8, 8), **source)


def test_any_callable_is_a_classifier():
    def corner_brightness(images):
        return images[..., :8, :8].mean((2, 3))

    images, labels = torch.rand(100, 3, 16, 16), torch.zeros(100, dtype=torch.long)
    params = XCrop(**SMALL).make_params([images], classifier=corner_brightness, labels=labels)
    assert share_in_corner(params, 0, 0) > 0.75


def test_a_modules_method_leaves_its_batch_statistics_alone():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Flatten())
    XCrop(8)(torch.rand(2, 3, 8, 8), classifier=model.forward, labels=torch.arange(2))
    assert model.training and model[0].num_batches_tracked == 0


@pytest.mark.parametrize(
    ("classifier", "cause"),
    [
        ("resnet18", "a model or a function"),
        (lambda x: x, r"logits \(2, K\)"),
        (lambda x: x.detach().flatten(1), "No gradient"),
    ],
)
def test_an_unusable_classifier_is_refused(classifier, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        XCrop(8)(torch.rand(2, 3, 8, 8), classifier=classifier, labels=torch.arange(2))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_white_stays_white_and_larger_values_are_kept(mode):
    crop, params = XCrop(224, interpolation=mode), {"boxes": torch.tensor([0.0, 0, 1, 1])}
    white = torch.ones(1, 262, 350)
    assert crop.transform(white, params).max() == 1
    torch.testing.assert_close(crop.transform(3 * white, params), torch.full((1, 224, 224), 3.0))
