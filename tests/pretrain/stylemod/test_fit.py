import math

import pytest
import torch

from sdg_transforms import StyleModAugment
from sdg_transforms.geada.light.mapping import StyleMapping
from sdg_transforms.geada.light.prior import EFFECTS
from sdg_transforms.pretrain import fit_stylemod
from sdg_transforms.pretrain import stylemod as fitting
from tests.helpers import audio_folder, digits, same_weights

QUICK = {"pretrained": False, "batch_size": 2, "steps": 2, "device": "cpu", "progress": False}


def photos():
    return list(torch.rand(12, 3, 52, 52))


def test_training_lowers_the_objective_on_held_out_images():
    fit = fit_stylemod(digits(30), **QUICK | {"steps": 12, "size": 16, "content_weight": 0})
    before, after = (math.log(x["distance"]) + x["coverage"] for x in fit.augment.origin.report)
    assert after > before and fit.crop is None


def test_a_fit_starts_from_general_v2():
    start = fit_stylemod(photos(), train_generator=False, **QUICK).augment
    shipped = StyleModAugment.from_pretrained("general-v2")
    assert same_weights(start, shipped) and start.p == shipped.p
    assert start.weights.architecture == shipped.weights.architecture


def test_a_killed_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_SAVE_EVERY", 1)
    unbroken, real, calls = fit_stylemod(digits(), **QUICK), fitting.optimizer_step, []

    def dies_once(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(fitting, "optimizer_step", dies_once)
    with pytest.raises(KeyboardInterrupt):
        fit_stylemod(digits(), out=tmp_path, **QUICK)
    resumed = fit_stylemod(digits(), out=tmp_path, **QUICK)
    assert len(calls) == 3 and same_weights(resumed.augment, unbroken.augment)


def test_bad_requests_name_the_cause(tmp_path):
    for data, settings, cause in [
        (audio_folder(tmp_path), {}, "is for images"),
        (digits(), {"backbone": "lenet"}, "read off a ResNet"),
        (digits(), {"design": "convolutional"}, "design.*light"),
        (digits(), {"blocks": 1}, "setting 'blocks'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit_stylemod(data, **QUICK | settings)


def test_the_light_design_is_fitted_saved_and_loaded(tmp_path, capsys):
    fit = fit_stylemod(photos(), design="light", out=tmp_path, **QUICK | {"progress": True})
    loaded = StyleModAugment.from_pretrained(tmp_path)
    assert fit.crop is None and same_weights(loaded, fit.augment)
    assert loaded.weights.network.mapping.rescale.any() and "blocks" not in loaded.origin.settings
    last = capsys.readouterr().err.splitlines()[-1]
    assert last == fitting.describe_changes(loaded.weights.network.mapping) and "%" in last


def test_the_last_line_says_how_far_each_effect_was_turned():
    mapping = StyleMapping().requires_grad_(False)
    assert fitting.describe_changes(mapping) == "Effects turned up: none. Turned down: none."
    for name, factor in {"blur": 1.25, "grain": 0.6, "contrast": 1.5}.items():
        # The first amount is always 1.
        mapping.rescale[0, list(EFFECTS).index(name)] = math.atanh(math.log2(factor))
    assert fitting.describe_changes(mapping) == (
        "Effects turned up: contrast +50%, blur +25%. Turned down: grain -40%."
    )
