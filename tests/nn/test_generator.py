import pytest
import torch
import torch.nn.functional as F

from sdg_transforms.nn import ModulatedConv2d, StyleGenerator


@pytest.mark.parametrize("demodulate", [True, False])
def test_batched_modulation_matches_per_sample_weights(demodulate):
    layer = ModulatedConv2d(3, 5, 7, demodulate=demodulate).double()
    x, styles = torch.randn(4, 3, 6, 5).double(), torch.randn(4, 7).double()
    for image, style, result in zip(x, styles, layer(x, styles), strict=True):
        weight = (1 + layer.affine(style))[None, :, None, None] * layer.weight / 27**0.5
        if demodulate:
            weight = weight / (weight.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
        torch.testing.assert_close(result, F.conv2d(F.pad(image, [1] * 4, "replicate"), weight))


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (33, 17)])
@pytest.mark.parametrize("options", [{}, {"blocks": 3, "regions": False, "texture": 0}])
def test_it_runs_at_any_size(size, options):
    views = StyleGenerator(**options)(torch.rand(2, 3, *size))
    assert views.shape == (2, 3, *size) and views.min() >= 0 and views.max() <= 1


def test_every_weight_gets_a_gradient():
    generator = StyleGenerator()
    (generator(torch.rand(4, 3, 8, 8)) * torch.randn(4, 3, 8, 8)).sum().backward()
    # ToRGB's bias is a constant, which standardising removes.
    names = [name for name, _ in generator.named_parameters() if "to_rgb.bias" not in name]
    assert all(generator.get_parameter(name).grad.abs().sum() > 0 for name in names)
