"""What users stored with a release opens in every later one. The fixtures never change."""

import subprocess
import sys

import albumentations as A
import numpy as np
import pytest
import safetensors.torch
import torch

from sdg_transforms.bench import Report
from sdg_transforms.pretrain import load_classifier
from sdg_transforms.pretrain.slnp import SLNPSettings
from sdg_transforms.pretrain.stylemod import StyleModSettings
from tests.helpers import photo
from tests.released.stored import FOLDER, TRANSFORMS
from tests.released.views import HERE


def expected(name):
    stored = safetensors.torch.load_file(FOLDER / "expected.safetensors")
    return {key.split("/")[1]: x for key, x in stored.items() if key.startswith(f"{name}/")}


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


def test_stored_segmentation_results_open():
    (result,) = Report.read(HERE / "recorded-2").results
    assert result.metric == "Dice" and set(result.cases) == set(result.targets) == {"lge"}


def test_stored_settings_of_a_design_that_is_gone_say_so():
    with pytest.raises(ValueError, match=r"finishes is gone.*scanner is gone"):
        StyleModSettings.resolve(None, HERE / "recorded-2/fit.toml", {})


def test_a_stored_albumentations_pipeline_opens_with_its_options():
    import sdg_transforms.integrations.albumentations  # noqa: F401

    pipeline = A.load(HERE / "recorded-3/pipeline.json")
    assert [(repr(x.transform), x.p) for x in pipeline.transforms] == [
        ("XCrop(size=[16, 16], scale=[0.7, 1.0])", 1),
        ("StyleModAugment(inversion=0.4)", 0.8),
        ("SLNPAugment()", 0.5),
        ("Weightless(name=colorjitter)", 0.5),
        ("LocalNormalize(window=10)", 1),
    ]
    view = pipeline(image=photo().permute(1, 2, 0).numpy())["image"]
    assert (view.shape, view.dtype) == ((16, 16, 3), np.float32)


def test_only_a_file_of_an_earlier_design_imports_that_designs_code():
    script = (
        "import sys, sdg_transforms as s, sdg_transforms.nn, sdg_transforms.bench\n"
        "for name in 'general', 'digits', 'scans':\n"
        "    s.StyleModAugment.from_pretrained(name)\n"
        "    print('sdg_transforms.checkpoint.earlier' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["False", "False", "True"]
