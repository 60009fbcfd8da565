import math

import pytest
import torch

from sdg_transforms._core.waveforms import resample
from sdg_transforms.nn import RFN, BCResNet, LeNet, LogMel, WideResNet


def size(model):
    return sum(weight.numel() for weight in model.parameters())


def test_image_backbones_have_their_published_sizes():
    assert LeNet(10).fc1[0].weight.shape == (1024, 3200)
    assert size(WideResNet(10, 40, 2)) == pytest.approx(2.24e6, rel=0.01)
    assert size(WideResNet(10, 16, 4)) == pytest.approx(2.75e6, rel=0.01)
    assert LeNet(10)(torch.rand(2, 3, 32, 32)).shape == (2, 10)


@pytest.mark.parametrize("rfn", [False, True])
def test_bc_resnet_takes_waveforms(rfn):
    model = BCResNet(10, rfn=rfn)
    assert model.front_end(torch.zeros(16000)).shape == (256, 34)
    assert model(torch.randn(2, 1, 16000)).shape == (2, 10)
    assert sum(isinstance(module, RFN) for module in model.modules()) == (5 if rfn else 0)
    assert 6000 < size(model) < 10000
    assert BCResNet(3, LogMel.short_time(8000), rfn)(torch.randn(2, 999)).shape == (2, 3)


def test_resampling_keeps_a_tone():
    def tone(rate):
        return torch.sin(2 * math.pi * 440 * torch.arange(rate).double() / rate)

    torch.testing.assert_close(resample(tone(44101), 8000), tone(8000))
    torch.testing.assert_close(resample(tone(8000), 44101), tone(44101))
