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
    """A 3×3 convolution with weights w'ᵢⱼₖ = sᵢ·wᵢⱼₖ for each sample, where s = 1 + A(style).

    Demodulation divides output channel j by sqrt(Σᵢₖ w'ᵢⱼₖ² + ε). Scaling the activations instead
    of the weights lets one ordinary convolution serve the batch.
    (B, I, H, W), (B, S) → (B, O, H, W).
    """

    epsilon = 1e-8

    def __init__(self, inputs: int, outputs: int, style_width: int) -> None:
        super().__init__()
        self.affine = EqualLinear(style_width, inputs)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scales = 1 + self.affine(style)
        weight = self.weight * self.weight[0].numel() ** -0.5
        energy = scales.square() @ weight.square().sum((2, 3)).T
        x = F.conv2d(F.pad(x * scales[:, :, None, None], [1] * 4, mode="replicate"), weight)
        demodulation = (energy + self.epsilon).rsqrt()[:, :, None, None]
        return (x * demodulation).add_(self.bias[:, None, None])


class ToRGB(nn.Module):
    """A modulated 1×1 convolution under S styles: (B, C, H, W), (B, S, w) → (B, 3·S, H, W).

    It has no bias, which standardising the image would remove.
    """

    def __init__(self, inputs: int, style_width: int) -> None:
        super().__init__()
        self.affine = EqualLinear(style_width, inputs)
        self.weight = nn.Parameter(torch.randn(3, inputs))

    def forward(self, x: Tensor, styles: Tensor) -> Tensor:
        weights = self.weight * x.shape[1] ** -0.5 * (1 + self.affine(styles))[:, :, None]
        return (weights.flatten(1, 2) @ x.flatten(2)).unflatten(2, x.shape[2:])


class StyleBlock(nn.Module):
    """Modulated convolutions, and the ToRGB layer that reads an image off their features."""

    def __init__(self, inputs: int, outputs: int, style_width: int, convolutions: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            ModulatedConv2d(outputs if index else inputs, outputs, style_width)
            for index in range(convolutions)
        )
        self.to_rgb = ToRGB(outputs, style_width)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        for layer in self.layers:
            x = F.leaky_relu_(layer(x, style), 0.2)
        return x
