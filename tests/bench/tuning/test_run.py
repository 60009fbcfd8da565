"""`tune` from end to end, with fewer steps than it takes in use."""

import json
import math

import nibabel
import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from sdg_transforms import load_recipe
from sdg_transforms.bench import tune
from sdg_transforms.bench.tuning import candidates, search
from sdg_transforms.bench.tuning.proxy import OutOfTimeError, Proxy
from sdg_transforms.checkpoint.publish import push
from tests.data.cases import disc, save
from tests.helpers import digits, image_folder, tone, write_shapes

QUICK = {"batch_size": 8, "device": "cpu", "progress": False}
NO_TIME = QUICK | {"minutes": 0.01}


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(search, "STEPS", {"other": (40, 15)})


def inks(every):
    """Noughts and ones, of which one in `every` is green and the others red."""
    strokes = digits(120).tensors[0]
    labels = (torch.arange(len(strokes)) % every == 0).long()
    colours = torch.tensor([[1.0, 0.2, 0.2], [0.2, 0.6, 0.2]])[labels, :, None, None]
    return TensorDataset(strokes / 255 * colours, labels)


def report(out):
    return (out / "report.md").read_text(encoding="utf-8")


def printed_transform(tuning):
    text, names = str(tuning), {}
    exec(text[text.index("from sdg_transforms") :], names)
    return names["augment"]


@pytest.mark.parametrize("every", [2, 5], ids=["balanced", "80:20"])
def test_classes_that_differ_by_colour_keep_it(tmp_path, every):
    tuning = tune(inks(every), out=tmp_path, size=16, **QUICK)
    assert tuning.chosen in ("none", "noise:p=0.5")
    assert "classes differ by colour" in str(tuning)
    assert "classes differ by colour" in report(tmp_path)


def test_a_killed_run_resumes_a_finished_one_is_done_and_its_recipe_travels(tmp_path, monkeypatch):
    strokes = digits(100).tensors
    data = TensorDataset(*(torch.cat([x, x[::2]]) for x in strokes))
    options = QUICK | {"out": tmp_path, "size": 16, "max_source_drop": 100}
    runs, real = [], Proxy.train

    def train(self, model, augment, steps, deadline, first=False):
        runs.append(steps)
        if len(runs) == 4:
            raise KeyboardInterrupt
        real(self, model, augment, steps, deadline, first)

    monkeypatch.setattr(Proxy, "train", train)
    with pytest.raises(KeyboardInterrupt):
        tune(data, expect="Color, blur", **options)
    with pytest.raises(FileNotFoundError, match="run it again"):
        load_recipe(tmp_path)
    tuning = tune(data, expect=["blur", "colour"], **options)
    # The probe, four candidates, and once more the one that was killed.
    assert runs == [40] + [15] * 5 and len(tuning.standings) == 4
    assert tuning.menu is candidates.DIGITS and "| RandConv |" in report(tmp_path)
    assert {x.name for x in tmp_path.iterdir()} == {"preview.png", "recipe.json", "report.md"}
    assert json.loads((tmp_path / "recipe.json").read_text())["tuning"]["chosen"] == tuning.chosen

    assert str(tune(data, expect="colour,blur", **options)) == str(tuning) and len(runs) == 6
    with pytest.raises(FileExistsError, match="overwrite"):
        tune(data, **options)
    push(tmp_path, "me/recipe")
    assert load_recipe("me/recipe").config == tuning.recipe.config


@pytest.mark.parametrize(("recovered", "stays"), [(89, True), (80, False)])
def test_the_default_is_left_only_for_a_loss_that_longer_training_confirms(
    tmp_path, monkeypatch, recovered, stays
):
    # The score after each run: the probe, no augmentation, the default twice, and two others.
    after = iter([90, 90, 80, recovered, 90, 90])
    monkeypatch.setattr(Proxy, "train", lambda _, x, *a, **k: setattr(x, "score", next(after)))
    monkeypatch.setattr(Proxy, "scores", lambda _, model, *a: [float(model.score)] * 8)
    tuning = tune(inks(2), out=tmp_path, size=16, **QUICK)
    assert tuning.chosen == tuning.menu.candidates[0 if stays else 1]


def test_another_versions_unfinished_run_is_refused_and_left_as_it_is(tmp_path):
    state = tmp_path / "unfinished-tuning/state.json"
    state.parent.mkdir()
    state.write_text(old := '{"identity": "0123456789ab", "chunk": 4, "probe_steps": 90}')
    with pytest.raises(FileExistsError, match="unfinished run"):
        tune(digits(), out=tmp_path, **NO_TIME)
    assert state.read_text() == old
    assert tune(digits(), out=tmp_path, overwrite=True, **NO_TIME).recipe.transforms


def test_a_run_that_is_out_of_time_gives_the_default_and_no_table(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "STEPS", {"other": (10**6, 10**6)})
    tuning = tune(digits(), out=tmp_path, **NO_TIME)
    assert tuning.chosen == candidates.MANUAL["digits"] and "No candidates were" in str(tuning)
    assert "|" not in report(tmp_path) and math.isnan(tuning.standings[0].gain.mean)


def test_masks_are_compared_by_dice_without_what_is_to_be_kept(tmp_path):
    write_shapes(tmp_path / "data")
    tuning = tune(tmp_path / "data", out=tmp_path, keep="inversion", size=16, **QUICK)
    assert tuning.measured.scores.keys() == {"colorjitter", "none", "noise:p=0.5"}
    assert "points of Dice" in report(tmp_path)


@pytest.fixture
def no_training(monkeypatch):
    def check_time(deadline):
        raise OutOfTimeError

    monkeypatch.setattr(search, "check_time", check_time)


#: Each kind of file: its suffix, shape, dtype and range of values.
FILES = {
    "grey": (".png", (24, 24), np.uint8, (0, 255)),
    "colour": (".png", (24, 24, 3), np.uint8, (0, 255)),
    "12 bits": (".png", (24, 24), np.uint16, (0, 4095)),
    "z-scored": (".npy", (24, 24), np.float32, (-2, 3)),
    "floats to 255": (".npy", (24, 24), np.float32, (0, 255)),
    "four channels": (".npy", (24, 24, 4), np.float32, (-2, 3)),
    "CT volume": (".nii.gz", (24, 24, 6), np.int16, (-1000, 1500)),
    "volume of two channels": (".nii.gz", (24, 24, 6, 2), np.float32, (-2, 3)),
}


@pytest.mark.parametrize("masked", [False, True], ids=["classes", "masks"])
@pytest.mark.parametrize("kind", FILES)
@pytest.mark.usefixtures("no_training")
def test_the_printed_line_takes_the_images_as_they_are_stored(tmp_path, kind, masked):
    suffix, shape, dtype, bounds = FILES[kind]
    is_volume, random, mask = suffix == ".nii.gz", np.random.default_rng(0), disc(24, 6)
    mask = mask[..., None].repeat(6, 2) if is_volume else mask
    for number in range(8):
        values = random.uniform(*bounds, shape).astype(dtype)
        path = tmp_path / f"data/{'images' if masked else number % 2}/{number}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, values) if suffix == ".npy" else save(path, values)
        if masked:
            save(tmp_path / f"data/masks/{number}{suffix if is_volume else '.png'}", mask)
    tuning = tune(tmp_path / "data", out=tmp_path / "out", **QUICK)
    augment = printed_transform(tuning)
    assert augment.transforms[0].spatial_dims == 2 + is_volume
    read = {".png": Image.open, ".npy": np.load, ".nii.gz": lambda x: nibabel.load(x).get_fdata()}
    for given in (values, read[suffix](path)):
        views = [augment(given, mask)[0] if masked else augment(given) for _ in range(6)]
        views, given = np.stack([np.asarray(x) for x in views]), np.asarray(given)
        assert (views.shape[1:], views.dtype) == (given.shape, given.dtype)
        assert (views != given).any()
        slack = 0.05 * (bounds[1] - bounds[0])
        assert bounds[0] - slack <= views.min() < views.max() <= bounds[1] + slack


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.usefixtures("no_training")
def test_the_printed_line_takes_audio_at_its_own_rate(tmp_path, rate):
    for number in range(8):
        path = tmp_path / f"data/{number % 2}/{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, tone(300 + 900 * (number % 2), rate).numpy(), rate)
    tuning = tune(tmp_path / "data", out=tmp_path / "out", **QUICK)
    assert tuning.chosen == candidates.MANUAL["audio"] and f"sample_rate={rate}" in str(tuning)
    assert (tuning.recipe.config.modality, tuning.recipe.config.sample_rate) == ("audio", rate)
    clip = soundfile.read(path, dtype="float32")[0]
    view = printed_transform(tuning)(clip)
    assert view.shape == clip.shape and np.isfinite(view).all() and (view != clip).any()


@pytest.mark.parametrize(
    ("folder", "options", "cause"),
    [
        ("0", {}, "needs labels"),
        ("", {"expect": "blurr"}, "Did you mean 'blur'"),
        ("", {"expect": "room"}, "family of shifts"),
        ("", {"expect": "drawing", "keep": "colour"}, "Leave one out"),
        ("", {"minutes": 0}, "minutes"),
        ("", {"steps": 5}, "setting"),
    ],
)
def test_a_bad_request_names_the_cause_and_writes_nothing(tmp_path, folder, options, cause):
    data = image_folder(tmp_path / "data", 12) / folder
    with pytest.raises(ValueError, match=cause):
        tune(data, out=tmp_path / "out", **QUICK | options)
    assert not (tmp_path / "out").exists()
