import itertools

import nibabel
import numpy as np
import pytest
import tifffile
from scipy.spatial.transform import Rotation

from sdg_transforms.data.images import read_case
from sdg_transforms.data.loading import load_samples
from sdg_transforms.pretrain import FitWarning
from tests.data.cases import read, save

THICK = np.diag([1.0, 1, 5, 1])


def labels(*shape):
    return np.random.default_rng(0).integers(2, size=shape, dtype=np.uint8)


def write(root, image, mask, affine=THICK):
    save(root / "images/a.nii", image, affine)
    save(root / "masks/a.nii", mask, affine)
    return root


@pytest.mark.parametrize("degrees", [0, 25, 45])
def test_a_mask_in_any_stored_orientation_lies_on_its_image(tmp_path, degrees):
    mask, turn = labels(6, 6, 3), Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    affine = nibabel.affines.from_matvec(turn, [7, -3, 2]) @ THICK
    expected = read(write(tmp_path, mask, mask, affine))[1]
    for order, signs in itertools.product(
        itertools.permutations(range(3)), [(-1, 1, 1), (1, -1, -1)]
    ):
        stored = nibabel.Nifti1Image(mask, affine).as_reoriented(np.array([order, signs]).T)
        nibabel.save(stored, tmp_path / "masks/a.nii")
        assert (read(tmp_path)[2] == expected[:, 0]).all()
        if degrees != 45:  # There, two orientations are equally close to RAS.
            assert (read_case([tmp_path / "masks/a.nii"]).image[0].numpy() == expected).all()


@pytest.mark.parametrize(
    "affine", [THICK + 3 * np.eye(4, k=3), np.diag([2.0, 1, 5, 1]), np.diag([-1.0, 1, 5, 1])]
)
def test_a_mask_that_lies_elsewhere_is_refused(tmp_path, affine):
    write(tmp_path, labels(6, 7, 3), labels(6, 7, 3))
    save(tmp_path / "masks/a.nii", labels(6, 7, 3), affine)
    with pytest.raises(ValueError, match=r"masks.a\.nii.*affine.*images.a\.nii disagree"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("shape", "spacing", "across"),
    [
        ((8, 9, 3), (1, 1, 1), 2),
        ((8, 9, 4), (1, 1, 5), 2),
        ((8, 9, 20), (1, 1, 3), 2),
        ((12, 9, 8), (4, 1, 1), 0),
        ((8, 9, 1), (2, 2, 1), 2),
    ],
)
def test_slices_lie_across_the_coarsest_spacing(tmp_path, shape, spacing, across):
    mask = labels(*shape)
    _, images, masks = read(write(tmp_path, mask, mask, np.diag([*spacing, 1.0])))
    assert np.array_equal(masks, np.moveaxis(mask, across, 0)) and (images[:, 0] == masks).all()


@pytest.mark.parametrize("frames", [3, 30])
def test_each_frame_of_a_cine_is_a_case_of_one_patient(tmp_path, frames):
    mask = labels(8, 9, 2, frames)
    samples, images, masks = read(write(tmp_path, mask, mask))
    assert np.array_equal(masks, mask.transpose(3, 2, 0, 1).reshape(-1, 8, 9))
    assert images.shape[1] == 1 and (images[:, 0] == masks).all()
    assert len(set(samples.cases)) == frames and set(samples.patients) == {"a"}


def test_a_cine_without_a_mask_is_frames_and_with_one_labelled_frame_gets_a_warning(tmp_path):
    write(tmp_path, labels(8, 9, 10, 30), labels(8, 9, 10))
    assert load_samples(tmp_path).read(0, None).content.shape == (1, 8, 9)
    with pytest.warns(FitWarning, match="30 volumes are read as channels"):
        read(tmp_path)


@pytest.mark.parametrize("shape", [(-1, 10, 3, 2), (-1, 10, 3, 4), (-1, 10, 3, 1, 6)])
def test_every_sequence_is_kept_with_its_own_range(tmp_path, shape):
    ramp = np.linspace(0, 1, 300, dtype=np.float32)
    image = (ramp[:, None] * np.geomspace(200, 4000, shape[-1])).reshape(shape)
    _, images, _ = read(write(tmp_path, image, labels(10, 10, 3)))
    expected = ((ramp - 0.005) / 0.99).clip(0, 1).reshape(10, 10, 3).transpose(2, 0, 1)
    np.testing.assert_allclose(images, expected[:, None].repeat(shape[-1], 1), atol=1e-5)
    assert read_case([tmp_path / "images/a.nii"]).image.shape == (1, 3, shape[-1], 10, 10)


@pytest.mark.parametrize("units", [("mm", "sec"), ("mm", "msec"), ("mm", "unknown")])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_modalities_are_channels_with_or_without_a_mask_whatever_the_units(tmp_path, units, count):
    mask = labels(8, 9, 12)
    modalities = np.stack([np.roll(mask, n, 0) * 10.0**n for n in range(count)], -1)
    image = nibabel.Nifti1Image(modalities, THICK)
    image.header.set_xyzt_units(*units)
    nibabel.save(image, write(tmp_path, mask, mask) / "images/a.nii")
    expected = (modalities > 0).transpose(2, 3, 0, 1)
    alone = load_samples(tmp_path / "images")
    assert np.array_equal([alone.read(n, None).content.numpy() for n in range(12)], expected)
    assert len(alone) == 12 and np.array_equal(read(tmp_path)[1], expected)


@pytest.mark.parametrize(("image", "mask"), [("a.png", "a.nii"), ("a.nii", "a.png")])
def test_nifti_beside_a_picture_is_refused_as_either_may_be_transposed(tmp_path, image, mask):
    save(tmp_path / "images" / image, labels(8, 8))
    save(tmp_path / "masks" / mask, labels(8, 8))
    with pytest.raises(ValueError, match="only one of it and its image is NIfTI"):
        read(tmp_path)


def test_one_metal_voxel_changes_no_other(tmp_path):
    ct = np.linspace(-1000, 400, 4000).reshape(20, 20, 10).astype(np.int16)
    clean = read(write(tmp_path, ct, labels(20, 20, 10)))[1]
    ct[-1, -1, -1] = 30000
    assert np.array_equal(read(write(tmp_path, ct, labels(20, 20, 10)))[1], clean)


def test_cases_with_different_channels_are_refused(tmp_path):
    write(tmp_path, labels(8, 9, 3, 2), labels(8, 9, 3))
    save(tmp_path / "images/b.nii", labels(8, 9, 3))
    save(tmp_path / "masks/b.nii", labels(8, 9, 3))
    with pytest.raises(ValueError, match=r"a\.nii has 2 and .*b\.nii has 1"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask", "options", "expected"),
    [
        ((3, 8, 9), (3, 8, 9), {}, (3, 1, 8, 9)),
        ((20, 8, 9), (20, 8, 9), {}, (20, 1, 8, 9)),
        ((6, 8, 9), (6, 8, 9), {"imagej": True}, (6, 1, 8, 9)),
        ((13, 8, 9), (8, 9), {}, (1, 13, 8, 9)),
        ((5, 2, 8, 9), (5, 8, 9), {}, (5, 2, 8, 9)),
    ],
)
def test_what_a_tiff_mask_does_not_span_is_channels(tmp_path, image, mask, options, expected):
    for folder, shape in {"images": image, "masks": mask}.items():
        (tmp_path / folder).mkdir()
        path = tmp_path / folder / "a.tif"
        tifffile.imwrite(path, labels(*shape), photometric="minisblack", **options)
    _, images, masks = read(tmp_path)
    assert np.array_equal(images, labels(*expected)) and np.array_equal(
        masks.squeeze(), labels(*mask)
    )


@pytest.mark.parametrize("first", [0, 1])
def test_a_one_hot_mask_has_a_class_for_each_volume(tmp_path, first):
    classes = np.arange(6 * 5 * 2).reshape(6, 5, 2) % 3
    one_hot = np.eye(3, dtype=np.uint8)[classes][..., first:]
    _, images, masks = read(write(tmp_path, np.zeros(one_hot.shape, np.int16), one_hot))
    assert images.shape[1] == 3 - first and (masks == classes.transpose(2, 0, 1)).all()


@pytest.mark.parametrize(
    ("bands", "top", "no_data"), [(6, 0.7, -9999), (1, 0.7, -9999), (3, 3000, 65535)]
)
def test_no_data_leaves_a_files_tones_as_they_are(tmp_path, bands, top, no_data):
    values = np.random.default_rng(0).uniform(0, top, (40, 40, bands)).squeeze()
    values = values.astype(np.float32 if top < 1 else np.uint16)
    options = {"photometric": "rgb" if bands == 3 else "minisblack"}
    options |= {"planarconfig": "contig"} if bands > 1 else {}
    tifffile.imwrite(tmp_path / "clean.tif", values[8:], **options)
    values[:8] = no_data
    tifffile.imwrite(tmp_path / "bordered.tif", values, **options)
    clean, bordered = (read_case([tmp_path / x]).image for x in ("clean.tif", "bordered.tif"))
    assert (bordered[..., 8:, :] - clean).abs().max() < 1e-6


def test_a_folder_of_sequences_for_each_patient_is_not_taken_for_classes(tmp_path):
    for patient, name in itertools.product("ab", ("t1", "t2", "seg")):
        save(tmp_path / f"{patient}/{patient}_{name}.nii", labels(6, 6, 3), THICK)
    with pytest.raises(ValueError, match=r"hold a mask, such as a_seg\.nii"):
        load_samples(tmp_path)
