import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.pretrain import FitWarning
from tests.data.cases import disc, read, with_images

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*different palettes")
LABELS = disc() + disc(radius=5)
BLACK, RED, GREEN, BLUE, WHITE = (0, 0, 0), (200, 0, 0), (0, 200, 0), (0, 0, 255), (255, 255, 255)


def indexed(indices, *colours):
    image = Image.fromarray(np.asarray(indices, np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


@pytest.mark.parametrize("quality", [60, 90, 95, 100])
def test_black_and_white_jpegs_have_two_classes(tmp_path, quality):
    with_images(tmp_path, [disc() * 255, 0 * disc()], ".jpg", quality=quality)
    with pytest.warns(FitWarning, match="greys along their edges"):
        assert (read(tmp_path)[2] == [disc(), 0 * disc()]).all()


@pytest.mark.parametrize("side", [20, 57, 80, 240])
@pytest.mark.parametrize("method", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_smoothly_resized_masks_have_two_classes(tmp_path, side, method):
    mask = Image.fromarray(disc() * 255).resize((side, side), method)
    with pytest.warns(FitWarning, match="greys along their edges"):
        assert (read(with_images(tmp_path, [mask]))[2] == (np.array(mask) > 127)).all()


@pytest.mark.parametrize("values", [(0, 128, 255), (0, 1, 2), (0, 500, 600), (1, 2, 3)])
def test_real_classes_stay_apart_however_thin(tmp_path, values):
    labels = disc() + disc(radius=10)
    assert (read(with_images(tmp_path, [np.uint16(values)[labels]]))[2] == labels).all()


def test_several_classes_in_a_jpeg_are_refused(tmp_path):
    labels = disc(radius=8) + disc(radius=3)
    with pytest.raises(ValueError, match=r"JPEG.*0\.jpg.*PNG"):
        read(with_images(tmp_path, [labels * 127], ".jpg", quality=90))


def declare(root, values):
    (root / "dataset.json").write_text(json.dumps({"labels": {f"is {x}": x for x in values}}))
    return root


def test_several_classes_that_were_blurred_are_refused(tmp_path):
    mask = Image.fromarray(LABELS * 20).resize((60, 60), Image.Resampling.BILINEAR)
    with pytest.raises(ValueError, match=r"nearest-neighbour.*dataset\.json"):
        read(with_images(tmp_path, [mask]))
    with pytest.raises(ValueError, match="nearest-neighbour"):
        read(declare(tmp_path, [0, 20, 40]))


def test_a_few_thin_classes_are_read_and_many_once_they_are_named(tmp_path):
    lines = np.diag(np.arange(20, dtype=np.uint8) % 10)
    assert (read(with_images(tmp_path, [lines % 5]))[2] == lines % 5).all()
    with pytest.raises(ValueError, match="only thin lines: 1, 2, 3, 4"):
        read(with_images(tmp_path, [lines]))
    assert (read(declare(tmp_path, range(10)))[2] == lines).all()


def test_zero_one_and_zero_white_masks_have_two_classes(tmp_path):
    with pytest.warns(FitWarning, match="1 in some files and 255 in others"):
        assert (read(with_images(tmp_path, [disc(), 255 * disc()]))[2] == disc()).all()


@pytest.mark.parametrize(("classes", "marker"), [(2, 255), (3, 255), (36, 255), (3, -1)])
def test_an_ignore_value_is_no_class_and_is_refused_if_unset(tmp_path, classes, marker):
    labels = np.arange(classes + 1, dtype=np.int32).repeat(4)[:, None].repeat(8, 1)
    with_images(tmp_path, [np.where(labels == classes, marker, labels)], ".tif")
    samples, _, masks = read(tmp_path, ignore_index=marker)
    assert len(samples.mask_classes) == classes and (masks == labels).all()
    with pytest.raises(ValueError, match=f"ignore_index={marker}.*dataset.json"):
        read(tmp_path)
    names = list(read(declare(tmp_path, [marker]))[0].mask_classes)
    assert len(names) == classes + 1 and names[0] == "0" and f"is {marker}" in names


def test_a_palettes_index_or_colour_can_be_ignored(tmp_path):
    mask = indexed(np.where(LABELS == 2, 255, LABELS), BLACK, RED, *[BLUE] * 253, GREEN)
    assert (read(with_images(tmp_path, [mask]), ignore_index=255)[2] == LABELS).all()
    samples = read(with_images(tmp_path, [mask.convert("RGB")]), ignore_index=0x00C800)[0]
    assert list(samples.mask_classes) == ["0", "#c80000"]


@pytest.mark.parametrize(
    "other",
    [
        indexed(2 - LABELS, RED, GREEN, BLACK),
        indexed(np.array([0, 2, 1])[LABELS], BLACK, RED, GREEN),
        indexed(LABELS, BLACK, GREEN, RED).convert("RGB"),
        Image.fromarray(LABELS),
    ],
)
def test_a_colour_is_one_class_in_all_files_and_domains(tmp_path, other):
    with_images(tmp_path / "a", [indexed(LABELS, BLACK, GREEN, RED)] * 2)
    with_images(tmp_path / "b", [other])
    (found,) = load_experiments(tmp_path, BenchSettings(sources=["a"]))
    for samples in (found.train, found.targets["b"]):
        assert (samples.masks[0].read().numpy() == LABELS).all()


def test_files_with_one_colour_each_keep_their_classes_apart(tmp_path):
    with_images(tmp_path, [indexed(disc(), BLACK, x) for x in (GREEN, RED)])
    with pytest.warns(FitWarning, match="different palettes"):
        assert (read(tmp_path)[2] == [disc(), 2 * disc()]).all()


@pytest.mark.parametrize(
    "mask",
    [
        indexed(1 - disc(), WHITE, BLACK),
        indexed(1 - disc(), RED, BLACK),
        indexed(disc(), WHITE, RED).convert("RGB"),
        Image.fromarray(disc()[..., None] * np.uint8([0, 0, 0, 255])),
        Image.fromarray(disc() > 0),
    ],
)
def test_the_background_is_found_in_any_encoding(tmp_path, mask):
    assert (read(with_images(tmp_path, [mask]))[2] == disc()).all()


def test_blue_and_white_are_two_classes(tmp_path):
    masks = [indexed(disc(), BLACK, x).convert("RGB") for x in (WHITE, BLUE)]
    assert (read(with_images(tmp_path, masks))[2] == [disc(), 2 * disc()]).all()


def test_a_domain_that_lacks_a_label_keeps_the_others_numbers(tmp_path):
    with_images(tmp_path / "a", [LABELS] * 2)
    with_images(tmp_path / "b", [2 * disc()])
    with pytest.warns(FitWarning, match=r"1 is in a.masks.0\.png and not in b"):
        (found,) = load_experiments(tmp_path, BenchSettings(sources=["a"]))
    assert (found.targets["b"].masks[0].read().numpy() == 2 * disc()).all()


def test_domains_that_declare_a_structure_under_different_values_are_refused(tmp_path):
    for name, (wall, blood) in {"a": (1, 2), "b": (2, 1)}.items():
        path = with_images(tmp_path / name, [LABELS] * 2) / "dataset.json"
        path.write_text(f'{{"labels": {{"wall": {wall}, "blood": {blood}}}}}')
    with pytest.raises(ValueError, match="number their labels differently"):
        load_experiments(tmp_path, BenchSettings(sources=["a"]))


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_a_tiff_that_shows_zero_as_white_keeps_its_stored_values(tmp_path, dtype):
    with_images(tmp_path, [disc()], ".tif")
    tifffile.imwrite(tmp_path / "masks/0.tif", disc().astype(dtype), photometric="miniswhite")
    assert (read(tmp_path)[2] == disc()).all()


def test_zero_and_one_in_a_jpeg_are_refused(tmp_path):
    with pytest.raises(ValueError, match="JPEG has blurred"):
        read(with_images(tmp_path, [disc()], ".jpg"))


def test_a_palettes_colour_can_be_ignored(tmp_path):
    with_images(tmp_path, [indexed(LABELS, BLACK, RED, (224, 224, 192))])
    samples, _, masks = read(tmp_path, ignore_index=0xE0E0C0)
    assert len(samples.mask_classes) == 2 and (masks == LABELS).all()


def test_a_half_clear_overlay_is_a_mask(tmp_path):
    overlay = np.uint8([(0, 0, 0, 0), (*RED, 100), (*GREEN, 100)])[LABELS]
    assert (read(with_images(tmp_path, [overlay]))[2] == np.array([0, 2, 1])[LABELS]).all()
