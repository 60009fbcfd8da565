import math

import pytest
import torch
import torch.nn.functional as F

from sdg_transforms import StyleModAugment, XCrop
from sdg_transforms._core.imaging import resize
from sdg_transforms.checkpoint.earlier.finder import SubjectFinder
from sdg_transforms.pretrain import fit_stylemod
from sdg_transforms.pretrain.stylemod import fit as fitting
from tests.helpers import audio_folder, digits, same_weights

QUICK = {"pretrained": False, "batch_size": 2, "steps": 2, "device": "cpu", "progress": False}


def discs(count, side=64):
    """A red disc anywhere on green noise, and its mask."""
    axis, centres = torch.arange(side), side * (0.25 + 0.5 * torch.rand(2, count, 1, 1, 1))
    masks = ((axis[:, None] - centres[0]).hypot(axis - centres[1]) < side / 4).float()
    colours = torch.lerp(
        torch.tensor([0.2, 0.6, 0.2])[:, None, None],
        torch.tensor([0.8, 0.2, 0.2])[:, None, None],
        masks,
    )
    return colours + 0.1 * torch.rand(count, 3, side, side), masks


def colour_teacher(images):
    """Features that are the patches' colours, and attention on the red ones."""
    patches = F.adaptive_avg_pool2d(images, 8).flatten(2).mT - 0.4
    return patches.repeat(1, 1, 10) + 0.01 * torch.randn(len(images), 64, 30), (
        8 * patches[..., 0]
    ).softmax(1)


def test_the_teachers_masks_and_the_distilled_finder_find_a_subject():
    images, masks = discs(24)
    targets = TeacherTargets.of([(images, *colour_teacher(images))])
    assert intersection_over_union(resize(targets.pictures[:, 3:], (64, 64)), masks).mean() > 0.8
    finder, (unseen, true) = distil_finder(targets, 4, range(40)), discs(8)
    assert intersection_over_union(finder(unseen), true).mean() > 0.6
    assert finder.state_dict().keys() == SubjectFinder(4).state_dict().keys()


def test_training_lowers_the_objective_on_held_out_images():
    fit = fit_stylemod(digits(30), **QUICK | {"steps": 12, "size": 16, "content_weight": 0})
    before, after = (math.log(x["distance"]) + x["coverage"] for x in fit.augment.origin.report)
    assert after > before and fit.crop is None


def test_photos_get_the_shipped_finder_and_a_crop(tmp_path):
    fit = fit_stylemod(list(discs(12)[0]), out=tmp_path, **QUICK)
    shipped = XCrop.from_pretrained("photos")
    assert same_weights(XCrop.from_pretrained(tmp_path), shipped)
    assert same_weights(fit.augment.weights.network.finder, shipped.weights.network.finder)
    assert same_weights(StyleModAugment.from_pretrained(tmp_path), fit.augment)


def test_a_killed_fit_resumes_to_the_same_weights_with_its_own_finder(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sdg_transforms.pretrain.stylemod.earlier.finder.Teacher", lambda _: colour_teacher
    )
    monkeypatch.setattr(fitting, "_SAVE_EVERY", 1)
    data, settings = list(discs(12)[0]), QUICK | {"finder": "distil", "finder_steps": 2, "size": 52}
    unbroken, real, calls = fit_stylemod(data, **settings), fitting.generator_loss, []

    def dies_once(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(fitting, "generator_loss", dies_once)
    with pytest.raises(KeyboardInterrupt):
        fit_stylemod(data, out=tmp_path, **settings)
    resumed = fit_stylemod(data, out=tmp_path, **settings)
    assert len(calls) == 3 and same_weights(resumed.augment, unbroken.augment)
    assert (
        same_weights(resumed.crop, unbroken.crop)
        and "dinov2" in resumed.crop.origin.pretrained_network
    )


def test_bad_requests_name_the_cause(tmp_path):
    for data, settings, cause in [
        (audio_folder(tmp_path), {}, "is for images"),
        (digits(), {"backbone": "lenet"}, "read off a ResNet"),
        (digits(), {"subject": "finder", "finder": "digits"}, "no subject finder"),
        (digits(), {"finishes": {"new-ground": 0.5}}, "need a subject"),
        (digits(), {"finishes": {"relihgt": 0.5}}, "Did you mean 'relight'"),
        (digits(), {"finishes": {"relight": 0.7}, "drawings": 0.7}, "more than 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit_stylemod(data, **QUICK | settings)


def test_the_light_design_is_fitted_saved_and_loaded(tmp_path):
    fit = fit_stylemod(list(discs(12)[0]), design="light", out=tmp_path, **QUICK)
    loaded = StyleModAugment.from_pretrained(tmp_path)
    assert fit.crop is None and same_weights(loaded, fit.augment)
    assert loaded.weights.network.mapping.rescale.any() and "blocks" not in loaded.origin.settings


@pytest.mark.parametrize("settings", [{"design": "light", "blocks": 1}, {"inversion": 0.2}])
def test_a_setting_of_the_other_design_is_refused(settings):
    with pytest.raises(ValueError, match=r"design has no setting (blocks|inversion)"):
        fit_stylemod(list(discs(12)[0]), **QUICK | settings)
