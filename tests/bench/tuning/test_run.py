"""`tune` from end to end. Its clock is made to count training steps, so that no test is timed."""

import json
import time

import pytest
import torch
from torch.utils.data import TensorDataset

from sdg_transforms import load_recipe
from sdg_transforms.bench import tune
from sdg_transforms.bench.tuning import run, search
from sdg_transforms.bench.tuning.proxy import Proxy
from sdg_transforms.checkpoint.publish import push
from tests.helpers import audio_folder, digits, image_folder, write_shapes

QUICK = {"minutes": 1, "batch_size": 4, "device": "cpu", "progress": False}


class Clock:
    def __init__(self):
        self.now, self.step, self.stages = time.monotonic(), 2.0, []

    def monotonic(self):
        return self.now


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock, real = Clock(), Proxy.trained

    def trained(self, model, augment, steps, stage, first=False):
        clock.now += steps * clock.step
        clock.stages.append(stage)
        return real(self, model, augment, steps, stage, first)

    monkeypatch.setattr(Proxy, "trained", trained)
    monkeypatch.setattr(Proxy, "seconds_per_step", lambda *_: clock.step)
    monkeypatch.setattr(Proxy, "seconds_to_augment", lambda *_: 0)
    monkeypatch.setattr(search.timeit, "timeit", lambda *_, **__: 0)
    for module in (run, search):
        monkeypatch.setattr(module, "time", clock)
    return clock


def inks():
    """Noughts and ones, whose class is whether they are red or green."""
    strokes = digits(100).tensors[0]
    labels = torch.arange(len(strokes)) % 2
    colours = torch.tensor([[1.0, 0.2, 0.2], [0.2, 0.6, 0.2]])[labels, :, None, None]
    return TensorDataset(strokes / 255 * colours, labels)


def test_classes_that_differ_by_colour_keep_it_and_the_time_is_kept(tmp_path, clock):
    clock.step = 0.25
    tuning = tune(inks(), out=tmp_path, **QUICK | {"batch_size": 8})
    assert tuning.chosen in ("none", "noise:p=0.5")
    assert "classes differ by colour" in str(tuning)
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "classes differ by colour" in page and "not tried: changes colour" in page
    assert 48 <= tuning.measured.seconds <= 72


def test_a_killed_run_resumes_a_finished_one_is_done_and_its_recipe_travels(
    tmp_path, clock, monkeypatch
):
    data, out, real = image_folder(tmp_path / "data", 12), tmp_path / "out", Proxy.scores

    def dies(self, model, families):
        if clock.stages.count("round 1") == 3:
            raise KeyboardInterrupt
        return real(self, model, families)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Proxy, "scores", dies)
        tune(data, out=out, expect="Color, blur", **QUICK)
    with pytest.raises(FileNotFoundError, match="run it again"):
        load_recipe(out)
    clock.stages.clear()
    tuning = tune(data, out=out, expect=["blur", "colour"], **QUICK)
    assert "probe" not in clock.stages
    assert clock.stages.count("round 1") == len(tuning.menu.candidates) - 2
    assert sorted(x.name for x in out.iterdir()) == ["preview.png", "recipe.json", "report.md"]
    assert json.loads((out / "recipe.json").read_text())["tuning"]["chosen"] == tuning.chosen

    clock.stages.clear()
    assert tune(data, out=out, expect="colour,blur", **QUICK).chosen == tuning.chosen
    assert not clock.stages
    with pytest.raises(FileExistsError, match="overwrite"):
        tune(data, out=out, **QUICK)
    push(out, "me/recipe")
    assert load_recipe("me/recipe").config == tuning.recipe.config


def test_masks_get_the_candidates_for_scans_without_what_is_to_be_kept(tmp_path):
    write_shapes(tmp_path / "data")
    tuning = tune(tmp_path / "data", out=tmp_path / "out", keep="inversion", size=32, **QUICK)
    assert tuning.measured.rounds[0].candidates == ["none", "colorjitter", "slnp:weights=scans"]


def test_audio_gets_a_recipe_that_knows_its_rate(tmp_path):
    tuning = tune(audio_folder(tmp_path / "data"), out=tmp_path / "out", **QUICK)
    assert "sample_rate=16000" in str(tuning) and "could be held out" in str(tuning)
    assert "slnp:weights=speech-v2" in tuning.measured.rounds[0].scores
    assert (tuning.recipe.config.modality, tuning.recipe.config.sample_rate) == ("audio", 16000)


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
