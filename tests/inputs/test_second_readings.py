"""A call that has two readings is refused, or gives what is right under both."""

from functools import partial

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import LocalNormalize, SLNPAugment, StyleModAugment, XCrop
from tests.helpers import float_photo, photo
from tests.transforms.enrolled import seeded_call

RGB, PICTURE = float_photo(), tvf.to_pil_image(photo())
GREY, MASK = RGB[:1], (RGB[0] > RGB[0].mean()).long()
CLIP = 0.05 * torch.randn(1, 4000, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def style():
    return StyleModAugment.from_pretrained("general-v2", p=1)


@pytest.fixture(scope="module")
def voice():
    return SLNPAugment.from_pretrained("speech-v3", p=1, sample_rate=8000)


@pytest.mark.parametrize(
    "inputs",
    [
        {"image": RGB, "depth_image": GREY},
        {"image": RGB, "image_clean": RGB},
        {"noisy_image": RGB, "clean_image": RGB},
        {"t1": GREY, "t2": RGB[1:2], "seg": MASK},
        {"rgb": RGB, "depth_image": GREY},
        {"pre": GREY, "post": RGB[1:2]},
        (GREY, RGB[1:2]),
        (GREY, RGB[1:2], MASK),
        (GREY, RGB),
        (GREY, PICTURE),
        {"alpha": GREY, "photo": RGB},
        (PICTURE, tv_tensors.Image(MASK.float())),
    ],
)
def test_an_item_that_may_be_a_target_or_a_second_sample_is_refused(style, inputs):
    with pytest.raises(ValueError, match="keys="):
        style(inputs)


def test_a_lone_longer_key_is_the_sample(style):
    result = style({"input_image": RGB, "mask": MASK})
    assert not torch.equal(result["input_image"], RGB) and result["mask"] is MASK


def test_a_clean_target_clip_is_never_distorted(voice):
    pair = {"audio": CLIP, "clean_audio": CLIP}
    for inputs in (pair, {"noisy": CLIP, "clean_audio": CLIP}):
        with pytest.raises(ValueError, match="keys="):
            voice(inputs)
    result = SLNPAugment.from_pretrained("speech-v3", p=1, sample_rate=8000, keys="audio")(pair)
    assert result["clean_audio"] is CLIP and not torch.equal(result["audio"], CLIP)


def test_the_padding_of_one_row_stays_in_a_batch_of_two(voice):
    batch = torch.cat([CLIP, CLIP * (torch.arange(4000) < 2500)])
    views = voice(batch)
    assert not views[1, 2500:].any() and (views[0, 2500:] != batch[0, 2500:]).all()


@pytest.mark.parametrize(
    "labels",
    [
        {"annotation": {"object": [{"name": "dog", "bndbox": {"xmin": "1", "xmax": "20"}}]}},
        [[1, 2, 10, 20], [5, 5, 20, 20]],
        [(10.0, 20.0), (3.0, 4.0)],
        np.array([1.0, 2, 10, 20]),
        (1, 2, 10, 20),
        [0.5, 0.5, 0.2, 0.3],
        (10.5, 20.0),
        {"box": [1, 2, 10, 20]},
        torch.tensor([2, 3, 4, 3, 13, 14, 22, 15, 18, 15]),
        {"kps": torch.rand(10)},
        torch.tensor([1, 0.4, 0.4, 0.3, 0.4]),
        {"target": torch.tensor([20.0, 10, 30, 20])},
        {"x1": 2, "y1": 1, "x2": 15, "y2": 14},
        {"x": 2, "y": 1, "w": 15, "h": 14},
        {"target": torch.tensor([[1.0, 2, 10, 20, 3]])},
        {"xmin": 1, "xmax": 20},
        torch.tensor([[10.0, 20], [3, 4], [5, 6]]),
    ],
)
def test_a_crop_refuses_plain_coordinates(labels):
    with pytest.raises(ValueError, match="cannot move"):
        XCrop(8)(PICTURE, labels, saliency=torch.ones(4, 4))


@pytest.mark.parametrize(
    "label",
    [
        torch.tensor([0.0, 1, 0, 1]),
        [0.1, 0.7, 0.1, 0.1],
        (3, 17),
        {"labels": [[1, 2]]},
        {"y": 3},
        {"label": torch.tensor([0.3, 23.0])},
        torch.tensor([101, 1037, 3899, 2006, 5568, 102]),
        torch.linspace(-2, 2, 64),
    ],
)
def test_a_crop_passes_class_labels(label):
    crop, kept = XCrop(8)(PICTURE, label, saliency=torch.ones(4, 4))
    assert crop.size == (8, 8) and str(kept) == str(label)


def test_an_assigned_option_is_checked_and_takes_effect():
    style, layer = StyleModAugment.from_pretrained("general-v2"), LocalNormalize()
    for name, value in {"drawings": 7, "effects": {"color": 0}, "spatial_dims": 4}.items():
        with pytest.raises(ValueError, match=name[:-1]):
            setattr(style, name, value)
    style.keys, layer.window = "scan", 10
    assert style.keys == ["scan"] and torch.equal(layer(RGB), LocalNormalize(10)(RGB))


def test_a_mistyped_option_of_a_constructor_gets_a_hint():
    with pytest.raises(TypeError, match=r"XCrop option 'sacle'\. Did you mean 'scale'"):
        XCrop(8, sacle=(0.5, 1))


def test_small_metadata_under_a_samples_word_passes(style, voice):
    result = style({"image": RGB, "image_embedding": (embedding := torch.rand(512))})
    assert result["image_embedding"] is embedding and not torch.equal(result["image"], RGB)
    result = voice({"audio": CLIP, "audio_duration": (seconds := torch.tensor([0.5]))})
    assert result["audio_duration"] is seconds and not torch.equal(result["audio"], CLIP)


@pytest.mark.parametrize("kind", [list, torch.tensor])
def test_lengths_beside_a_batch_keep_even_loud_padding(voice, kind):
    batch = torch.cat([CLIP] * 3)
    views = voice({"audio": batch, "lengths": kind([4000, 2500, 900])})["audio"]
    assert torch.equal(views[1, 2500:], batch[1, 2500:])
    assert torch.equal(views[2, 900:], batch[2, 900:])
    assert (views[:, :900] != batch[:, :900]).float().mean() > 0.99


def test_a_list_of_labels_gives_two_rows_a_draw_each(voice):
    views, labels = voice(torch.cat([CLIP, CLIP]), [3, 7])
    assert labels == [3, 7] and (views[0] - views[1]).std() > 0.1 * views.std()


def test_zero_padding_stays_under_either_meaning_of_a_padding_mask(voice):
    valid = torch.arange(4000) < torch.tensor([[4000], [2500]])
    for mask in (valid, ~valid):
        views = voice({"input_values": (CLIP * valid)[:, None], "padding_mask": mask})
        assert torch.equal(views["input_values"][:, 0] != 0, valid)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("value_range", [None, "auto"])
def test_alpha_in_an_array_or_a_tensor_is_kept(mode, value_range):
    style = StyleModAugment.from_pretrained("general-v2", p=1, value_range=value_range)
    for alpha in (255 * MASK.byte(), torch.full(MASK.shape, 128, dtype=torch.uint8)):
        picture = PICTURE.convert(mode)
        picture.putalpha(tvf.to_pil_image(alpha[None]))
        view = style(array := np.array(picture))
        assert (view[..., -1] == array[..., -1]).all() and (view != array).any()
        view = style(tensor := tvf.pil_to_tensor(picture) / 255)
        assert torch.equal(view[-1], tensor[-1]) and not torch.equal(view, tensor)


def test_a_fourth_band_is_restyled(style):
    assert not torch.equal(style(torch.cat([RGB, GREY]))[3], GREY[0])


def test_a_mean_that_is_assigned_alone_is_refused():
    style = StyleModAugment.from_pretrained("general-v2")
    style.mean = 0.5
    with pytest.raises(ValueError, match="both mean= and std="):
        style(RGB)


def test_a_volume_is_never_read_along_the_wrong_axis():
    volume = torch.rand(1, 48, 48, 40)
    with pytest.raises(ValueError, match="spatial_dims=3"):
        StyleModAugment.from_pretrained("general-v2", value_range="auto")(volume)
    crop = XCrop(8, spatial_dims=3)
    with pytest.raises(ValueError, match="movedim"):
        crop(volume, saliency=torch.ones(4, 4))
    assert crop(volume.movedim(-1, -3), saliency=torch.ones(4, 4)).shape == (1, 40, 8, 8)


def test_a_rate_before_a_clip_or_under_its_own_key_is_used(voice):
    expected = seeded_call(partial(voice, sample_rate=16000), CLIP)
    assert torch.equal(seeded_call(voice, (16000, CLIP))[1], expected)
    assert torch.equal(seeded_call(voice, {"audio": CLIP, "rate": 16000})["audio"], expected)
    assert not torch.equal(seeded_call(voice, CLIP), expected)


def test_a_call_in_another_librarys_form_names_the_fix(style, voice):
    with pytest.raises(TypeError, match="to_albumentations"):
        style(image=RGB, mask=MASK)
    with pytest.raises(TypeError, match="into an array"):
        voice({"input_values": CLIP[0].tolist()})


def test_a_batch_that_is_collated_as_tuples_gets_a_style_for_each_image(style):
    views, _ = style((tv_tensors.Image(RGB),) * 2, ({"labels": torch.tensor([1])},) * 2)
    assert not torch.equal(*views)
    assert torch.equal(*style(tv_tensors.Image(RGB), tv_tensors.Image(RGB)))


@pytest.mark.parametrize(("ground", "spot"), [(100, 3000), (3000, 100)])
def test_a_small_object_is_restyled_and_a_hot_pixel_is_not(ground, spot):
    field = ground + 5 * torch.randn(1, 256, 256)
    field[0, 100:108, 100:108] += spot - ground
    field[0, 10, 10] = 60000
    view = StyleModAugment.from_pretrained("general-v2", p=1, value_range="auto")(field)
    assert (view != field)[0, 100:108, 100:108].all()
    assert view[0, 10, 10] == 60000 and (view > 3100).sum() == 1


def test_a_crop_refuses_a_mask_without_a_plane():
    with pytest.raises(ValueError, match="cannot move"):
        XCrop(8, masks=1)(PICTURE, torch.ones(3), saliency=torch.ones(4, 4))


@pytest.mark.parametrize(
    ("scale", "shift", "mixed"), [(1, 0, True), (255, 0, True), (900, 0, False), (6, -2, False)]
)
def test_three_modalities_are_never_mixed_and_float_colours_are(scale, shift, mixed):
    style = StyleModAugment.from_pretrained("general-v2", p=1, value_range="auto")
    clean = (scale * RGB + shift).expand(8, -1, -1, -1)
    with_lesion = clean.clone()
    with_lesion[:, 1, 4:12, 4:12] = clean.max()
    before, after = (seeded_call(style, x)[:, 0] for x in (clean, with_lesion))
    assert torch.equal(before, after) != mixed
