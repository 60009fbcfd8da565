"""A view gives no label away, and no label is mistaken for an image."""

import io

import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import StyleModAugment
from tests.helpers import photo
from tests.transforms.enrolled import IMAGE_STYLES, SIZE, each, seeded_call

pytestmark = pytest.mark.filterwarnings("error::sdg_transforms.InputWarning")
STYLE = StyleModAugment.from_pretrained("scans", p=1)
IMAGE = photo(48, 64)
MASK = 255 * ((torch.arange(48)[:, None] - 20) ** 2 + (torch.arange(64) - 30) ** 2 < 200).byte()
RGB_MASK = MASK.expand(3, -1, -1)


def jpeg(tensor, quality=80):
    tvf.to_pil_image(tensor).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def labels_at(left, top, side):
    mask = torch.zeros(16, *SIZE, dtype=torch.long)
    mask[:, top : top + side, left : left + side] = 1
    corners = [[left, top, left + side, top + side]]
    labels = [mask, tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=SIZE)]
    if hasattr(tv_tensors, "KeyPoints"):
        labels.append(tv_tensors.KeyPoints([[left, top]], canvas_size=SIZE))
    return labels


@each(IMAGE_STYLES)
def test_a_view_does_not_depend_on_where_the_labels_are_or_on_how_many(case):
    transform, x = case.load(), case.batch(16)
    expected = seeded_call(transform, {"image": x, "boxes": []})["image"]
    for place in [(1, 1, 8), (18, 10, 12), (0, 0, 0)]:
        for label in labels_at(*place):
            assert torch.equal(seeded_call(transform, x, label)[0], expected)


@pytest.mark.parametrize("key", ["mask_image", "gt_image", "segImg", "label_images", "target_img"])
@pytest.mark.parametrize("mask", [RGB_MASK, tvf.to_pil_image(MASK), tv_tensors.Image(MASK)])
@pytest.mark.parametrize("image_key", ["image", "scan"])
def test_a_mask_under_a_key_that_also_says_image_is_left_alone(key, mask, image_key):
    result = STYLE({key: mask, image_key: IMAGE})
    assert result[key] is mask and not torch.equal(result[image_key], IMAGE)


def test_a_target_image_of_many_values_shares_the_draw_once_keys_name_it():
    result = StyleModAugment.from_pretrained("scans", p=1, keys=["image", "gt_image"])(
        {"image": IMAGE, "gt_image": IMAGE}
    )
    assert torch.equal(result["image"], result["gt_image"])
    assert not torch.equal(result["image"], IMAGE)
    assert not torch.equal(STYLE({"target_image": RGB_MASK, "id": 1})["target_image"], RGB_MASK)


def test_a_jpeg_mask_is_left_alone():
    image, mask = tvf.to_pil_image(IMAGE), jpeg(RGB_MASK)
    for sample, key in [((image, mask), 1), ({"image": image, "gt_image": mask}, "gt_image")]:
        assert STYLE(sample)[key] is mask
    assert STYLE({"image": image, "mask_image": mask})["mask_image"] is mask


def test_a_mask_that_to_image_has_made_an_image_is_left_alone():
    image, mask = v2.ToImage()(tvf.to_pil_image(IMAGE), tvf.to_pil_image(MASK))
    assert STYLE({"image": image, "mask": mask})["mask"] is mask
    with pytest.raises(ValueError, match="masks="):
        STYLE(image, mask)


def test_a_label_that_keys_names_is_left_alone():
    sample = {"image": IMAGE, "label": MASK[None].long(), "y": RGB_MASK}
    result = StyleModAugment.from_pretrained("scans", keys=["label", "image"])(sample)
    assert result["label"] is sample["label"]


def test_the_path_of_a_mask_is_no_label():
    style, x = StyleModAugment.from_pretrained("photos", p=1, drawings=1), photo()
    view = seeded_call(style, {"image": x, "mask_path": "a.png", "boxes": None})["image"]
    assert torch.equal(view, seeded_call(style, x))


INSTANCES = (torch.arange(48 * 64) % 41).byte().view(1, 48, 64)


@pytest.mark.parametrize("key", ["label_image", "instance_image", "image_weights"])
def test_a_map_of_many_instances_under_a_labels_key_is_left_alone(key):
    result = STYLE({"image": IMAGE, key: INSTANCES})
    assert torch.equal(result[key], INSTANCES) and not torch.equal(result["image"], IMAGE)


@pytest.mark.parametrize(
    "call",
    [
        (jpeg(IMAGE), jpeg(IMAGE)),
        (jpeg(RGB_MASK), IMAGE),
        {"image": IMAGE, "gt_image": IMAGE},
        (torch.zeros(1, 48, 64, dtype=torch.uint8), INSTANCES),
        {"image": IMAGE, "gt_image": INSTANCES},
    ],
)
def test_what_may_be_a_label_is_never_augmented_silently(call):
    with pytest.raises(ValueError, match="keys="):
        STYLE(call)


@pytest.mark.parametrize("landmarks", [2, 3, 4])
def test_heatmaps_after_a_grey_scan_are_left_alone(landmarks):
    pixels = torch.cartesian_prod(torch.arange(48.0), torch.arange(64.0))
    distances = torch.cdist(10 * torch.arange(1.0, landmarks + 1)[:, None].expand(-1, 2), pixels)
    scan, heatmaps = torch.rand(1, 48, 64), (-(distances**2) / 18).exp().view(-1, 48, 64)
    view, same = STYLE(scan, heatmaps)
    assert same is heatmaps and not torch.equal(view, scan)


@pytest.mark.parametrize(
    "target",
    [
        torch.tensor([[1.0, 2, 30, 40]]),
        {"annotation": {"object": [{"name": "cat", "bndbox": {"xmin": "12"}}]}},
        {"kpts": [[3, 4]]},
        {"annotations": []},
    ],
)
def test_other_forms_of_boxes_and_points_turn_drawings_off(target):
    style = StyleModAugment.from_pretrained("general-v2", p=1, drawings=1)
    assert torch.equal(seeded_call(style, IMAGE, target)[0], seeded_call(style, IMAGE, MASK)[0])
