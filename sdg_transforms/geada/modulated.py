"""Style-modulated layers, with StyleGAN2's equalised learning rate."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import upsample_like

#: The negative slope of every leaky ReLU.
_LEAK = 0.2


class EqualLinear(nn.Module):
    """A linear layer with StyleGAN2's equalised learning rate. `rate` multiplies that rate."""

    def __init__(self, inputs: int, outputs: int, rate: float = 1.0) -> None:
        super().__init__()
        self.rate = rate
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        scale = self.rate * self.weight.shape[1] ** -0.5
        return torch.addmm(self.bias, x, self.weight.T, beta=self.rate, alpha=scale)


class MappingNetwork(nn.Module):
    """StyleGAN's mapping network: an MLP from noise z ~ N(0, I) to style vectors w."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EqualLinear(width, width, rate=0.01) for _ in range(depth))

    def forward(self, z: Tensor) -> Tensor:
        flat = z.flatten(0, -2)
        for layer in self.layers:
            flat = F.leaky_relu_(layer(flat), _LEAK) * 2**0.5
        return flat.view(z.shape)


class ModulatedConv2d(nn.Module):
    """StyleGAN2's modulated 3×3 convolution, in which a style vector rescales the input channels.

    (B, inputs, H, W), (B, style_width) → (B, outputs, H, W).

    Each sample's weights are w'ᵢⱼₖ = sᵢ·wᵢⱼₖ, where s = 1 + A(style) and A is a linear layer.
    Demodulation divides output channel j by sqrt(Σᵢₖ w'ᵢⱼₖ² + ε). Scaling the activations instead
    of the weights lets one ordinary convolution serve the batch.
    """

    epsilon = 1e-8

    def __init__(self, inputs: int, outputs: int, style_width: int) -> None:
        super().__init__()
        self.affine = EqualLinear(style_width, inputs)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scales = 1 + self.affine(style)
        kernel = self.weight * self.weight[0].numel() ** -0.5
        energy = scales.square() @ kernel.square().sum((2, 3)).T
        demodulation = (energy + self.epsilon).rsqrt()
        x = F.conv2d(F.pad(x * scales[:, :, None, None], [1] * 4, mode="replicate"), kernel)
        return x * demodulation[:, :, None, None] + self.bias[:, None, None]


class ToRGB(nn.Module):
    """Compute the weights of a style-modulated 1×1 convolution from features to RGB."""

    def __init__(self, inputs: int, style_width: int) -> None:
        super().__init__()
        self.affine = EqualLinear(style_width, inputs)
        self.weight = nn.Parameter(torch.randn(3, inputs))

    def forward(self, styles: Tensor) -> Tensor:
        scales = 1 + self.affine(styles.flatten(0, 1))
        weights = self.weight * self.weight.shape[1] ** -0.5 * scales[:, None]
        return weights.view(len(styles), -1, weights.shape[-1])


class StyleBlock(nn.Module):
    """Hold the generator's layers for one resolution: modulated convolutions, and a `ToRGB`."""

    def __init__(self, inputs: int, outputs: int, style_width: int, convolutions: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            ModulatedConv2d(outputs if index else inputs, outputs, style_width)
            for index in range(convolutions)
        )
        self.to_rgb = ToRGB(outputs, style_width)


def synthesise(blocks: Iterable[Any], x: Tensor, styles: Tensor) -> Tensor:
    """Run images `x`, (B, 3, H, W) in [0, 1], through the blocks, giving one output per style.

    `styles` is (B, S, style_width), and the result is (B, S, 3, H, W), not yet limited to [0, 1].
    The features are computed once, with the first style. Each style then has its own 1×1
    convolution from features to RGB. Each block works at half the resolution of the one before, and
    the blocks' RGB outputs are upsampled and summed.
    """
    features = 2 * x - 1
    images: list[Tensor] = []
    for block in blocks:
        if images:
            features = F.avg_pool2d(features, 2, ceil_mode=True)
        for layer in block.layers:
            features = F.leaky_relu(layer(features, styles[:, 0]), _LEAK)
        images.append(torch.einsum("boc,bchw->bohw", block.to_rgb(styles), features))
    image = images.pop()
    for finer in reversed(images):
        image = finer.add_(upsample_like(image, finer))
    return image.unflatten(1, (-1, 3))
