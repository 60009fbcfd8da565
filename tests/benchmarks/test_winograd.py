"""The compiled layers against torch's."""

import copy
import shutil

import pytest
import torch

from benchmarks.winograd.resnet import convolve
from benchmarks.winograd.unet import unet_logits
from sdg_transforms.bench.segmentation import UNet


@pytest.mark.skipif(not shutil.which("gcc"), reason="it is compiled with gcc")
@pytest.mark.parametrize("norm", ["instance", "batch"])
def test_logits_gradients_and_running_statistics_equal_torchs(norm):
    torch.manual_seed(0)
    fast = UNet(4, 8, 3, False, norm)
    fast.down[0].register_forward_pre_hook(lambda _, inputs: inputs[0].sin())
    plain = copy.deepcopy(fast)
    images, weights = torch.rand(3, 3, 32, 64, requires_grad=True), torch.randn(3, 4, 32, 64)

    def outcomes(model, logits):
        gradients = torch.autograd.grad((logits * weights).sum(), [images, *model.parameters()])
        return [logits, *gradients, *(x for x in model.buffers() if x.is_floating_point())]

    ours = outcomes(fast, unet_logits(fast, images))
    for a, b in zip(ours, outcomes(plain, plain(images)), strict=True):
        # Rounding can flip one ReLU, which moves a gradient by up to 2%.
        assert (a - b).norm() < (1e-4 if a is ours[0] else 0.05) * b.norm()


@pytest.mark.skipif(not shutil.which("gcc"), reason="it is compiled with gcc")
@pytest.mark.parametrize(("side", "stride"), [(8, 1), (6, 2)])
def test_a_wide_convolution_and_its_gradients_equal_torchs(side, stride):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(128, 128, 3, stride, 1, bias=False)
    x = torch.randn(16, 128, side, side, requires_grad=True)
    ours, theirs = convolve(layer, x), layer(x)
    assert not torch.equal(ours, theirs)
    slopes = [torch.autograd.grad(y.sin().sum(), [x, layer.weight]) for y in (ours, theirs)]
    for a, b in zip([ours, *slopes[0]], [theirs, *slopes[1]], strict=True):
        assert (a - b).norm() < 1e-4 * b.norm()
