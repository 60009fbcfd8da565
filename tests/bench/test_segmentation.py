import itertools
import statistics

import nibabel
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from sdg_transforms._core.baselines import random_network
from sdg_transforms.bench import Report, run_bench, segmentation
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.harness import Run
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.listing import list_data
from sdg_transforms.data.loading import from_masked
from sdg_transforms.data.progress import Progress
from tests.bench.conftest import TINY
from tests.data.cases import disc, save, with_images
from tests.helpers import shapes, write_shapes

CPU = torch.device("cpu")


@pytest.fixture
def root(tmp_path):
    for name in ("near", "far"):
        write_shapes(tmp_path / "data" / name)
    return tmp_path / "data"


def experiment(root, **settings):
    return load_experiments(root, BenchSettings(sources=["near"], **settings))[0]


def masks(samples):
    return torch.stack([mask.read() for mask in samples.masks])


def test_a_folder_with_masks_is_segmented_and_reported_by_class_and_case(root, tmp_path):
    options = TINY | {"steps": 80, "learning_rate": 0.02, "backbone": "unet-8"}
    report = run_bench(root, source="near", methods="none", out=tmp_path / "out", **options)
    (result,) = Report.read(tmp_path / "out").results
    assert result.metric == "Dice" and result.targets["far"] > 70 and result.test_samples == 6
    figures = [x for case in result.cases["far"].values() for x in case.values()]
    assert result.targets["far"] == pytest.approx(statistics.fmean(figures), abs=0.01)
    assert "Dice" in str(report) and "| method | 100 | 200 |" in report.markdown()
    assert len((tmp_path / "out/cases.csv").read_text().splitlines()) == 1 + 6 * 2
    assert Image.open(tmp_path / "out/worst/near-none-0.png").width > 4 * 384


def test_a_fit_on_the_sources_own_masks_is_a_row_whose_settings_are_stored(root, tmp_path):
    run_bench(root, source="near", methods="stylemod:steps=2", out=tmp_path, **TINY)
    (result,) = Report.read(tmp_path).results
    fit = result.parts[-1]["fit"]
    assert fit["steps"] == 2 and fit["drawings"] == 0


def test_dice_is_of_a_whole_volume(tmp_path):
    labels = np.zeros((8, 8, 5), np.int16)
    labels[:4, :, 0], labels[0, :2, 1] = 500, 500
    scan = labels.copy()
    scan[..., 1] = 0
    for folder, values in {"images": scan, "masks": labels}.items():
        (tmp_path / folder).mkdir()
        nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), tmp_path / folder / "a.nii.gz")
    threshold = nn.Conv2d(3, 2, 1)
    threshold.weight.data, threshold.bias.data = (
        torch.arange(2.0).view(2, 1, 1, 1).expand(2, 3, 1, 1),
        torch.tensor([1.0, 0]),
    )
    task = segmentation.Segmentation()
    with torch.no_grad():
        score = task.score(
            threshold,
            task.load(from_masked(tmp_path, list_data(tmp_path)), BenchSettings(size=8, shrink=1)),
        )
    assert score.cases == {"a": {"500": round(200 * 32 / (32 + 34), 2)}}


def test_windows_cover_a_large_image():
    model, image = nn.Conv2d(3, 4, 1).requires_grad_(False), torch.rand(3, 45, 70)
    assert torch.equal(
        segmentation.sliding_window(model, image, 20, 6).argmax(0), model(image).argmax(0)
    )


@pytest.mark.parametrize(("p", "changes"), [(0, False), (1, True)])
def test_a_methods_probability_holds_beside_masks(root, tmp_path, p, changes):
    spec = f"untrained-copy:weights=general:p={p}"
    augment = Run.plan(experiment(root, size=24), spec, 0, {}, tmp_path).method.training().augment
    images = torch.rand(16, 3, 24, 24)
    assert torch.equal(augment(images, torch.zeros(16, 24, 24).long()), images) != changes


def test_patches_keep_their_masks_and_are_the_same_for_every_method(root):
    training = experiment(root, size=24).source_tensors[0]
    first, again = (
        training.held(CPU).batch(torch.arange(16) + 0 * torch.randint(9, ()), CPU) for _ in range(2)
    )
    torch.testing.assert_close(first, again)
    images, labels = first
    assert ((2.5 * images[:, 0]).round() == labels).float().mean() > 0.9


@pytest.mark.parametrize("form", ["palette", "colour", "nifti"])
def test_masks_in_any_form_give_the_same_classes(root, form):
    expected = masks(experiment(root).train)
    for path in list(root.glob("*/masks/*")):
        ids, stem = np.array(Image.open(path)) // 100, path.with_suffix("")
        path.unlink()
        if form == "nifti":
            nibabel.save(nibabel.Nifti1Image(ids.astype(np.int16) * 300, np.eye(4)), f"{stem}.nii")
            picture = path.parents[1] / f"images/{path.name[0]}.bmp"
            scan = nibabel.Nifti1Image(np.array(Image.open(picture)), np.eye(4))
            nibabel.save(scan, picture.with_suffix(".nii"))
            picture.unlink()
            continue
        image = Image.fromarray(ids)
        image.putpalette([0, 0, 0, 0, 9, 200, 200, 9, 0])
        (image if form == "palette" else image.convert("RGB")).save(f"{stem}.png")
    assert torch.equal(masks(experiment(root).train), expected)


def test_ones_and_255s_and_a_jpegs_fringe_are_one_foreground(root):
    for path in list(root.glob("*/masks/*")):
        inside = np.array(Image.open(path)) > 0
        path.unlink()
        top, suffix = (1, ".png") if "near" in path.parts else (255, ".jpg")
        Image.fromarray(inside.astype(np.uint8) * top).save(path.with_suffix(suffix))
    found = experiment(root)
    assert torch.equal(masks(found.targets["far"]), (shapes() > 0).byte())
    assert list(found.train.mask_classes) == ["background", "foreground"]


def test_no_patient_is_on_both_sides_of_a_split(root):
    names = ["p1L", "p1R", "p2_slice0", "p2_slice1", "p3_ED", "p3_ES"]
    for path in list(root.rglob("*.*")):
        path.rename(path.with_name(names[int(path.name[0])] + path.suffix))
    found = experiment(root, half="kept")
    sides = [found.train, found.validation, found.target_tensors["far"].samples]
    train, validation, kept = (side.patients for side in sides)
    assert len(validation) == 2 and len(set(validation)) == 1 and not set(train) & set(validation)
    assert kept == ["p2", "p2"] and len(found.targets["far"].groups("case")) == 5


def test_a_manifest_with_masks_reads_as_the_folders(root):
    lines = [
        f"{x}/images/{n}.bmp,{x}/masks/{n}_gt.png,{x}" for x in ("near", "far") for n in range(6)
    ]
    (root / "list.csv").write_text("\n".join(["image,mask,site", *lines]))
    assert experiment(root / "list.csv").fingerprints == experiment(root).fingerprints


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path: path.unlink(), r"no mask of the same name: 2\.bmp"),
        (
            lambda path: Image.open(path).resize((9, 9), 0).save(path),
            r"2\.bmp is 32×32.*2_gt\.png is 9×9",
        ),
        (
            lambda path: Image.open(path).point(lambda x: x and 7).save(path),
            r"7 is in far/masks/2_gt\.png and not in near",
        ),
        (lambda path: path.write_bytes(b"cut"), r"Cannot read.*2_gt\.png"),
    ],
)
def test_a_bad_mask_is_named(root, change, cause):
    change(root / "far/masks/2_gt.png")
    with pytest.raises(ValueError, match=cause):
        experiment(root)


def test_every_method_that_keeps_pixels_in_place_trains_and_the_others_are_refused(root, tmp_path):
    found = experiment(root, steps=2, batch_size=2, size=16, backbone="unet-2", validations=1)

    def trained(spec):
        return Run.plan(found, spec, 0, {}, tmp_path).trained(CPU, Progress(False))[0]

    plain = trained("none").head.weight
    specs = [
        "nnunet:often=3",
        "gin-one-view",
        "gin-published",
        "slaug-published",
        "prorandconv",
        "colorjitter",
        "mixstyle:p=1",
        "stylemod:weights=photos:p=1",
    ]
    for spec in specs:
        weight = trained(spec).head.weight
        assert weight.isfinite().all() and not torch.equal(weight, plain), spec
    for spec in ("flip", "trivialaugment", "xcrop:weights=photos", "cutmix"):
        with pytest.raises(ValueError, match="moves pixels"):
            trained(spec)


def test_gin_keeps_each_images_norm():
    x = torch.rand(6, 3, 9, 9)
    mean = x.mean((1, 2, 3), keepdim=True)
    norms = ((y - mean).flatten(1).norm(dim=1) for y in (x, random_network(x)))
    torch.testing.assert_close(*norms, rtol=1e-3, atol=0)


def test_ignored_pixels_count_in_neither_the_loss_nor_dice():
    task, outputs = segmentation.Segmentation(), torch.randn(2, 3, 6, 8, requires_grad=True)
    targets = torch.randint(3, (2, 6, 8))
    targets[..., 5:] = 3
    torch.testing.assert_close(
        task.loss(outputs, targets), task.loss(outputs[..., :5], targets[..., :5])
    )
    predicted, count = outputs.argmax(1), segmentation.count_overlap
    assert count(predicted, targets, 3).equal(count(predicted[..., :5], targets[..., :5], 3))
    assert task.loss(outputs, torch.full_like(targets, 3)) == 0


def test_a_case_is_scored_without_its_ignored_pixels(tmp_path):
    labels = np.where(disc(), 1, 255 * disc(radius=15))
    for name in ("near", "far"):
        with_images(tmp_path / name, [labels] * 2)
    found, everywhere = experiment(tmp_path, ignore_index=255), nn.Conv2d(3, 2, 1)
    everywhere.weight.data, everywhere.bias.data = torch.zeros(2, 3, 1, 1), torch.tensor([0.0, 1])
    with torch.no_grad():
        score = found.task.score(everywhere, found.target_tensors["far"])
    true, wrong = int(disc().sum()), int((1 - disc(radius=15)).sum())
    assert score.mean == pytest.approx(200 * true / (2 * true + wrong), abs=0.01)


@pytest.mark.parametrize("channels", [2, 4])
def test_every_channel_reaches_the_network(tmp_path, channels):
    for name, case in itertools.product(("near", "far"), range(2)):
        save(tmp_path / f"{name}/labelsTr/{case}.png", disc())
        for channel in range(channels):
            image = 255 * disc() * (channel == channels - 1)
            save(tmp_path / f"{name}/imagesTr/{case}_{channel:04}.png", image)
    found = experiment(tmp_path, size=16, backbone="unet-2-instance", steps=1, validations=1)
    images, labels = found.source_tensors[0].batch(torch.arange(4), CPU)
    assert images.shape[1] == channels and (images[:, -1].round() == labels).float().mean() > 0.9
    result = Run.plan(found, "none", 0, {}, tmp_path).execute(CPU, Progress(False))
    assert list(result.cases["far"]) == ["0", "1"]


@pytest.mark.parametrize(("backbone", "side"), [("unet-2-instance", 16), ("unet-2-batch", 32)])
def test_instance_norm_is_scored_in_windows_of_the_training_size(root, backbone, side):
    found, sides = experiment(root, size=16, shrink=1, backbone=backbone), set()
    model = found.task.network(found.settings, 3, False).eval().requires_grad_(False)
    model.register_forward_pre_hook(lambda _, inputs: sides.update(inputs[0].shape[2:]))
    found.task.score(model, found.target_tensors["far"])
    assert sides == {side}
