import json
import pickle

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import StyleModAugment, load_recipe
from sdg_transforms.checkpoint.earlier.recipe_steps import BASELINES
from tests.helpers import photo, tone
from tests.transforms.enrolled import seeded_call

STYLE = {"transform": "stylemod", "weights": "photos", "options": {"p": 1, "drawings": 0}}


@pytest.fixture
def recipe(tmp_path):
    def load(*steps, fields=None, encoding="utf-8", **options):
        text = json.dumps({"modality": "image", "steps": steps} | (fields or {}), indent=1)
        (tmp_path / "recipe.json").write_text(text, encoding, newline="\r\n")
        return load_recipe(tmp_path, **options)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_is_the_transform_that_it_names(recipe, encoding):
    loaded = pickle.loads(pickle.dumps(v2.Compose([recipe(STYLE, encoding=encoding)])))
    named = StyleModAugment.from_pretrained("photos", p=1, drawings=0)
    assert torch.equal(seeded_call(loaded, photo()), seeded_call(named, photo()))


@pytest.mark.parametrize("name", sorted(BASELINES.keys() - {"gain-noise"}))
def test_a_baseline_takes_every_container_and_keeps_its_label(recipe, name):
    augment, image = recipe({"transform": name}), photo()
    expected, label = seeded_call(augment, image, 3, seed=1)
    assert label == 3 and not torch.equal(expected, image)
    assert torch.equal(
        tvf.pil_to_tensor(seeded_call(augment, tvf.to_pil_image(image), seed=1)), expected
    )
    array = seeded_call(augment, image.permute(1, 2, 0).numpy(), seed=1)
    np.testing.assert_array_equal(array, expected.permute(1, 2, 0))


def test_a_step_that_moves_pixels_refuses_a_mask(recipe):
    with pytest.raises(ValueError, match="moves pixels"):
        recipe({"transform": "affine"})(photo(), tv_tensors.Mask(torch.zeros(24, 32)))


def test_options_reach_every_step_and_a_volume_gets_one_style(recipe):
    scans = {"transform": "stylemod", "weights": "scans", "options": {"p": 1}}
    options = {"value_range": "auto", "spatial_dims": 3}
    volume = (2000 * torch.rand(1, 1, 24, 24) - 1000).repeat(1, 5, 1, 1)
    view = recipe({"transform": "randconv"}, scans, **options).to_monai("image")({"image": volume})
    assert view["image"].min() < 0 and not torch.allclose(view["image"], volume)
    torch.testing.assert_close(view["image"][:, 0], view["image"][:, 4], atol=0.1, rtol=0)


def test_an_empty_recipe_changes_nothing_in_any_library(recipe):
    array = photo().permute(1, 2, 0).numpy()
    assert recipe()(array) is array
    np.testing.assert_array_equal(recipe().to_albumentations()(image=array)["image"], array)


def test_a_recipe_for_sound_leaves_padding_alone(recipe):
    steps = {"transform": "gain-noise"}, {"transform": "slnp", "weights": "speech-v2"}
    augment = recipe(*steps, fields={"modality": "audio", "sample_rate": 16000})
    clips = torch.stack([tone(300, 16000)] * 2)
    clips[1, 1000:] = 0
    views = augment(clips, lengths=torch.tensor([4000, 1000]))
    assert not views[1, 1000:].any() and not torch.allclose(views[1], clips[1])


@pytest.mark.parametrize(
    ("step", "fields", "cause"),
    [
        ({"transform": "os.system"}, {}, "transform in the recipe"),
        ({"transform": "stylemod", "weights": "../photos"}, {}, "weights in the recipe"),
        ({"transform": "gin", "options": {"strength": 2}}, {}, "option p"),
        (STYLE, {"format_version": 2}, "Upgrade"),
        (STYLE, {"code": "print()"}, "invalid"),
    ],
)
def test_a_bad_recipe_names_the_cause(recipe, step, fields, cause):
    with pytest.raises(ValueError, match=cause):
        recipe(step, fields=fields)
