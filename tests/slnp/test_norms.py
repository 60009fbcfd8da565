import copy
import pickle

import pytest
import torch
from torch import nn
from torchvision.models import resnet18

from sdg_transforms.nn import RFN, Destylization, insert_after


def standardised(x, axes):
    return (x - x.mean(axes, keepdim=True)) / (
        x.var(axes, keepdim=True, correction=0) + 1e-5
    ).sqrt()


def test_rfn_matches_its_formula():
    x = 3 * torch.randn(2, 3, 4, 5) + torch.arange(4.0)[:, None]
    expected = 0.3 * standardised(x, (1, 2, 3)) + 0.7 * standardised(x, (1, 3))
    torch.testing.assert_close(RFN(0.3)(x), expected)
    torch.testing.assert_close(RFN()(x[:, 0]), RFN()(x[:, :1])[:, 0])


@pytest.mark.parametrize("training", [True, False])
def test_destylization_matches_its_formula(training):
    layer, x = Destylization(3).train(training), 3 * torch.randn(2, 3, 4, 5) + 1
    nn.init.normal_(layer.weight)
    nn.init.normal_(layer.bias)
    expected = standardised(x, (2, 3)) * layer.weight[:, None, None] + layer.bias[:, None, None]
    torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("name", ["layer2", "layer2.1"])
def test_an_inserted_layer_runs_once_trains_and_keeps_the_names(name):
    model = resnet18().eval()
    names = set(model.state_dict())
    layer = Destylization(128)
    assert insert_after(model, name, layer) is model
    assert set(model.state_dict()) - names == {f"{name}.inserted.weight", f"{name}.inserted.bias"}
    assert names < set(model.state_dict())
    seen = []
    layer.register_forward_hook(lambda _, __, output: seen.append(output))
    model.layer3.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(torch.rand(1, 3, 32, 32)).sum().backward()
    assert len(seen) == 2 and seen[0] is seen[1]
    assert layer.weight.grad.abs().sum() > 0


def test_copies_use_their_own_inserted_layer():
    model = insert_after(nn.Sequential(nn.Conv2d(1, 2, 1)), "0", Destylization(2))
    x = torch.rand(1, 1, 4, 4)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(x), model(x))
        twin[0].inserted.bias.data += 1
        torch.testing.assert_close(twin(x), model(x) + 1)


def test_an_unknown_layer_gets_the_nearest_name():
    with pytest.raises(ValueError, match="Did you mean 'layer2'"):
        insert_after(resnet18(), "layer_2", RFN())
