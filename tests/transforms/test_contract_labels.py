"""No label is changed by guesswork, and none is left behind by a crop."""

from collections import OrderedDict, UserDict
from contextlib import nullcontext
from types import MappingProxyType

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tvf

from tests.helpers import float_photo, photo
from tests.transforms.enrolled import IMAGE_TRANSFORMS, SIZE, each, seeded_call

pytestmark = [
    each(IMAGE_TRANSFORMS),
    pytest.mark.filterwarnings("error::sdg_transforms.InputWarning"),
]

IDS = torch.zeros(SIZE, dtype=torch.uint8)
IDS[4:16, 6:20], IDS[12:22, 16:30] = 1, 7


def pil_mask(mode):
    mask = Image.fromarray(IDS.numpy())
    if mode == "P":
        mask.putpalette(range(24))
    return mask


def expected_mask(case, image):
    """What becomes of a mask whose type declares it."""
    return seeded_call(case.load(), image, tv_tensors.Mask(IDS))[1]


@pytest.mark.parametrize("mode", ["L", "P"])
@pytest.mark.parametrize(
    "image", [tvf.to_pil_image(photo()), tvf.to_pil_image(photo()[:1]), photo()]
)
def test_a_pil_mask_keeps_its_ids(case, mode, image):
    with pytest.raises(ValueError, match="keys="):
        case.load()(pil_mask(mode), image)
    view, mask = seeded_call(case.load(), image, pil_mask(mode))
    assert mask.mode == mode and set(np.unique(mask)) <= {0, 1, 7}
    assert (np.array(mask) != expected_mask(case, image).numpy()).mean() < 0.1
    assert not np.array_equal(np.asarray(view), np.asarray(image))


@pytest.mark.parametrize(
    "mask",
    [IDS[None].float(), IDS[None], IDS.long(), IDS.numpy(), IDS.numpy()[..., None].repeat(2, 2)],
)
@pytest.mark.parametrize("named", [False, True])
def test_a_plain_mask_beside_a_grey_image_is_a_mask(case, mask, named):
    image = float_photo()[:1]
    result = seeded_call(case.load(), {"label": mask, "image": image} if named else (image, mask))
    moved, view = result.values() if named else result[::-1]
    assert (type(moved), moved.dtype, moved.shape) == (type(mask), mask.dtype, mask.shape)
    plane = moved[..., 0] if moved.shape[-1] == 2 else moved
    assert np.array_equal(np.squeeze(np.asarray(plane)), expected_mask(case, image))
    assert not torch.equal(view, image)


def test_doubt_is_refused_and_keys_end_it(case):
    x = photo()
    for images in ([x, x, x], (x[:1], x[:1], x[:1]), [tvf.to_pil_image(x)] * 2):
        with pytest.raises(ValueError, match=r"\[0\], \[1\].*keys="):
            case.load()(images)
    views = case.load(keys=[0, 1, 2])([x, x, x])
    assert all(torch.equal(view, views[0]) and not torch.equal(view, x) for view in views)


@pytest.mark.parametrize(
    "mask",
    [
        float_photo()[:1],
        torch.stack([x == IDS for x in (0, 1, 7)]).float(),
        IDS.expand(3, -1, -1) * 30,
    ],
    ids=["soft", "one-hot", "colour"],
)
def test_an_image_of_few_tones_is_never_swapped_with_its_mask(case, mask):
    image = (IDS[None] + 1) / 8
    if len(mask) == 1:
        with pytest.raises(ValueError, match="keys="):
            case.load()(image, mask)
    view, moved = case.load(keys=0 if len(mask) == 1 else None)(image, mask)
    assert not torch.equal(view, image) and torch.isin(moved, mask).all()


def test_an_image_in_a_wrong_layout_is_not_passed_over_for_its_mask(case):
    with pytest.raises(ValueError, match="permute"):
        case.load()(photo().permute(1, 2, 0), IDS[None])


@pytest.mark.parametrize("mapping", [UserDict, OrderedDict, MappingProxyType])
def test_any_mapping_works_and_is_not_changed(case, mapping):
    given = mapping({"image": (image := photo()), "id": 3})
    result = seeded_call(case.load(), given)
    assert given["image"] is image and type(result) in (mapping, dict) and result["id"] == 3
    assert torch.equal(result["image"], seeded_call(case.load(), image))


def test_keys_and_masks_overrule_names_and_looks(case):
    soft = float_photo().flip(-1)
    result = case.load(keys="target", masks="image")({"image": soft, "target": photo(), "id": 3})
    assert torch.isin(result["image"], soft).all() and not torch.equal(result["target"], photo())
    assert torch.equal(result["image"], soft) != case.geometric
    with pytest.raises(ValueError, match=r"keys= names 'scan'.*\['image'\]"):
        case.load(keys="scan")({"image": photo()})


def test_each_image_of_a_list_gets_its_own_draw(case):
    batch = {"image": [photo(), photo()], "label": [1, 2], "attention_mask": torch.ones(2, 9)}
    if case.geometric:
        with pytest.raises(ValueError, match="once for each"):
            case.load()(batch)
        return
    result = case.load()(batch)
    assert not torch.equal(*result["image"])
    assert not torch.equal(*case.load()([tv_tensors.Image(photo())] * 2))
    assert not any(torch.equal(x, photo()) for x in result["image"])
    assert result["label"] == [1, 2] and result["attention_mask"] is batch["attention_mask"]


def test_a_volumes_mask_follows_it(case):
    labels = torch.stack([IDS.roll(n, 1) for n in range(5)])[None]
    result = case.load(spatial_dims=3)({"image": labels / 7, "label": labels})
    assert set(result["label"].unique().tolist()) <= {0, 1, 7}
    if case.geometric:
        # The image is interpolated and the mask is not, so they differ along the borders.
        assert (result["image"] - result["label"] / 7).abs().mean() < 0.08
        assert (result["image"] - labels / 7).abs().mean() > 0.16
    else:
        assert result["label"] is labels


@pytest.mark.parametrize(
    "label",
    [
        {"boxes": torch.ones(1, 4)},
        {"boxes": [[1, 2, 9, 9]]},
        torch.ones(2, 4),
        {"mask": IDS[::2, ::2]},
        IDS[::2, ::2],
    ],
)
def test_what_a_crop_cannot_move_is_refused(case, label):
    with pytest.raises(ValueError, match="cannot move") if case.geometric else nullcontext():
        assert str(case.load()(photo(), label)[1]) == str(label)


@pytest.mark.parametrize("container", [torch.Tensor.numpy, lambda x: x.movedim(-1, 0)])
def test_a_volume_beside_its_mask_is_told_to_give_spatial_dims(case, container):
    item = {"image": container(torch.rand(16, 16, 6)), "mask": container(torch.zeros(16, 16, 6))}
    with pytest.raises(ValueError, match="give spatial_dims=3"):
        case.load()(item)


@pytest.mark.parametrize("shapes", [[(3, 64, 80), (3, 30, 30)], [(64, 80), (30, 20)]])
def test_a_smaller_image_of_a_list_is_not_passed_over(case, shapes):
    with pytest.raises(ValueError, match="Cannot tell which"):
        case.load()([torch.rand(shape).numpy() for shape in shapes])
