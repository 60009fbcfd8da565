"""Programs and files from a release keep working in every later one."""

import json
import pickle
from pathlib import Path

import pytest
import safetensors.torch
import torch

from sdg_transforms.bench import Report
from sdg_transforms.pretrain import load_classifier
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.pretrain.stylemod.settings import StyleModSettings
from tests.released import interface, recorded, second
from tests.released.stored import FOLDER, TRANSFORMS


def expected(name):
    stored = safetensors.torch.load_file(FOLDER / "expected.safetensors")
    return {key.split("/")[1]: x for key, x in stored.items() if key.startswith(f"{name}/")}


def test_the_public_interface_is_the_pinned_one():
    pinned = set((Path(__file__).parent / "interface.txt").read_text(encoding="utf-8").splitlines())
    current = set(interface.lines())
    # A parameter that was required may gain a default.
    kept = current | {line.partition("=")[0] for line in current}
    assert not pinned - kept, "These were released, and must stay."
    assert not current - pinned, "Add these to interface.txt. A new parameter needs a default."


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_stored_transform_gives_its_stored_output(name):
    (cls, folder), params = TRANSFORMS[name], expected(name)
    sample, output = params.pop("input"), params.pop("output")
    transform = cls.from_pretrained(FOLDER / folder)
    assert (transform.p, transform.strength) == (0.9, 0.8) and not torch.equal(sample, output)
    torch.testing.assert_close(transform.transform(sample, params), output, atol=1e-3, rtol=0)


def test_the_stored_scorer_and_classifier_give_their_stored_outputs():
    stored, crop = expected("networks"), TRANSFORMS["xcrop"][0].from_pretrained(FOLDER / "images")
    classifier = load_classifier(FOLDER / "images")
    outputs = {
        "patches": crop.probabilities(stored["input"]),
        "logits": classifier(stored["input"]),
    }
    torch.testing.assert_close(outputs, {key: stored[key] for key in outputs}, atol=1e-4, rtol=0)
    assert classifier.classes == ["0", "1"]


def test_the_stored_config_gives_its_settings():
    s = SLNPSettings.resolve(None, FOLDER / "fit.toml", {})
    assert (s.levels, s.steps, s.noise_weight, s.multiscale, s.data_name) == (
        1,
        2,
        0.1,
        False,
        "Zürich",
    )


def test_the_stored_results_give_their_table():
    csv = Report.read(FOLDER).csv().splitlines()
    assert csv == (FOLDER / "expected.csv").read_text(encoding="utf-8").splitlines()


def assert_recorded(results, tolerance, folder=recorded.FOLDER):
    """The mean error is bounded, since another CPU may round one pixel across a threshold."""
    stored = safetensors.torch.load_file(folder / "outputs.safetensors")
    for name, result in results.items():
        assert result.shape == stored[name].shape
        assert (result - stored[name]).abs().mean() < tolerance * stored[name].abs().mean(), name


@pytest.mark.parametrize("key", recorded.SHIPPED)
def test_shipped_transforms_and_their_pickles_give_the_recorded_outputs(key):
    unpickled = pickle.loads((recorded.FOLDER / f"{key}.pickle").read_bytes())
    for transform in (recorded.load(key), unpickled):
        assert_recorded(recorded.outputs(key, transform), 2e-4)
    assert repr(unpickled) == repr(recorded.load(key))


@pytest.mark.parametrize("key", second.TRANSFORMS)
def test_the_second_releases_weights_and_recipes_give_the_recorded_outputs(key):
    assert_recorded(second.outputs(key), 1e-3, second.FOLDER)


def test_the_second_releases_results_and_settings_open():
    (result,) = Report.read(second.FOLDER).results
    assert result.metric == "Dice" and set(result.cases) == set(result.targets) == {"lge"}
    settings = StyleModSettings.resolve(None, second.FOLDER / "fit.toml", {})
    assert (settings.steps, settings.scanner.fold, settings.finishes) == (7, 0.5, {"relight": 0.2})


def test_quick_fits_give_the_recorded_outputs():
    assert_recorded(recorded.fits(), 5e-3)


def test_a_quick_benchmark_has_the_recorded_keys_and_scores(tmp_path):
    """Equal keys let a later release resume in a folder of results."""
    stored = json.loads((recorded.FOLDER / "bench.json").read_text())
    runs = recorded.bench(tmp_path)
    assert {x: run["key"] for x, run in runs.items()} == {x: y["key"] for x, y in stored.items()}
    for method, run in runs.items():
        assert run["scores"] == pytest.approx(stored[method]["scores"], abs=7)  # Two images.
