"""Every kind of TIFF is read by tifffile, as the picture that it holds."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from sdg_transforms.data.images import read_case
from tests.data.cases import disc, read, save, with_images
from tests.helpers import photo

RGB = photo().permute(1, 2, 0).numpy()
GREY = RGB[..., 0]
ALPHA = np.where(GREY > 100, 255, np.where(GREY > 90, 128, 0)).astype(np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def stack(path):
    """Read (Z, H, W, C) from 0 to 255, and fail if Pillow opens the file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Image, "open")
        (image,) = read_case([path]).image.movedim(2, -1).numpy()
    return image * (1.0 if image.dtype == np.uint8 else 255)


def check(path, expected, tolerance=1e-3):
    (found,) = stack(path)
    assert found.shape == np.atleast_3d(expected).shape
    assert np.abs(found - np.atleast_3d(expected)).max() <= tolerance


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"compression": "lzw"}])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "int32", "uint32", "float32"])
def test_any_number_type_byte_order_and_compression(path, dtype, byteorder, options):
    low = 0 if dtype[0] == "u" else -100
    values = np.arange(low, low + 200).reshape(10, 20).astype(dtype)
    tifffile.imwrite(path, values, byteorder=byteorder, **options)
    check(path, np.arange(200).reshape(10, 20) / 199 * 255)
    assert read_case([path]).ranges == [(low, low + 199)]


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "truncate": True},
        {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}, "byteorder": ">"},
        {"truncate": True},
        {"bigtiff": True, "tile": (16, 16)},
    ],
)
def test_a_stack_gives_every_page(tmp_path, options):
    pages = np.stack([disc(shift=n) for n in range(6)])
    for folder, values in {"images": 200 * pages, "masks": pages}.items():
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "a.tif", values, **options)
    assert np.array_equal(stack(tmp_path / "images/a.tif"), 200 * pages[..., None])
    _, images, masks = read(tmp_path)
    assert np.array_equal(images[:, 0], 200 * pages) and np.array_equal(masks, pages)


def test_the_pages_of_an_imagej_composite_are_channels(path):
    pages = np.stack([disc(shift=n) for n in range(6)])
    tifffile.imwrite(path, pages, imagej=True, truncate=True, metadata={"mode": "composite"})
    check(path, pages.transpose(1, 2, 0))


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "packbits"])
@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "CMYK", "YCbCr", "LAB"])
def test_each_mode_that_pillow_writes(path, mode, compression):
    image = Image.fromarray(RGB).convert(mode)
    expected = image.convert("L" if mode in "1L" else "RGB")
    check(save(path, image, compression=compression), np.array(expected))


@pytest.mark.parametrize("compression", ["group3", "group4"])
def test_a_fax(path, compression):
    check(save(path, GREY > 100, compression=compression), 255 * (GREY > 100))


@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr", "CMYK", "by tifffile"])
def test_jpeg_compression(path, mode):
    if mode == "by tifffile":
        tifffile.imwrite(path, RGB, compression="jpeg", compressionargs={"level": 95})
    else:
        save(path, Image.fromarray(RGB).convert(mode), compression="jpeg", quality=95)
    expected = np.array(Image.fromarray(RGB).convert("L" if mode == "L" else "RGB"))
    assert np.abs(stack(path)[0] - np.atleast_3d(expected)).mean() < 3


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.float32(1)])
def test_white_is_zero(path, white):
    values = (GREY / 255 * white).astype(white.dtype)
    tifffile.imwrite(path, values, photometric="miniswhite")
    check(path, 255 - values / white * 255)


def test_white_is_zero_in_one_bit(path):
    tifffile.imwrite(path, GREY > 100, photometric="miniswhite")
    check(path, 255 * (GREY <= 100))


@pytest.mark.parametrize("planar", [False, True])
def test_sixteen_bit_cmyk(path, planar):
    inks = np.dstack([255 - RGB, np.full_like(GREY, 51)]).astype(np.uint16) * 257
    layout = "separate" if planar else "contig"
    inks = inks.transpose(2, 0, 1) if planar else inks
    tifffile.imwrite(path, inks, photometric="separated", planarconfig=layout)
    check(path, 0.8 * RGB, tolerance=1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_orientation(path, mode, orientation):
    image = Image.fromarray(RGB).convert(mode)
    save(path, image, tiffinfo={274: orientation})
    image = image.convert("L" if mode == "L" else "RGB")
    image.getexif()[274] = orientation
    check(path, np.array(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("kind", ["RGBA", "LA", "PA", "premultiplied", "uint16", "float32"])
def test_alpha_puts_the_picture_on_white(path, kind):
    opacity, colours = ALPHA[..., None] / 255, RGB
    if kind.isupper():
        image = Image.fromarray(RGB).convert(kind[:-1])
        colours = np.atleast_3d(image.convert("L" if kind == "LA" else "RGB"))
        image.putalpha(Image.fromarray(ALPHA))
        save(path, image)
    elif kind == "premultiplied":
        values = np.dstack([(RGB * opacity).round(), ALPHA]).astype(np.uint8)
        tifffile.imwrite(path, values, photometric="rgb", extrasamples=["assocalpha"])
    else:
        values = np.dstack([RGB, ALPHA]) * (257.0 if kind == "uint16" else 1 / 255)
        tifffile.imwrite(path, values.astype(kind), photometric="rgb", extrasamples=["unassalpha"])
    check(path, colours * opacity + 255 * (1 - opacity), tolerance=1.5)


def test_a_thumbnail_is_no_slice(path):
    thumbnail = Image.fromarray(RGB[::4, ::4])
    check(save(path, RGB, save_all=True, append_images=[thumbnail]), RGB)


def test_the_content_chooses_the_reader_and_not_the_suffix(tmp_path):
    tifffile.imwrite(tmp_path / "a.png", RGB)
    check(tmp_path / "a.png", RGB)
    save(tmp_path / "a.tif", RGB, format="PNG")
    assert read_case([tmp_path / "a.tif"]).image[0, 0].equal(photo())


def test_a_palette_mask_is_read_by_index(tmp_path):
    labels = disc() + disc(radius=5)
    mask = Image.fromarray(labels)
    mask.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0])
    assert (read(with_images(tmp_path, [mask], ".tif"))[2] == labels).all()
