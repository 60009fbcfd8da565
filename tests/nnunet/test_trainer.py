"""The trainer's pipeline: on nnU-Net's own trainer if it is installed, and else on a stand-in."""

import importlib.util
import pickle
import pkgutil
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from batchgeneratorsv2.transforms.intensity.gaussian_noise import GaussianNoiseTransform
from batchgeneratorsv2.transforms.nnunet.seg_to_onehot import MoveSegAsOneHotToDataTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.nnunet_masking import MaskImageTransform
from batchgeneratorsv2.transforms.utils.pseudo2d import (
    Convert2DTo3DTransform,
    Convert3DTo2DTransform,
)
from batchgeneratorsv2.transforms.utils.random import RandomTransform

import sdg_transforms.nnunet
from sdg_transforms import StyleModAugment
from sdg_transforms.integrations.batchgenerators import BatchgeneratorsAdapter

FOLDER = Path(sdg_transforms.nnunet.__file__).parent
BASE_MODULE = "nnunetv2.training.nnUNetTrainer.nnUNetTrainer"


class StandInTrainer:
    """Has the kinds of step of nnU-Net 2.8's cascade pipeline, in their order."""

    @staticmethod
    def get_training_transforms(patch_size, do_dummy_2d_data_aug, foreground_labels, **_):
        steps = [SpatialTransform(patch_size[do_dummy_2d_data_aug:], 0, random_crop=False)]
        if do_dummy_2d_data_aug:
            steps = [Convert3DTo2DTransform(), *steps, Convert2DTo3DTransform()]
        steps += [
            RandomTransform(GaussianNoiseTransform(), 0.1),
            MaskImageTransform([0, 1]),
            MoveSegAsOneHotToDataTransform(1, foreground_labels),
        ]
        return ComposeTransforms(steps)


@pytest.fixture
def trainer(monkeypatch):
    if importlib.util.find_spec("nnunetv2") is None:
        monkeypatch.setitem(sys.modules, BASE_MODULE, SimpleNamespace(nnUNetTrainer=StandInTrainer))
    # nnU-Net, too, runs the file as a top-level module and then forgets that module.
    return runpy.run_path(str(FOLDER / "nnUNetTrainerSDG.py"))["nnUNetTrainerSDG"]


def cascade_pipeline(trainer, patch_size=(16, 16), anisotropic=False):
    return trainer.get_training_transforms(
        patch_size=patch_size,
        rotation_for_DA=(-0.5, 0.5),
        deep_supervision_scales=None,
        mirror_axes=(0, 1),
        do_dummy_2d_data_aug=anisotropic,
        use_mask_for_norm=[True, True],
        is_cascaded=True,
        foreground_labels=[1, 2],
    )


def style_step(pipeline):
    (step,) = (x for x in pipeline.transforms if isinstance(x, BatchgeneratorsAdapter))
    return step


@pytest.mark.parametrize(
    ("size", "anisotropic"), [((16, 16), False), ((16, 16, 16), False), ((4, 16, 16), True)]
)
def test_the_step_follows_the_spatial_ones_and_changes_only_the_scan(trainer, size, anisotropic):
    plain = cascade_pipeline(trainer.__base__, size, anisotropic)
    ours = pickle.loads(pickle.dumps(cascade_pipeline(trainer, size, anisotropic)))
    step, position = style_step(ours), 4 if anisotropic else 2
    assert ours.transforms.index(step) == position
    assert [type(x) for x in ours.transforms[1:] if x is not step] == list(
        map(type, plain.transforms)
    )

    # The same pipeline with the step at p=0 and p=1 makes the same draws for all other steps.
    image, segmentation = torch.randn(2, *size), torch.randint(3, (2, *size), dtype=torch.int16)
    image[..., :4], segmentation[..., :4] = 0, -1
    results = []
    for p in (0, 1):
        step.transform.p = p
        torch.manual_seed(1)
        np.random.seed(1)
        results.append(ours(image=image.clone(), segmentation=segmentation.clone()))
    before, after = (x["image"] for x in results)
    assert after.shape == (4, *size) and not torch.allclose(after[:2], before[:2], atol=0.1)
    assert torch.equal(after[2:], before[2:]) and after[2:].any()
    assert torch.equal(after[:2] == 0, before[:2] == 0) and (after[:2] == 0).any()
    assert torch.equal(*(x["segmentation"] for x in results))


def test_padding_stays_zero_and_the_rest_stays_z_scored(trainer):
    step, image = style_step(cascade_pipeline(trainer)), torch.randn(1, 16, 16)
    step.transform.p, image[:, :4] = 1, 0
    view = step(image=image)["image"]
    assert not view[:, :4].any() and not torch.equal(view, image)
    torch.testing.assert_close(torch.std_mean(view[:, 4:]), torch.std_mean(image[:, 4:]))


def test_a_binary_channel_stays_as_the_rotation_left_it_and_scans_are_never_mixed(trainer):
    pipeline = cascade_pipeline(trainer)
    mark, step = pipeline.transforms[0], style_step(pipeline)
    step.transform.p, image = 1, torch.randn(4, 16, 16)
    image[3] = image[3] > 0
    sample = mark(image=image)
    sample["image"] = rotated = (image + image.roll(1, 1) + image.roll(1, 2)) / 3
    params = step.get_parameters(**sample)
    view = step.apply(dict(sample), **params)["image"]
    assert torch.equal(view[3], rotated[3]) and not torch.allclose(view[0], rotated[0])
    sample["image"] = torch.cat([rotated[:1], rotated[1:].flip(2)])
    assert torch.equal(step.apply(sample, **params)["image"][0], view[0])


@pytest.mark.parametrize("size", [(16, 16), (8, 16, 16)])
def test_three_modalities_are_never_mixed(trainer, size):
    step, image = style_step(cascade_pipeline(trainer, size)), torch.randn(3, *size)
    step.transform.p = 1
    for seed, kept in enumerate([0, 1, 2, 0, 1, 2]):
        other = torch.randn_like(image)
        other[kept] = image[kept]
        first, second = (step.apply({"image": x}, seed=seed, labelled=True) for x in (image, other))
        assert torch.equal(first["image"][kept], second["image"][kept])


@pytest.mark.parametrize("values", [(0, 1), (-0.5, 2)], ids=["plain", "z-scored"])
def test_a_binary_channel_is_left_alone_after_a_real_rotation(trainer, values):
    pipeline, image = cascade_pipeline(trainer), torch.randn(2, 24, 24)
    image[1] = torch.where(image[1] > 0, *values)
    rotate = SpatialTransform((16, 16), 0, random_crop=False, p_rotation=1, rotation=(0.3, 0.6))
    sample, step = rotate(**pipeline.transforms[0](image=image)), style_step(pipeline)
    step.transform.p, rotated = 1, sample["image"]
    view = step(**sample)["image"]
    assert len(rotated[1].unique()) > 20 and torch.equal(view[1], rotated[1])
    assert not torch.equal(view[0], rotated[0])


def test_a_subclass_names_other_weights(trainer):
    subclass = type("Photos", (trainer,), {"weights": "photos"})
    for cls in (trainer, subclass):
        expected = StyleModAugment.from_pretrained(cls.weights)
        assert style_step(cascade_pipeline(cls)).transform.origin == expected.origin


def test_the_printed_folder_holds_the_trainer_and_shadows_no_library(capsys):
    runpy.run_module("sdg_transforms.nnunet", run_name="__main__")
    folder = capsys.readouterr().out.removesuffix("\n")
    assert {x.name for x in pkgutil.iter_modules([folder])} == {"__main__", "nnUNetTrainerSDG"}
