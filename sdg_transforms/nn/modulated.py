"""Style-modulated layers, with StyleGAN2's equalised learning rate."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class EqualLinear(nn.Module):
    """A linear layer stored at unit variance, that learns at `rate` times the optimiser's pace."""

    def __init__(self, inputs: int, outputs: int, rate: float = 1.0) -> None:
        super().__init__()
        self.rate = rate
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        scale = self.rate * self.weight.shape[1] ** -0.5
        return F.linear(x, self.weight * scale, self.bias * self.rate)


class MappingNetwork(nn.Module):
    """The MLP m from z ~ N(0, I) to style codes w; both are (..., width)."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EqualLinear(width, width, rate=0.01) for _ in range(depth))

    def forward(self, z: Tensor) -> Tensor:
        for layer in self.layers:
            z = F.leaky_relu(layer(z), 0.2) * 2**0.5
        return z


class ModulatedConv2d(nn.Module):
    """A convolution with weights w'ᵢⱼₖ = sᵢ·wᵢⱼₖ for each sample, where s = 1 + A(style).

    Demodulation divides output channel j by sqrt(Σᵢₖ w'ᵢⱼₖ² + ε). Scaling the activations instead
    of the weights lets one ordinary convolution serve the batch.
    (B, I, H, W), (B, S) → (B, O, H, W).
    """

    epsilon = 1e-8

    def __init__(
        self, inputs: int, outputs: int, style_width: int, kernel: int = 3, demodulate: bool = True
    ) -> None:
        super().__init__()
        self.demodulate = demodulate
        self.affine = EqualLinear(style_width, inputs)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scales = 1 + self.affine(style)
        weight = self.weight * self.weight[0].numel() ** -0.5
        x = x * scales[:, :, None, None]
        if margin := weight.shape[-1] // 2:
            x = F.pad(x, [margin] * 4, mode="replicate")
        x = F.conv2d(x, weight)
        if self.demodulate:
            energy = scales.square() @ weight.square().sum((2, 3)).T
            x = x * (energy + self.epsilon).rsqrt()[:, :, None, None]
        return x + self.bias[:, None, None]


class StyleBlock(nn.Module):
    """Two modulated convolutions, and the ToRGB layer that reads an image off their features."""

    def __init__(self, inputs: int, outputs: int, style_width: int) -> None:
        super().__init__()
        self.first = ModulatedConv2d(inputs, outputs, style_width)
        self.second = ModulatedConv2d(outputs, outputs, style_width)
        self.to_rgb = ModulatedConv2d(outputs, 3, style_width, kernel=1, demodulate=False)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        x = F.leaky_relu(self.first(x, style), 0.2)
        return F.leaky_relu(self.second(x, style), 0.2)
