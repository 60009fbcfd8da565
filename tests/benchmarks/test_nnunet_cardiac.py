"""The parts of the nnU-Net benchmark that decide its figures and need no nnU-Net."""

import nibabel
import numpy as np

from benchmarks.accuracy import nnunet_cardiac as script


def test_no_lge_case_is_trained_on_and_all_get_one_spacing(tmp_path):
    mask = np.array([0, 200, 500, 600], np.int16).reshape(2, 2, 1)
    for sequence, spacing in {"bssfp": 1.25, "lge": 0.73}.items():
        for kind in ("images", "masks"):
            (folder := tmp_path / sequence / kind).mkdir(parents=True)
            volume = nibabel.Nifti1Image(mask, np.diag([spacing, spacing, 8, 1]))
            for number in range(1, 6):
                volume.to_filename(folder / f"p{number}.nii.gz")
    script.convert(tmp_path, raw := tmp_path / "raw")
    trained = sorted(x.name for x in (raw / "imagesTr").iterdir())
    assert trained == [f"bssfp_p{number}_0000.nii.gz" for number in range(1, 5)]
    assert len(list((raw / "imagesTs").iterdir())) == 6
    assert {nibabel.load(x).header.get_zooms() for x in raw.rglob("*.nii.gz")} == {(1, 1, 8)}
    assert script.read_volume(raw / "labelsTs/lge_p1.nii.gz").ravel().tolist() == [0, 1, 2, 3]


def test_dice_is_in_percent_for_each_structure():
    scores = script.dice(np.array([1, 1, 2, 0, 0]), np.array([1, 0, 2, 3, 0]))
    assert scores == {"myocardium": 66.67, "left ventricle": 100, "right ventricle": 0}
