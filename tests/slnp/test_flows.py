import pytest
import torch

from sdg_transforms.nn import ImageFlow, ImagePerturbation, WaveformFlow, WaveformPerturbation
from sdg_transforms.slnp.flows import ChannelCoupling


def scrambled(module):
    for parameter in module.double().parameters():
        parameter.data.normal_(0, 0.3)
    return module


FLOWS = [(ImageFlow, (2, 3, 5, 4)), (ImageFlow, (1, 3, 1, 1)), (WaveformFlow, (2, 1, 10))]


@pytest.mark.parametrize(("kind", "shape"), FLOWS)
@pytest.mark.parametrize("layers", [1, 3, 4])
def test_the_inverse_is_exact(kind, shape, layers):
    flow, x = scrambled(kind(layers)), torch.randn(shape, dtype=torch.float64)
    assert (flow(x) - x).abs().max() > 0.01
    torch.testing.assert_close(flow.inverse(flow(x)), x, rtol=0, atol=1e-12)
    torch.testing.assert_close(flow(flow.inverse(x)), x, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("kind", "shape"), FLOWS)
def test_gradients_match_finite_differences(kind, shape):
    flow = scrambled(kind(3, 2))
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    for direction in (flow, flow.inverse):
        assert torch.autograd.gradcheck(lambda x, *_, f=direction: f(x), (x, *flow.parameters()))


def test_channel_roles_rotate():
    x = torch.randn(1, 3, 4, 4)
    y = ChannelCoupling(4, 1.0)(x)
    assert torch.equal(y[:, 0], x[:, 2])
    z = ImageFlow(layers=2)(x)
    assert not any(torch.allclose(z[:, i], x[:, j]) for i in range(3) for j in range(3))


def test_the_waveform_flow_moves_even_and_odd_samples():
    x = torch.randn(1, 1, 64)
    moved = (WaveformFlow(layers=2)(x) - x).abs()
    assert moved[..., 0::2].mean() > 0.01 and moved[..., 1::2].mean() > 0.01
    with pytest.raises(ValueError, match="even length"):
        WaveformFlow()(x[..., 1:])


@pytest.mark.parametrize(
    ("kind", "shape"), [(ImagePerturbation, (2, 3, 5, 4)), (WaveformPerturbation, (2, 1, 10))]
)
def test_the_perturbation_is_equation_2(kind, shape):
    level = scrambled(kind(alpha=0.2, bound=0.5))
    x, delta = torch.randn(2, *shape, dtype=torch.float64)
    z = level.flow(x)
    epsilon = 0.5 * torch.tanh(level.shift(z) / 0.5) + delta
    expected = level.flow.inverse(z + level.log_gain.exp() * 0.2 * epsilon)
    torch.testing.assert_close(level.perturb(x, delta), (expected, epsilon))


def test_views_are_clamped_then_blended():
    level, x = ImagePerturbation(alpha=2.0), torch.rand(2, 3, 6, 6)
    noise = level.draw(x)
    full, _ = level(x, noise, torch.ones(2))
    assert full.min() == 0 and full.max() == 1
    blended, _ = level(x, noise, torch.tensor([0.25, 0.0]))
    torch.testing.assert_close(blended, torch.stack([0.75 * x[0] + 0.25 * full[0], x[1]]))
