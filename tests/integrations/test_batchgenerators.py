"""The adapter in batchgeneratorsv2's own pipelines."""

import pickle

import numpy as np
import pytest
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from batchgeneratorsv2.transforms.nnunet.seg_to_onehot import MoveSegAsOneHotToDataTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms

from sdg_transforms import LocalNormalize, SLNPAugment, StyleModAugment, XCrop
from sdg_transforms.checkpoint.config import RecipeConfig, Step
from sdg_transforms.integrations.batchgenerators import BatchgeneratorsAdapter
from sdg_transforms.recipe import Recipe


@pytest.fixture(autouse=True)
def _seed_numpy():
    np.random.seed(0)


def scans(**options):
    return StyleModAugment.from_pretrained("scans", **{"p": 1} | options)


def z_scored(*shape):
    image = torch.randn(shape) + torch.linspace(0, 6, shape[-1])
    return (image - image.mean()) / image.std()


def recipe(*names):
    return Recipe(RecipeConfig(modality="image", steps=[Step(transform=x) for x in names]))


@pytest.mark.parametrize("cls", [StyleModAugment, SLNPAugment])
@pytest.mark.parametrize("shape", [(1, 16, 20), (4, 16, 20), (1, 4, 16, 20), (2, 4, 16, 20)])
def test_every_z_scored_channel_changes_and_nothing_else(cls, shape):
    transform = cls.from_pretrained("scans", p=1)
    step, image = transform.to_batchgenerators(), z_scored(*shape)
    others = {"segmentation": torch.randint(-1, 3, shape), "regression_target": image, "id": "a"}
    original = image.clone()
    result = ComposeTransforms([step])(image=image, **others)
    view = result.pop("image")
    assert isinstance(step, BasicTransform) and type(view) is torch.Tensor
    assert view.shape == shape and view.dtype == image.dtype and torch.equal(image, original)
    assert (view != image).flatten(1).any(1).all() and view.min() < 0 and view.max() > 1
    assert result.keys() == others.keys() and all(result[key] is x for key, x in others.items())
    assert transform.value_range is None and transform.spatial_dims == 2
    view *= 2  # batchgeneratorsv2's later steps work in place.


def test_four_axes_are_one_volume_and_options_are_honoured():
    options, image = {"value_range": (-4, 4), "strength": 0.5}, z_scored(2, 4, 16, 20)
    step = scans(**options, keys="scan").to_batchgenerators()
    view = step.apply({"image": image}, seed=5, labelled=False)["image"]
    volumes = scans(**options, spatial_dims=3)
    torch.manual_seed(5)
    assert torch.equal(view, volumes(image))


def test_numpy_decides_the_draw_so_workers_that_share_torchs_state_differ():
    step, image = pickle.loads(pickle.dumps(scans().to_batchgenerators())), z_scored(1, 16, 20)
    state, views = torch.get_rng_state(), []
    for seed in (1, 1, 2):
        np.random.seed(seed)
        views.append(step(image=image)["image"])
    assert torch.equal(views[0], views[1]) and not torch.equal(views[0], views[2])
    assert not torch.equal(views[2], step(image=image)["image"])
    assert torch.equal(state, torch.get_rng_state())


def test_a_cascades_one_hot_channels_are_left_alone():
    image, segmentation = z_scored(1, 4, 16, 20), torch.randint(3, (2, 4, 16, 20))
    sample = MoveSegAsOneHotToDataTransform(1, [1, 2, 3])(image=image, segmentation=segmentation)
    step = scans().to_batchgenerators()
    params = step.get_parameters(**sample)
    view = step.apply(dict(sample), **params)["image"]
    assert torch.equal(view[1:], sample["image"][1:])
    assert torch.equal(view[:1], step.apply({"image": image}, **params)["image"])


def test_a_patch_of_padding_stays_zero():
    step = BatchgeneratorsAdapter(scans(), retain_stats=True)
    assert not step(image=torch.zeros(2, 16, 20))["image"].any()
    assert torch.equal(step(image=torch.full((1, 8, 8), -2.0))["image"], torch.full((1, 8, 8), -2))


def test_masked_channels_keep_their_zeros_mean_and_deviation():
    step = BatchgeneratorsAdapter(scans(keep_zeros=True), retain_stats=True)
    image = z_scored(2, 4, 16, 20) * torch.tensor([1, 3]).view(2, 1, 1, 1)
    image[..., :5] = 0
    view = step(image=image)["image"]
    assert not view[..., :5].any() and not torch.allclose(view, image, atol=0.1)
    torch.testing.assert_close(*(torch.std_mean(x[..., 5:], (1, 2, 3)) for x in (view, image)))


def test_a_segmentation_turns_drawings_off():
    image, segmentation = z_scored(1, 24, 32), [torch.zeros(1, 24, 32), torch.zeros(1, 12, 16)]
    step = StyleModAugment.from_pretrained("photos", p=1, drawings=1).to_batchgenerators()
    params = step.get_parameters(image=image, segmentation=segmentation)
    drawing = step.apply({"image": image}, **params | {"labelled": False})["image"]
    assert not torch.equal(step.apply({"image": image}, **params)["image"], drawing)


def test_a_recipes_steps_all_run_with_their_own_draws():
    image, params = z_scored(1, 4, 16, 20), {"seed": 1, "labelled": True}
    none, once, twice = (
        recipe(*["noise"] * count).to_batchgenerators().apply({"image": image}, **params)["image"]
        for count in range(3)
    )
    noises = torch.stack([once - none, twice - once]).flatten(1)
    assert torch.equal(none, image) and abs(noises.corrcoef()[0, 1]) < 0.3


def test_local_normalize_gives_what_it_gives_at_test_time():
    image = z_scored(2, 6, 16, 20)
    view = LocalNormalize(5).to_batchgenerators()(image=image)["image"]
    assert torch.equal(view, LocalNormalize(5, spatial_dims=3)(image))


def test_what_would_move_the_image_off_its_labels_is_refused():
    with pytest.raises(ValueError, match="SpatialTransform"):
        XCrop.from_pretrained("digits").to_batchgenerators()
    step = recipe("affine").to_batchgenerators()
    with pytest.raises(ValueError, match="moves pixels"):
        step(image=z_scored(1, 16, 20), segmentation=torch.zeros(1, 16, 20))


def test_other_inputs_are_refused_with_the_fix():
    with pytest.raises(ValueError, match="to_audiomentations"):
        SLNPAugment.from_pretrained("speech-v2").to_batchgenerators()
    step = scans().to_batchgenerators()
    with pytest.raises(TypeError, match="torch tensor"):
        step(image=np.ones((1, 8, 8)))
    with pytest.raises(ValueError, match="one sample"):
        step(image=z_scored(2, 1, 4, 8, 8))
    with pytest.raises(ValueError, match="NaN"):
        step(image=torch.full((1, 8, 8), torch.nan))


def test_a_call_without_an_image_is_refused():
    with pytest.raises(ValueError, match=r"item called image, and got \['data'\]"):
        scans().to_batchgenerators()(data=torch.randn(1, 8, 8))
