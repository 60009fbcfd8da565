"""Every image transform over arrays, tensor subclasses, channels, volumes and ranges."""

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from PIL import Image
from torchvision.transforms.v2 import functional as tvf

from tests.helpers import float_photo, photo, stretched
from tests.transforms.enrolled import IMAGE_TRANSFORMS, SIZE, distinct, each, seeded_call

pytestmark = [
    each(IMAGE_TRANSFORMS),
    pytest.mark.filterwarnings("error::sdg_transforms.InputWarning"),
]


def volume(depth=6):
    """Slices that brighten slowly, (1, D, H, W)."""
    return torch.stack([float_photo()[1] * x for x in torch.linspace(0.8, 1, depth)])[None]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", ">u2", "float16", "float32", "float64"])
@pytest.mark.parametrize("grey", [False, True])
def test_an_array_gives_the_picture_of_its_tensor(case, dtype, grey):
    tensor = tvf.to_dtype(
        photo()[:1] if grey else photo(), getattr(torch, np.dtype(dtype).name), scale=True
    )
    array = (tensor[0] if grey else tensor.permute(1, 2, 0)).numpy().astype(dtype)
    array = array[::-1].copy()[::-1]  # Negative strides, as a flip leaves them.
    array.flags.writeable = False
    transform = case.load()
    result, expected = seeded_call(transform, array), seeded_call(transform, tensor)
    assert (type(result), result.dtype, result.shape) == (np.ndarray, array.dtype, array.shape)
    expected = (expected[0] if grey else expected.permute(1, 2, 0)).numpy()
    np.testing.assert_allclose(result, expected, atol=1 if "u" in dtype else 2e-3)


@pytest.mark.parametrize("p", [0, 1])
def test_a_meta_tensor_keeps_its_class_and_metadata(case, p):
    x = MetaTensor(float_photo(), affine=2 * torch.eye(4), meta={"patient": "a"})
    y = seeded_call(case.load(p=p), x)
    assert type(y) is MetaTensor and y.meta["patient"] == "a" and y.meta is not x.meta
    assert torch.equal(y.affine, x.affine)
    assert torch.equal(y.as_tensor(), seeded_call(case.load(p=p), float_photo()))


@pytest.mark.parametrize("channels", [2, 4, 7])
def test_every_channel_changes_and_keeps_its_shapes(case, channels):
    x = float_photo().repeat(3, 1, 1)[:channels]
    transform = case.load()
    views = transform(x.expand(12, -1, -1, -1))
    assert views.shape == (12, *x.shape) and distinct(views) == 12
    assert (views != x).flatten(2).any(2).all()
    array = seeded_call(transform, x.permute(1, 2, 0).numpy())
    np.testing.assert_allclose(array, seeded_call(transform, x).permute(1, 2, 0), atol=1e-4)
    if not case.geometric:
        centred = (y.flatten(-2) - y.mean((-2, -1))[..., None] for y in (x, views))
        assert torch.cosine_similarity(*centred, dim=-1).abs().median() > 0.4


def test_a_volume_has_one_style_and_does_not_flicker(case):
    transform, x = case.load(spatial_dims=3), volume()
    x[:, -1, :12] = 0  # Statistics of single slices would restyle all of this one.
    for seed in range(6):
        y = seeded_call(transform, x, seed=seed)
        assert y.shape == x.shape and not torch.equal(y, x)
        assert y[:, :-1].diff(dim=1).abs().mean((0, 2, 3)).max() < 0.08
        assert case.geometric or y[:, -2:, 20:].diff(dim=1).abs().mean() < 0.08


def test_slices_may_lie_last_as_in_monai(case):
    transform, x = case.load(spatial_dims=3), volume()
    expected = seeded_call(transform, x)
    last = seeded_call(transform, MetaTensor(x.movedim(1, -1))).as_tensor()
    torch.testing.assert_close(last.movedim(-1, 1), expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose(seeded_call(transform, x[0].numpy()), expected[0], atol=1e-4)
    assert distinct(transform(torch.stack([x] * 3))) == 3


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 4095, torch.uint16),
        (-1000, 3000, torch.int16),
        (-0.4, 0.4, torch.float32),
        (1e6, 1e6 + 1, torch.float64),
    ],
)
@pytest.mark.parametrize("auto", [False, True])
def test_any_range_gives_the_picture_of_the_usual_one(case, low, high, dtype, auto):
    floats = stretched(float_photo()[:1])
    x = (low + (high - low) * floats.double()).to(dtype)
    options = {"value_range": "auto" if auto else (low, high)}
    y, expected = (
        seeded_call(case.load(**options), x),
        seeded_call(case.load(value_range=(0, 1)), floats),
    )
    assert y.dtype == dtype and ((y.double() - low) / (high - low) - expected).abs().mean() < 0.005
    assert torch.equal(case.load(strength=0, **options)(x), x)


def test_hounsfield_units_stay_in_a_pil_image(case):
    values = (stretched(float_photo()[0]) * 2000 - 1000).int().numpy()
    result = case.load(value_range=(-1000, 1000), strength=0.3)(Image.fromarray(values))
    assert result.mode == "I" and -1000 <= np.min(result) < -100 and np.max(result) <= 1000


@pytest.mark.parametrize(
    "x",
    [
        Image.fromarray(photo()[0].int().numpy() * 8 - 1000),
        0.8 * stretched(float_photo()) - 0.4,
    ],
)
def test_a_range_that_would_be_damaged_names_the_option(case, x):
    with pytest.raises(ValueError, match="value_range="):
        case.load()(x)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_fewer_bits_in_sixteen_give_the_usual_picture_on_their_own_scale(case, bits):
    top = 2**bits - 1
    view = seeded_call(case.load(), (top * float_photo()[:1]).round().to(torch.uint16)) / top
    assert (view - seeded_call(case.load(), float_photo()[:1])).abs().mean() < 0.005


def test_equal_channels_that_are_not_rgb_get_equal_views(case):
    views = case.load()(float_photo()[1].expand(2, 16, -1, -1))
    torch.testing.assert_close(views, views[:, :1].expand_as(views), atol=1e-5, rtol=0)


def test_a_big_endian_pil_image_gives_the_picture_of_a_little_endian_one(case):
    values = photo()[0].numpy().astype(np.uint16) * 257
    big = Image.frombytes("I;16B", SIZE[::-1], values.astype(">u2").tobytes())
    view, expected = (seeded_call(case.load(), x) for x in (big, Image.fromarray(values)))
    assert view.mode == "I;16B" and np.array_equal(view, expected)


def test_a_constant_sample_has_no_range_to_leave(case):
    x = torch.full((1, *SIZE), -7.0)
    assert torch.equal(case.load(value_range="auto")(x), x)


def test_the_new_options_are_checked_and_saved(case, tmp_path):
    for bad in [
        {"value_range": (1, 1)},
        {"value_range": "all"},
        {"spatial_dims": 4},
        {"keys": 1.5},
    ]:
        with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
            case.load(**bad)
    case.load(value_range=(-1, 2), spatial_dims=3, keys="scan").save_pretrained(tmp_path)
    loaded = case.cls.from_pretrained(tmp_path)
    assert (loaded.value_range, loaded.spatial_dims, loaded.keys) == ((-1, 2), 3, ["scan"])


@pytest.mark.parametrize("p", [0, 1])
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_pil_image_keeps_its_info_whatever_the_draw(case, p, mode):
    image = tvf.to_pil_image(photo()).convert(mode)
    image.info = {"exif": b"Exif\0\0turned", "dpi": (72, 72)}
    assert case.load(p=p)(image).info == image.info
