"""No label is changed by guesswork, and none is left behind by a crop."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.messages import InputWarning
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
    mask, view = seeded_call(case.load(), pil_mask(mode), image)
    assert mask.mode == mode and set(np.unique(mask)) <= {0, 1, 7}
    assert (np.array(mask) != expected_mask(case, image).numpy()).mean() < 0.1
    assert not np.array_equal(np.asarray(view), np.asarray(image))


@pytest.mark.parametrize(
    "mask",
    [IDS[None].float(), IDS[None], IDS.long(), IDS.numpy(), IDS.numpy()[..., None].repeat(2, 2)],
)
@pytest.mark.parametrize("named", [False, True])
def test_a_plain_mask_before_a_grey_image_is_a_mask(case, mask, named):
    image = float_photo()[:1]
    result = seeded_call(case.load(), {"label": mask, "image": image} if named else (mask, image))
    moved, view = result.values() if named else result
    assert (type(moved), moved.dtype, moved.shape) == (type(mask), mask.dtype, mask.shape)
    plane = moved[..., 0] if moved.shape[-1] == 2 else moved
    assert np.array_equal(np.squeeze(np.asarray(plane)), expected_mask(case, image))
    assert not torch.equal(view, image)


def test_doubt_gets_a_warning_and_keys_end_it(case):
    x = photo()
    with pytest.warns(InputWarning, match=r"\[0\], \[1\], \[2\].*keys="):
        first = case.load()([x, x, x])[0]
    assert not torch.equal(first, x)
    views = case.load(keys=[0, 1, 2])([x, x, x])
    assert all(torch.equal(view, views[0]) and not torch.equal(view, x) for view in views)
    with pytest.warns(InputWarning, match="keys="):
        case.load()(tvf.to_pil_image(x), tvf.to_pil_image(x[:1]))


def test_keys_and_masks_overrule_names_and_looks(case):
    soft = float_photo().flip(-1)
    result = case.load(keys="target", masks="image")({"image": soft, "target": photo(), "id": 3})
    assert torch.isin(result["image"], soft).all() and not torch.equal(result["target"], photo())
    assert torch.equal(result["image"], soft) != case.geometric
    with pytest.raises(ValueError, match=r"keys= names 'scan'.*\['image'\]"):
        case.load(keys="scan")({"image": photo()})


def test_a_list_under_a_usual_key_is_all_samples_and_may_be_a_batch(case):
    batch = {"image": [photo(), photo()], "label": [1, 2], "attention_mask": torch.ones(2, 9)}
    with pytest.warns(InputWarning, match="share random parameters.*once for each"):
        result = case.load()(batch)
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


def test_what_a_crop_cannot_move_is_named(case):
    sample = {"image": photo(), "boxes": torch.tensor([[1.0, 2, 9, 9]]), "mask": IDS[::2, ::2]}
    expectation = pytest.warns(InputWarning, match=r"did not move \['boxes'\], \['mask'\]")
    with expectation if case.geometric else nullcontext():
        assert case.load()(sample)["boxes"] is sample["boxes"]


@pytest.mark.parametrize("container", [torch.Tensor.numpy, lambda x: x.movedim(-1, 0)])
def test_a_volume_beside_its_mask_is_told_to_give_spatial_dims(case, container):
    item = {"image": container(torch.rand(16, 16, 6)), "mask": container(torch.zeros(16, 16, 6))}
    with pytest.warns(InputWarning, match="give spatial_dims=3"):
        case.load()(item)
