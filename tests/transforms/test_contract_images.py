"""What every image transform does with what users bring."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.geada.light.generator import LightGenerator
from tests.helpers import float_photo, photo
from tests.transforms.enrolled import IMAGE_TRANSFORMS, SIZE, distinct, each_device, seeded_call

pytestmark = each_device(IMAGE_TRANSFORMS)

DTYPES = [torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32, torch.float64]
LAYOUTS = [
    torch.clone,
    lambda x: x.movedim(-3, -1).contiguous().movedim(-1, -3),
    lambda x: x.mT.contiguous().mT,
    lambda x: torch.stack([x, x], dim=-1)[..., 0],
]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wrap", [torch.as_tensor, tv_tensors.Image])
def test_every_dtype_gives_the_same_picture(case, dtype, wrap):
    transform = case.load(p=0.7)
    x = wrap(tvf.to_dtype(case.batch(6), dtype, scale=True))
    before = x.clone()
    y = seeded_call(transform, x)
    assert (type(y), y.dtype, y.shape) == (type(x), dtype, x.shape)
    assert torch.equal(x, before)
    y, expected = tvf.to_dtype(y, scale=True), seeded_call(transform, case.batch(6))
    assert y.min() >= 0 and y.max() <= 1
    assert (y - expected).abs().mean() < 0.01


def test_integers_are_rounded_and_never_wrap(case):
    x = (photo() > 110).to(torch.uint8) * 255
    transform = case.load(strength=3)
    error = seeded_call(transform, x) - 255 * seeded_call(transform, x / 255)
    assert error.abs().max() <= (1.01 if case.geometric else 0.501)


@given(
    leading=st.sampled_from([(), (0,), (1,), (3,), (2, 2)]),
    channels=st.sampled_from([1, 3]),
    size=st.tuples(st.integers(1, 19), st.integers(1, 19)),
    dtype=st.sampled_from(DTYPES),
    layout=st.sampled_from(LAYOUTS),
    p=st.sampled_from([0.5, 1]),
    strength=st.sampled_from([0.3, 1, 10]),
)
def test_any_shape_and_layout_comes_back(case, leading, channels, size, dtype, layout, p, strength):
    torch.manual_seed(0)
    x = tvf.to_dtype(torch.rand(*leading, channels, *size), dtype, scale=True)
    transform, laid_out = case.load(size, p=p, strength=strength), layout(x)
    y, expected = (tvf.to_dtype(seeded_call(transform, z), scale=True) for z in (laid_out, x))
    assert y.shape == x.shape and transform(laid_out).dtype == dtype and torch.equal(laid_out, x)
    assert ((y >= 0) & (y <= 1)).all()
    torch.testing.assert_close(y, expected, atol=0.01, rtol=0)


@given(
    mode=st.sampled_from(["RGB", "L", "1", "P", "LA", "RGBA", "CMYK", "YCbCr", "HSV", "I", "I;16"]),
    size=st.tuples(st.integers(1, 19), st.integers(1, 19)),
    p=st.sampled_from([0, 0.5, 1]),
)
def test_any_pil_image_comes_back(case, mode, size, p):
    torch.manual_seed(0)
    image = tvf.to_pil_image(photo(*size)).convert("L" if "I" in mode else "RGB").convert(mode)
    result = case.load(size, p=p)(image)
    assert (result.mode, result.size) == (mode, image.size) and result is not image


def test_channels_last_gives_the_same_result(case):
    transform, x = case.load(), case.batch(3)
    y = seeded_call(transform, x.contiguous(memory_format=torch.channels_last))
    assert y.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(y, seeded_call(transform, x), atol=1e-4, rtol=0)


def test_a_clip_gets_one_draw(case):
    clip = case.load()(tv_tensors.Video(case.batch(3)))
    assert type(clip) is tv_tensors.Video and not torch.equal(clip[0], case.sample())
    # The light generator gives each frame its own grain.
    grain = 0.03 if isinstance(case.load().weights.network, LightGenerator) else 1e-6
    assert (clip[0] - clip[2]).abs().mean() < grain
    clips = case.load()(tv_tensors.Video(torch.stack([case.batch(3)] * 2)))
    assert (clips[:, 0] - clips[:, 2]).abs().mean() < grain
    assert distinct(clips) == 2


@pytest.mark.parametrize("mode", ["RGB", "L", "1", "P", "LA", "RGBA", "CMYK", "YCbCr"])
def test_pil_modes_are_kept(case, mode):
    image = tvf.to_pil_image(photo()).convert(mode)
    before = image.tobytes()
    result = case.load(strength=3)(image)
    assert (result.mode, result.size) == (mode, image.size) and image.tobytes() == before
    assert mode == "1" or result.convert("RGB").tobytes() != image.convert("RGB").tobytes()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK", "P"])
def test_pil_colours_are_read_by_mode(case, mode):
    transform, image = case.load(), tvf.to_pil_image(photo()).convert(mode)
    result = tvf.pil_to_tensor(seeded_call(transform, image).convert("RGB"))
    expected = seeded_call(transform, tvf.pil_to_tensor(image.convert("RGB")))
    assert (result.float() - expected).abs().mean() < (16 if mode == "P" else 1)


def test_alpha_is_kept(case):
    image = tvf.to_pil_image(photo())
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    transform = case.load()
    params = transform.make_params([image])
    alpha = image.getchannel("A")
    expected = transform.transform(alpha, params) if case.geometric else alpha
    assert transform.transform(image, params).getchannel("A").tobytes() == expected.tobytes()


def test_sixteen_bits_are_scaled(case):
    grey = photo()[1]
    transform = case.load()
    deep = seeded_call(transform, Image.fromarray(grey.numpy().astype(np.uint16) * 257))
    shallow = seeded_call(transform, Image.fromarray(grey.numpy()))
    assert deep.mode == "I;16"
    assert np.abs(np.array(deep) / 257 - np.array(shallow)).max() < 1.5


def test_labels_pass_and_only_crops_move_annotations(case):
    mask = tv_tensors.Mask(torch.arange(24 * 32).view(SIZE))
    boxes = tv_tensors.BoundingBoxes([[2, 3, 20, 21]], format="XYXY", canvas_size=SIZE)
    sample = {"label": torch.tensor(3), "image": photo(), "mask": mask, "boxes": boxes, "id": "a"}
    result = case.load()(sample)
    assert result["label"] is sample["label"] and result["id"] == "a"
    assert not torch.equal(result["image"], sample["image"])
    for name in ("mask", "boxes"):
        assert type(result[name]) is type(sample[name])
        assert torch.equal(result[name], sample[name]) != case.geometric


@pytest.mark.skipif(not hasattr(tv_tensors, "KeyPoints"), reason="needs torchvision 0.23")
def test_only_crops_move_keypoints(case):
    points = tv_tensors.KeyPoints([[5, 7], [20, 11]], canvas_size=SIZE)
    _, moved = case.load()(photo(), points)
    assert type(moved) is type(points) and torch.equal(moved, points) != case.geometric


@pytest.mark.parametrize("label", [torch.tensor(3), torch.rand(2, 10), np.ones(5)])
def test_a_label_may_come_first(case, label):
    transform = case.load()
    same, image = seeded_call(transform, label, photo())
    assert same is label and torch.equal(image, seeded_call(transform, photo()))


@pytest.mark.parametrize(
    ("bad", "fix"),
    [
        (np.zeros((8, 8, 3), np.int16), "value_range="),
        (torch.rand(8, 9, 3), "permute"),
        (torch.rand(4, 1, 8000), "audio weights"),
        (torch.rand(8000), "audio weights"),
        (torch.rand(2, 8000), "audio weights"),
        (torch.ones(3, 8, 8, dtype=torch.int64), "uint8"),
        (("photo.jpg", 3), "no image"),
        (tv_tensors.Mask(torch.ones(1, 8, 8)), "no image"),
        (photo().float(), r"255.*Normalize.*mean=.*std="),
        (tvf.normalize(float_photo(), MEAN, STD), r"Normalize.*mean=.*std="),
        (tvf.normalize(float_photo(), [0.5], [0.5]), r"Normalize.*mean=.*std="),
        (float_photo() * torch.nan, "NaN"),
    ],
)
def test_bad_input_names_the_fix(case, bad, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        case.load(p=0.01)(bad)


def test_bicubic_overshoot_is_fine(case):
    x = tvf.resize(torch.rand(3, 9, 9).round(), SIZE, v2.InterpolationMode.BICUBIC)
    assert x.max() > 1.1 and case.load()(x).shape == x.shape


def test_it_can_sit_after_normalize(case):
    normalize, x = v2.Normalize(MEAN, STD), case.batch(4)
    after = seeded_call(case.load(p=0.5, mean=MEAN, std=STD), normalize(x))
    torch.testing.assert_close(
        after, normalize(seeded_call(case.load(p=0.5), x)), atol=1e-3, rtol=0
    )
    with pytest.raises(ValueError, match="after Normalize"):
        case.load(mean=MEAN, std=STD)(photo())


def test_compose_and_in_place_normalize(case):
    steps = [case.load(), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    pipeline = v2.Compose([*steps, v2.Normalize(MEAN, STD, inplace=True)])
    image, label = pipeline(tvf.to_pil_image(photo()), 4)
    assert image.shape == (3, *SIZE) and label == 4
