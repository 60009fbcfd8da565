import copy
import io
import pickle

import pytest
import timm
import torch
from torch import nn
from torchvision.models import DenseNet, SwinTransformer, resnet18
from torchvision.models.feature_extraction import create_feature_extractor

from sdg_transforms.nn import Destylization, add_destylization

BATCH = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def small_network():
    return nn.Sequential(
        nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5), nn.Conv2d(5, 2, 3), nn.Flatten(), nn.Dropout()
    )


@pytest.mark.parametrize(
    ("build", "name", "channels"),
    [
        (resnet18, "layer1", 64),
        (lambda: nn.Sequential(nn.Identity(), timm.create_model("test_resnet")), "1.layer1", 32),
        (lambda: timm.create_model("resnetv2_18"), "stages.0", 64),
    ],
)
def test_it_follows_a_resnets_first_stage(build, name, channels):
    model = build()
    assert add_destylization(model, BATCH) is model
    assert model.get_submodule(f"{name}.inserted").num_features == channels


def test_it_starts_at_the_batchs_statistics_and_so_keeps_a_lone_images_output():
    model = small_network().eval()
    features, before = model[:2](BATCH), model(BATCH[:1])
    layer = add_destylization(small_network().eval(), BATCH, after="1")[1].inserted
    assert layer.num_features == 5
    add_destylization(model, BATCH[:1], after="1")
    torch.testing.assert_close(model[1].inserted.bias, features[0].mean((1, 2)))
    torch.testing.assert_close(model(BATCH[:1]), before, atol=1e-5, rtol=0)
    assert not torch.allclose(model[:2](BATCH)[1], features[1], atol=1e-4)


def test_it_leaves_modes_and_running_statistics_alone():
    model = small_network()
    model[4].eval()
    add_destylization(model, BATCH, after="0")
    assert [x.training for x in model] == [True, True, True, True, False]
    assert model[1].num_batches_tracked == 0


def test_a_saved_model_loads_again():
    trained = add_destylization(resnet18(num_classes=2), BATCH).eval()
    torch.save(trained.state_dict(), file := io.BytesIO())
    file.seek(0)
    loaded = add_destylization(resnet18(num_classes=2), torch.zeros(1, 3, 32, 32)).eval()
    loaded.load_state_dict(torch.load(file))
    assert torch.equal(loaded(BATCH), trained(BATCH))


@pytest.mark.parametrize("build", [DenseNet, timm.models.DenseNet], ids=["torchvision", "timm"])
@pytest.mark.parametrize("after", ["denseblock1", "denseblock1.denselayer2", "transition1"])
def test_it_follows_a_densenets_block(build, after):
    model, name = build(growth_rate=4, block_config=(2, 2)).eval(), f"features.{after}"
    names, before, others = set(model.state_dict()), model(BATCH[:1]), model(BATCH[1:])
    add_destylization(model, BATCH[:1], name)
    with pytest.raises(RuntimeError):
        model.get_submodule(name)(torch.rand(1, 1, 4, 4))
    assert set(model.state_dict()) - names == {f"{name}.inserted.{x}" for x in ("weight", "bias")}
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(BATCH[:1]), before, atol=1e-4, rtol=0)
        assert not torch.equal(twin(BATCH[1:]), others)
    model(BATCH).square().sum().backward()
    assert model.get_submodule(name).inserted.weight.grad.any()


def test_features_can_be_extracted_with_the_layer_as_a_leaf():
    model = add_destylization(small_network(), BATCH, "1").eval()
    leaves = {"leaf_modules": [Destylization]}
    extractor = create_feature_extractor(model, ["2"], tracer_kwargs=leaves)
    assert torch.equal(extractor(BATCH)["2"], model[:3](BATCH))


@pytest.mark.parametrize("after", [None, "3", "missing"])
def test_without_a_place_it_lists_the_choices(after):
    model = small_network()
    with pytest.raises(ValueError, match=r"choices are: '0', '1', '2'\.$"):
        add_destylization(model, BATCH, after)
    assert not any(isinstance(x, Destylization) for x in model.modules())


def test_a_second_layer_or_a_bad_batch_is_refused():
    for after in (None, "0"):
        with pytest.raises(ValueError, match="has a destylization layer"):
            add_destylization(add_destylization(small_network(), BATCH, "0"), BATCH, after)
    with pytest.raises(TypeError, match=r"one name.*not a list"):
        add_destylization(small_network(), BATCH, ["0", "1"])
    with pytest.raises(ValueError, match="not ndarray"):
        add_destylization(small_network(), BATCH.numpy(), "0")
    with pytest.raises(ValueError, match=r"tensor of images \(B, C, H, W\), not tuple"):
        add_destylization(small_network(), (BATCH, torch.zeros(2)), "0")
    with pytest.raises(ValueError, match="not finite"):
        add_destylization(small_network(), BATCH / 0, "0")


def test_a_transformers_channels_last_layers_are_neither_taken_nor_offered():
    swin = SwinTransformer([4, 4], 12, [1, 1], [1, 1], [4, 4])
    with pytest.raises(ValueError, match=r"choices are: 'features\.0\.0', 'permute'\.$"):
        add_destylization(swin, BATCH, "features.1")
