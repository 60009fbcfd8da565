import json

import numpy as np
import pytest

from sdg_transforms.data.listing import list_data
from sdg_transforms.pretrain import FitWarning
from tests.data.cases import disc, read, save

NESTED = [f"p{patient}/{scan}/001" for patient in range(3) for scan in ("t1", "t2")]


def touch(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_images_get_the_mask_at_their_own_path_and_their_folder_is_the_patient(tmp_path):
    for number, name in enumerate(NESTED):
        save(tmp_path / f"images/site/{name}.png", disc(shift=number) * 200)
        save(tmp_path / f"masks/site/{name}_mask.png", disc(shift=number))
    samples, images, masks = read(tmp_path)
    assert (images[:, 0] == masks * 200).all() and samples.cases == NESTED
    assert samples.patients == ["p0", "p0", "p1", "p1", "p2", "p2"] and not samples.classes


@pytest.mark.parametrize(
    ("files", "pairs"),
    [
        (
            "images/a/x.jpg images/b/y.jpg masks/x.png masks/y.png",
            {"x.jpg": "x.png", "y.jpg": "y.png"},
        ),
        ("images/21_training.tif labels/21_manual1.gif", {"21_training.tif": "21_manual1.gif"}),
        ("images/a_0001.png masks/a_0001.png", {"a_0001.png": "a_0001.png"}),
        ("images/é.png masks/e\u0301.png", {"é.png": "e\u0301.png"}),
        ("x_img.png x_mask.png", {"x_img.png": "x_mask.png"}),
        (
            "a/imaging.nii a/segmentation.nii b/image.nii b/mask.nii",
            {"imaging.nii": "segmentation.nii", "image.nii": "mask.nii"},
        ),
    ],
)
def test_usual_names_are_paired(tmp_path, files, pairs):
    entries = list_data(touch(tmp_path, files))
    assert {x.path.name: x.mask.name for x in entries} == pairs and not any(
        x.label for x in entries
    )


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("images/a/1.png images/b/1.png masks/a/1.png", r"no mask.*b/1\.png"),
        ("images/a/1.png masks/b/1.png", r"no mask.*a/1\.png"),
        ("images/a/1.png images/b/1.png masks/1.png", "image of.*ambiguous"),
        ("images/1.png masks/a/1.png masks/b/1.png", "mask of.*ambiguous"),
        ("images/1.png images/1.jpg masks/1.png", "image of.*ambiguous"),
        ("images/1.png masks/1.png labels/1.png", "mask of.*ambiguous"),
        ("images/1.png masks/1_manual1.png masks/1_manual2.png", "mask of.*ambiguous"),
        ("x.png x_gt.png x_mask.png", "mask of.*ambiguous"),
        ("imagesTr/x_0000.png imagesTr/x_0002.png labelsTr/x.png", "without a gap"),
        (
            "imagesTr/x_0000.png imagesTr/x_0001.png imagesTr/y_0000.png "
            "labelsTr/x.png labelsTr/y.png",
            r"fewer: y_0000\.png",
        ),
    ],
)
def test_what_is_missing_or_ambiguous_is_refused(tmp_path, files, cause):
    with pytest.raises(ValueError, match=cause):
        list_data(touch(tmp_path, files))


def test_a_mask_without_an_image_is_named(tmp_path):
    with pytest.warns(FitWarning, match=r"no image: masks.2\.png"):
        assert len(list_data(touch(tmp_path, "images/1.png masks/1.png masks/2.png"))) == 1


def test_splits_may_lie_inside_the_folders_of_images_and_masks(tmp_path):
    files = "images/train/1.png images/val/1.png masks/train/1.png masks/val/1.png"
    entries = list_data(touch(tmp_path, files))
    assert [(x.split, x.mask.parent.name) for x in entries] == [("train", "train"), ("val", "val")]


@pytest.mark.parametrize("ending", [".nii.gz", ".png", ".tif"])
def test_nnunets_raw_layout_gives_one_case_of_several_channels(tmp_path, ending):
    labels = disc() + disc(radius=5)
    labels[:4] = 3
    for case in ("heart_0001", "heart_0002"):
        save(tmp_path / f"labelsTr/{case}{ending}", labels)
        for channel, scale in enumerate((200, 4000)):
            values = (disc(shift=channel).astype(np.uint16) + 1) * scale // 2
            save(tmp_path / f"imagesTr/{case}_{channel:04}{ending}", values)
    save(tmp_path / f"imagesTs/heart_0003_0000{ending}", disc())
    names = {"background": 0, "wall": 1, "blood": 2, "heart": [1, 2], "ignore": 3}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": names, "file_ending": ending}))
    samples, images, masks = read(tmp_path)
    assert samples.cases == ["heart_0001", "heart_0002"]
    assert (images == [disc(), disc(shift=1)]).all() and (masks == labels).all()
    assert list(samples.mask_classes) == ["background", "wall", "blood"]
    assert [len(x.files) for x in list_data(tmp_path / "imagesTr")] == [2, 2]
