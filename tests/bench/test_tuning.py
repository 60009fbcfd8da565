import itertools
from types import SimpleNamespace

import pytest
import soundfile
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from sdg_transforms import load_recipe
from sdg_transforms.bench import tune, tuning
from tests.helpers import tone, write_shapes

QUICK = {"size": 16, "steps": 60, "batch_size": 16, "device": "cpu", "progress": False}


def bars(upright, colours, labels):
    """Make noisy images of a lying or `upright` bar, in the given colours."""
    images = 0.2 + 0.03 * torch.randn(len(labels), 3, 16, 16)
    images[:, :, 6:10, 2:14] = colours[:, :, None, None]
    images = torch.where(upright[:, None, None, None], images.mT, images)
    return TensorDataset(images.clamp(0, 1), labels.long())


def by_shape():
    labels = torch.arange(200) % 2 == 0
    return bars(labels, 0.5 + 0.5 * torch.rand(200, 3), labels)


def by_colour(rare=0.5):
    labels = torch.arange(200) < 200 * rare
    colours = torch.tensor([[0.8, 0.4, 0.3], [0.7, 0.6, 0.2]])[labels.long()]
    return bars(torch.rand(200) < 0.5, colours, labels)


@pytest.fixture
def run(tmp_path):
    return lambda data, **options: tune(data, out=tmp_path, **QUICK | options)


@pytest.mark.parametrize("rare", [0.5, 0.2])
def test_colour_is_turned_down_where_it_defines_the_class(run, tmp_path, rare):
    result = run(by_colour(rare))
    (step,) = load_recipe(tmp_path).config.steps
    assert step.effects["colour"] < 1 and "texture" not in step.effects
    assert step.options == {"drawings": 0} and f"colour={step.effects['colour']:g}" in result.chosen


def test_every_effect_stays_on_where_shape_defines_the_class(run, tmp_path):
    result = run(by_shape())
    assert result.chosen == "stylemod:weights=general-v2" and str(result).count(": on, since") == 4
    assert result.recipe(torch.rand(3, 16, 16)).shape == (3, 16, 16)
    assert "load_recipe(" in (tmp_path / "report.md").read_text()
    assert Image.open(tmp_path / "preview.png").width > 8 * 128


@pytest.mark.parametrize(("trials", "on"), [(0, 0), (1, 0), (2, 1), (4, 3)])
def test_out_of_time_it_returns_only_what_it_has_checked(run, monkeypatch, trials, on):
    # The clock is read once for the deadline, and then at each step.
    readings = itertools.chain([0] * (1 + trials * QUICK["steps"] + 5), itertools.repeat(1e9))
    monkeypatch.setattr(tuning, "time", SimpleNamespace(monotonic=readings.__next__))
    result = run(by_shape())
    off = dict.fromkeys(["tone", "texture", "shading", "colour"][on:], 0)
    assert [step.effects for step in result.config.steps] == ([off] if on else [])
    assert str(result).count("the time ran out") == len(off)


def test_labels_that_cannot_be_learned_turn_nothing_on(run):
    result = run(TensorDataset(torch.full((40, 3, 16, 16), 0.5), torch.arange(40) % 2), steps=3)
    assert result.chosen == "none" and "learned too little" in str(result)
    assert result.recipe(image := torch.rand(3, 8, 8)) is image


def test_kept_effects_are_off(run):
    result = run(by_shape(), keep=["Color, blur", "geometry"])
    assert result.config.steps[0].effects == {"texture": 0, "colour": 0}
    assert "colour: off, as you asked" in str(result)


def test_a_repeat_finishes_the_files_and_other_settings_need_overwrite(run, tmp_path, monkeypatch):
    data = by_shape()
    first = run(data, steps=1)
    (tmp_path / "preview.png").unlink()
    with pytest.raises(FileExistsError, match="--overwrite"):
        run(data, steps=2)
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "train", None)
        assert run(data, steps=1) == first and (tmp_path / "preview.png").exists()
    assert run(data, steps=2, overwrite=True) != first


def test_masks_are_checked_by_dice(tmp_path):
    write_shapes(tmp_path / "data")
    options = QUICK | {"size": 24, "batch_size": 4, "learning_rate": 0.02}
    result = tune(tmp_path / "data", out=tmp_path / "out", keep="tone,shading,colour", **options)
    assert "texture: on" in str(result) and 'value_range="auto"' in str(result)


def test_clips_get_the_speech_weights_at_their_own_rate(tmp_path):
    for pitch, number in itertools.product((300, 1500), range(12)):
        (tmp_path / f"data/{pitch}").mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / f"data/{pitch}/{number}.wav", tone(pitch, 8000).numpy(), 8000)
    options = {"steps": 60, "batch_size": 8, "device": "cpu", "progress": False}
    result = tune(tmp_path / "data", out=tmp_path, keep="microphone,room,voice", **options)
    assert result.chosen.startswith("slnp:weights=speech-v3") and "sample_rate=8000" in str(result)
    assert result.recipe(torch.randn(1, 4000) / 10).shape == (1, 4000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "colours"}, "Did you mean 'colour'"),
        ({"keep": "room"}, "Unknown effect"),
        ({"seeds": 2}, "Unknown setting"),
        ({"minutes": 0}, "minutes"),
    ],
)
def test_bad_options_are_refused(run, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run(by_shape(), **options)
    assert not list(tmp_path.iterdir())


def test_data_without_labels_is_refused(run):
    with pytest.raises(ValueError, match="needs labels"):
        run(TensorDataset(torch.rand(20, 3, 16, 16)))
