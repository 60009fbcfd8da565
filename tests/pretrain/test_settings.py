import re
from pathlib import Path

import pytest
import torch

from sdg_transforms.data.loading import load_samples
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.pretrain.slnp import SLNPSettings
from sdg_transforms.pretrain.stylemod import StyleModSettings
from sdg_transforms.slnp.mmd import level_loss
from tests.helpers import audio_folder, digits, quick_geada, quick_slnp

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("preset", "published"),
    [
        ("paper-pacs", (15, 1, 1, 0.05)),
        ("paper-cifar", (15, 0.1, 1, 0.1)),
        ("paper-tau", (3, 0.01, 1, 1)),
    ],
)
def test_slnp_presets_have_the_published_values(preset, published):
    s = SLNPSettings.resolve(preset, None, {})
    assert (s.levels, s.noise_weight, s.mmd_weight, s.alpha) == published


@pytest.mark.parametrize(
    ("preset", "published"),
    [
        ("digits", (30, 128, 0.1, 0.5, 1.0, 0.001, 0.0, 0.005, 0.01)),
        ("cifar10", (100, 128, 0.2, 0.5, 1.0, 0.1, 1e-4, 0.002, 0.01)),
        ("cifar100", (100, 128, 0.2, 0.5, 0.5, 0.1, 1e-4, 0.002, 0.01)),
        ("pacs", (40, 64, 0.2, 0.2, 1.0, 0.001, 5e-4, 0.001, 0.005)),
        ("officehome", (60, 64, 0.2, 0.2, 0.5, 0.001, 5e-4, 0.001, 0.005)),
    ],
)
def test_geada_presets_are_table_6(preset, published):
    s = GEADASettings.resolve(f"paper-{preset}", None, {}).for_data(load_samples(digits()))
    weights = (s.adv_temperature, s.adv_weight, s.sup_weight)
    rates = (s.learning_rate, s.weight_decay, s.head_learning_rate, s.generator_learning_rate)
    assert (s.epochs, s.batch_size, *weights, *rates) == published


def test_geada_defaults_follow_the_image_size():
    small, large = (GEADASettings().for_data(load_samples(digits(size=s))) for s in (28, 200))
    assert (small.size, small.backbone, small.crop) == (32, "lenet-half", False)
    assert (large.size, large.backbone, large.crop) == (96, "resnet18.a1_in1k", True)


def test_keywords_beat_a_windows_config_which_beats_its_preset(tmp_path):
    path = tmp_path / "fit.toml"
    path.write_bytes('preset = "paper-cifar"\r\nlevels = 4\r\nsteps = 7\r\n'.encode("utf-8-sig"))
    s = SLNPSettings.resolve(None, path, {"steps": 9, "levels": None})
    assert (s.levels, s.steps, s.noise_weight) == (4, 9, 0.1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("levels = 4".encode("utf-16"), "Save it as UTF-8"),
        ('data_name = "Zürich"'.encode("cp1252"), "Save it as UTF-8"),
        ("data_name = “scans”".encode(), "line 1.*straight quotes"),
        (b'terms = "C:\\Users\\me"', "backslashes"),
        (b"alpha = 0,5", "decimal point"),
        (b"levels = " + b"[" * 5000, "not valid TOML"),
        (b"train_flow = False", "lower case"),
        (b"Levels = 4\nstep = 1", "Did you mean 'levels'.*Did you mean 'steps'"),
        (b"[slnp]\nlevels = 4", "take out the header"),
        (b"device = 'cpu'", "a flag"),
    ],
)
def test_a_config_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    (tmp_path / "fit.toml").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        SLNPSettings.resolve(None, tmp_path / "fit.toml", {})


@pytest.mark.parametrize(
    ("preset", "given", "cause"),
    [
        ("paper_pacs", {}, "Did you mean 'paper-pacs'"),
        (None, {"level": 3}, "Did you mean 'levels'"),
        (None, {"levels": 0}, "levels.*greater"),
        (None, {"alpha": float("nan")}, "alpha"),
    ],
)
def test_bad_settings_name_the_cause(preset, given, cause):
    with pytest.raises(ValueError, match=cause):
        SLNPSettings.resolve(preset, None, given)


@pytest.mark.parametrize(("cls", "method"), [(SLNPSettings, "slnp"), (GEADASettings, "geada")])
def test_the_shipped_weights_recipes_are_valid(cls, method):
    recipes = [cls.resolve(None, path, {}) for path in ROOT.glob(f"pretrain/*-{method}.toml")]
    assert recipes and all(recipe.data_name for recipe in recipes)


@pytest.mark.parametrize("cls", [SLNPSettings, GEADASettings, StyleModSettings])
def test_every_setting_is_documented(cls):
    manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in cls.model_fields if not re.search(f"- `{name}[`=]", manual)] == []


def test_a_key_stands_alone_or_in_its_group(tmp_path):
    (tmp_path / "fit.toml").write_text("epochs = 3\n[generator]\nblocks = 1\ncolours.fade = 0.1")
    s = GEADASettings.resolve(None, tmp_path / "fit.toml", {"xcrop": {"crop_grid": 5}})
    assert (s.epochs, s.blocks, s.crop_grid) == (3, 1, 5)
    assert s.generator_architecture().colours.fade == 0.1
    for given, cause in [
        ({"xcrop": {"blocks": 1}}, r"setting of \[xcrop\] 'blocks'"),
        ({"blocks": 1, "generator": {"blocks": 2}}, "both alone and in"),
        ({"generator": 3}, "is a group"),
    ]:
        with pytest.raises(ValueError, match=cause):
            GEADASettings.resolve(None, None, given)


def test_a_setting_that_equals_the_plain_default_still_beats_the_datas():
    chosen = GEADASettings.resolve(None, None, {"regions": True})
    scaled = chosen.for_data(load_samples(digits(size=200)))
    assert scaled.regions and not scaled.adaptive


@pytest.mark.parametrize(
    "name", ["finder", "finder_steps", "finishes", "subject", "scanner", "pen"]
)
def test_a_setting_that_is_gone_says_so(name):
    for given in ({name: 1}, {"generator": {name: 1}}, {"subjects": {name: 1}}):
        with pytest.raises(ValueError, match="is gone"):
            StyleModSettings.resolve(None, None, given)


@pytest.mark.parametrize(("preset", "data"), [("paper-cifar", None), ("paper-tau", audio_folder)])
def test_a_paper_preset_of_slnp_keeps_alpha_as_printed(tmp_path, preset, data):
    small = {"clip_seconds": 0.2} if data else {"size": 16}
    fitted = quick_slnp(data(tmp_path) if data else digits(), preset=preset, **small)
    assert [level.log_gain.item() for level in fitted.weights.network] == [0, 0]
    assert not fitted.weights.architecture.multiscale


def test_without_its_departures_the_loss_is_equation_3():
    epsilon = torch.full((2, 3, 4), 0.5)
    settings = SLNPSettings(noise_weight=0.1, mmd_weight=2, relative_mmd=False, mean_noise=False)
    loss = level_loss(epsilon, torch.tensor(0.3**2), 0.1, settings)
    assert loss == pytest.approx(-0.1 * 12 * 0.25 + 2 * (0.3 - 0.1), abs=1e-3)


def test_the_paper_preset_of_geada_trains_on_plain_views_alone(monkeypatch):
    counts, real = [], JointTrainer._training_views

    def counted(*arguments):
        counts.append((views := real(*arguments)).shape[1])
        return views

    monkeypatch.setattr(JointTrainer, "_training_views", counted)
    small = {"backbone": "lenet-half", "mapping_width": 8, "epochs": 1}
    paper = quick_geada(digits(), preset="paper-digits", **small).augment
    assert set(counts) == {2} and not paper.weights.architecture.standardise
    quick_geada(digits(), **small)
    assert counts[-1] == 3
