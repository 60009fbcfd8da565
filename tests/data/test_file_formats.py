import imagecodecs
import numpy as np
import pytest
import soundfile
import tifffile
import torch
from PIL import Image, ImageOps

from sdg_transforms.data.dataset import Format, Item
from sdg_transforms.data.images import read_case
from sdg_transforms.data.items import parse, read_file
from tests.data.cases import disc, save

TWELVE_BITS = np.arange(30 * 32 * 3, dtype=np.uint16).reshape(30, 32, 3)


def pixels(path):
    return read_case([path]).image[0].numpy()


@pytest.mark.parametrize("scale", [1, 16])
@pytest.mark.parametrize("form", ["png", "png with alpha", "tif", "planar tif"])
def test_sixteen_bit_colour_keeps_every_tone(tmp_path, form, scale):
    values, path = TWELVE_BITS * scale, tmp_path / ("a.png" if "png" in form else "a.tif")
    if "png" in form:
        opaque = np.dstack([values, np.full((30, 32), 65535, np.uint16)])
        path.write_bytes(imagecodecs.png_encode(opaque if "alpha" in form else values))
    else:
        tifffile.imwrite(
            path, values if form == "tif" else values.transpose(2, 0, 1), photometric="rgb"
        )
    expected = values / (values.max() if scale == 1 else 65535)
    np.testing.assert_allclose(pixels(path)[0].transpose(1, 2, 0), expected, atol=1e-6)


def test_a_hot_pixel_takes_no_tones_from_the_others(tmp_path):
    grey = TWELVE_BITS[..., 0].copy()
    clean = pixels(save(tmp_path / "a.png", grey))
    grey[5, 5] = 60000
    assert (pixels(save(tmp_path / "a.png", grey)) != clean).sum() == 1


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_deep_tiff_is_turned_upright_as_pillow_would(tmp_path, orientation):
    order = np.arange(12, dtype=np.uint8).reshape(3, 4)
    deep = order[..., None].repeat(3, 2).astype(np.uint16)
    tifffile.imwrite(
        tmp_path / "a.tif", deep, photometric="rgb", extratags=[(274, "H", 1, orientation)]
    )
    image = Image.fromarray(order)
    image.getexif()[274] = orientation
    assert np.array_equal(
        (11 * pixels(tmp_path / "a.tif")[0, 0]).round(), ImageOps.exif_transpose(image)
    )


@pytest.mark.parametrize(
    ("bands", "last", "options"),
    [
        (13, True, {"photometric": "minisblack", "planarconfig": "contig"}),
        (13, False, {"photometric": "minisblack", "planarconfig": "separate"}),
        (13, True, {}),
        (13, False, {"ome": True, "metadata": {"axes": "CYX"}}),
        (4, True, {"photometric": "rgb"}),
        (4, True, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
    ],
)
def test_a_tiff_of_many_bands_is_one_image(tmp_path, bands, last, options):
    values = np.random.default_rng(0).integers(256, size=(bands, 30, 32), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", values.transpose(1, 2, 0) if last else values, **options)
    assert np.array_equal(pixels(tmp_path / "a.tif"), values[None])


@pytest.mark.parametrize("bands", [2, 4, 13])
def test_every_band_reaches_a_network_that_takes_rgb(bands):
    assert all(Format(1).apply(Item(x.view(-1, 1, 1))).any() for x in torch.eye(bands))


@pytest.mark.parametrize("count", [3, 6])
@pytest.mark.parametrize("writer", ["page by page", "lzw", "pillow"])
def test_a_tiff_stack_gives_all_its_slices(tmp_path, writer, count):
    slices, path = np.stack([disc(shift=n) for n in range(count)]), tmp_path / "a.tif"
    if writer == "lzw":
        tifffile.imwrite(path, slices, compression="lzw", photometric="minisblack")
    elif writer == "pillow":
        save(path, slices[0], save_all=True, append_images=list(map(Image.fromarray, slices[1:])))
    else:
        for page in slices:
            tifffile.imwrite(path, page, append=True)
    assert np.array_equal(pixels(path), slices[:, None])


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.png"), ("RGBA", "a.tif")]
)
@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_a_transparent_background_stays_visible(tmp_path, mode, name, ink):
    image = Image.fromarray(np.dstack([np.full((40, 40, 3), ink, np.uint8), 255 * disc()]))
    image = image.quantize() if mode == "P" else image.convert(mode)
    for item in (read_file(save(tmp_path / name, image)), parse(image, None)[0]):
        assert (item.content.numpy() == np.where(disc(), ink, 255 - ink)).all()


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32"])
def test_telephone_codecs_are_read(tmp_path, subtype):
    soundfile.write(tmp_path / "a.wav", 0.3 * np.sin(np.arange(3200) / 5), 8000, subtype)
    item = read_file(tmp_path / "a.wav")
    np.testing.assert_allclose(item.content[0], soundfile.read(tmp_path / "a.wav")[0], atol=1e-6)
    assert item.rate == 8000
