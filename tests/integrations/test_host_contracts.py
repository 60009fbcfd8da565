"""Each adapter under its library's own saving, replay, seeding and probabilities."""

import io
import json
import pickle
import random

import albumentations as A
import audiomentations
import monai
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from torch.utils.data import DataLoader

from sdg_transforms import InputWarning, SLNPAugment, StyleModAugment, XCrop
from sdg_transforms.checkpoint.earlier.recipe_steps import Weightless
from sdg_transforms.integrations import albumentations as describing
from tests.helpers import float_photo, photo
from tests.transforms.enrolled import clip, distinct

IMAGE = np.ascontiguousarray(photo().permute(1, 2, 0))
MASK = (IMAGE[..., 0] > 128).astype(np.uint8)
STEPS = {
    "style": lambda **options: StyleModAugment.from_pretrained("scans", strength=0.8, **options),
    "slnp": lambda **options: SLNPAugment.from_pretrained("photos", **options),
    "crop": lambda **options: XCrop.from_pretrained("digits", size=(24, 32), **options),
    "baseline": lambda **options: Weightless("randconv", **options),
}
each_step = pytest.mark.parametrize("load", STEPS.values(), ids=STEPS)


def in_two_workers(function):
    options = {"num_workers": 2, "multiprocessing_context": "fork"}
    return list(DataLoader([0, 1], None, collate_fn=lambda _: function(), **options))


@each_step
@pytest.mark.parametrize("data_format", ["json", "yaml"])
def test_albumentations_saves_and_loads_a_pipeline(load, data_format, monkeypatch):
    pipeline, file = A.Compose([load(p=0.9).to_albumentations()]), io.StringIO()
    A.save(pipeline, file, data_format)
    monkeypatch.setattr(describing, "_IN_MEMORY", {})  # As in another process.
    loaded = A.load(io.StringIO(file.getvalue()), data_format)
    for each in (pipeline, loaded):
        each.set_random_seed(3)
    assert loaded[0].p == 0.9 and len(file.getvalue()) < 1500
    assert np.array_equal(loaded(image=IMAGE)["image"], pipeline(image=IMAGE)["image"])


def test_weights_that_are_only_in_memory_replay_and_warn_when_saved(monkeypatch):
    style = STEPS["style"](p=1)
    style.weights.source = None
    pipeline = A.ReplayCompose([style.to_albumentations()])
    first = pipeline(image=IMAGE)
    assert np.array_equal(pipeline.replay(first["replay"], image=IMAGE)["image"], first["image"])
    with pytest.warns(InputWarning, match="save_pretrained"):
        saved = A.to_dict(pipeline)
    monkeypatch.setattr(describing, "_IN_MEMORY", {})
    with pytest.raises(ValueError, match="save_pretrained"):
        A.from_dict(saved)


def test_a_replay_record_is_small_and_replays_in_any_worker():
    pipeline = A.ReplayCompose([load(p=1).to_albumentations() for load in STEPS.values()])
    first = pipeline(image=IMAGE, mask=MASK)
    record = json.loads(json.dumps(first["replay"]))
    assert len(pickle.dumps(first["replay"])) < 4000

    def replay():
        return A.ReplayCompose.replay(record, image=IMAGE, mask=MASK)

    for again in [replay(), *in_two_workers(replay)]:
        assert all(np.array_equal(again[name], first[name]) for name in ("image", "mask"))


def test_a_seeded_pipeline_and_frozen_parameters_are_the_same_in_every_worker():
    images = A.Compose([load(p=1).to_albumentations() for load in STEPS.values()], seed=1)
    sounds = audiomentations.Compose(
        [SLNPAugment.from_pretrained("speech-v2").to_audiomentations()]
    )
    sounds(clip().numpy(), 8000)
    sounds.freeze_parameters()

    def results():
        return images(image=IMAGE)["image"], sounds(clip().numpy(), 8000)

    for theirs, ours in zip(zip(*in_two_workers(results), strict=True), results(), strict=True):
        assert all(np.array_equal(x, ours) for x in theirs)


@each_step
def test_albumentations_owns_the_probability(load):
    step = load(p=0.2).to_albumentations()

    def changed(pipeline, **options):
        views = (pipeline(image=IMAGE, **options)["image"] for _ in range(20))
        return sum(not np.array_equal(view, IMAGE) for view in views)

    assert step.p == 0.2 and 0 < changed(A.Compose([step], seed=1)) < 10
    assert changed(step, force_apply=True) > 16
    assert changed(A.Compose([A.OneOf([step], p=1)], seed=0)) > 16


@pytest.mark.parametrize("target", ["image", "images", "volume"])
@pytest.mark.parametrize("p", [0, 0.5])
def test_albumentations_clamps_skipped_samples_to_the_value_range_too(target, p):
    scan = 8 * IMAGE[..., :1].astype(np.float32) - 1000
    scan = scan if target == "image" else np.stack([scan] * 2)
    step = STEPS["style"](p=p, value_range=(-200, 300)).to_albumentations()
    pipeline = A.Compose([step], seed=0)
    views = [pipeline(**{target: scan})[target] for _ in range(12)]
    assert np.min(views) >= -200 and np.max(views) <= 300
    skipped = sum(np.array_equal(view, scan.clip(-200, 300)) for view in views)
    assert skipped == 12 if p == 0 else 2 < skipped < 10


def test_a_crop_that_is_skipped_still_resizes():
    step = XCrop.from_pretrained("digits", size=8, p=0).to_albumentations()
    assert step(image=IMAGE, mask=MASK)["mask"].shape == (8, 8)


@pytest.mark.parametrize("target", ["mask", "masks"])
def test_an_additional_target_counts_as_a_label(target):
    step = StyleModAugment.from_pretrained("natural-images", p=1, drawings=1).to_albumentations()
    mask = MASK if target == "mask" else MASK[None]
    extra = A.Compose([step], additional_targets={"m2": target}, seed=1)(image=IMAGE, m2=mask)
    usual = A.Compose([step], seed=1)(image=IMAGE, mask=MASK)
    assert np.array_equal(extra["image"], usual["image"]) and np.array_equal(extra["m2"], mask)


def test_a_step_that_moves_pixels_refuses_labels_in_any_library():
    affine = Weightless("affine")
    with pytest.raises(ValueError, match="moves pixels"):
        affine.to_albumentations()(volume=np.stack([IMAGE] * 3), mask3d=np.stack([MASK] * 3))
    with pytest.raises(ValueError, match="moves pixels"):
        affine.to_monai()({"image": photo(), "boxes": [[1, 2, 8, 9]]})


def test_albumentations_images_always_have_their_channels_last():
    x = np.random.default_rng(0).random((4, 6, 40), np.float32)
    step = STEPS["style"](p=1).to_albumentations()
    view = step(image=x)["image"]
    expected = STEPS["style"](p=1)._seeded(torch.tensor(x).permute(2, 0, 1), step.params["seed"])
    np.testing.assert_allclose(view, expected.permute(1, 2, 0), atol=1e-4)


@each_step
def test_monai_reads_a_volume_alike_in_any_container_and_without_a_dict(load):
    volume, step = float_photo()[:1, ..., None].repeat(1, 1, 1, 5), load(p=1).to_monai()
    expected = step.set_random_state(1)({"image": MetaTensor(volume)})["image"].as_tensor()
    assert expected.shape == volume.shape and not torch.equal(expected, volume)
    for x in (volume, volume.numpy()):
        assert np.array_equal(step.set_random_state(1)({"image": x})["image"], expected)
        assert np.array_equal(step.set_random_state(1)(x), expected)
    assert type(step(volume)) is torch.Tensor


@pytest.mark.parametrize("name", ["style", "crop"])
def test_monai_keys_may_name_the_label_or_be_missing(name):
    case = {"image": float_photo(), "label": 3.0 * torch.tensor(MASK)[None]}
    label = STEPS[name](p=1).to_monai(["image", "label"])(case)["label"]
    assert label.unique().tolist() == [0, 3] and torch.equal(label, case["label"]) == (
        name != "crop"
    )
    with pytest.raises(KeyError, match="allow_missing_keys"):
        STEPS[name]().to_monai(["image", "t2"])(case)
    lenient = STEPS[name](p=1).to_monai(["t2", "image"], "seg", allow_missing_keys=True)
    assert not torch.equal(lenient(case)["image"], case["image"]) and lenient({"a": 1}) == {"a": 1}


def test_monais_threads_repeat_a_seed_while_the_main_thread_draws():
    step = STEPS["style"](p=1).to_monai()

    def epoch():
        torch.manual_seed(1)  # MONAI's loader seeds its transforms from torch.
        data = monai.data.Dataset([{"image": float_photo()}] * 6, step)
        views = []
        for batch in monai.data.ThreadDataLoader(data, buffer_size=2):
            views.append(batch["image"])
            torch.rand(1000)
        return views

    assert distinct(epoch() + epoch()) == 6


def test_audiomentations_owns_the_probability():
    random.seed(0)
    step = SLNPAugment.from_pretrained("speech-v2", p=0.01).to_audiomentations()
    x = clip().expand(6, -1).numpy()
    assert step.p == 0.01 and np.array_equal(step(x, 8000), x)
    step.p = 1
    assert not np.array_equal(step(x, 8000), x)
