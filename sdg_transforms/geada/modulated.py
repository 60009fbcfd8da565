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
    """Apply StyleGAN2's modulated 3×3 convolution to (B, inputs, H, W), given (B, style_width).

    Each sample's weights are w'ᵢⱼₖ = sᵢ·wᵢⱼₖ, where s = 1 + A(style) and A is a linear layer.
    Demodulation divides output channel j by sqrt(Σᵢₖ w'ᵢⱼₖ² + ε). Scaling the activations instead
    of the weights lets one ordinary convolution serve the batch.
    """

    def __init__(self, inputs: int, outputs: int, style_width: int) -> None:
        super().__init__()
        self.affine = EqualLinear(style_width, inputs)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scales = 1 + self.affine(style)
        kernel = self.weight * self.weight[0].numel() ** -0.5
        energy = scales.square() @ kernel.square().sum((2, 3)).T
        demodulation = (energy + 1e-8).rsqrt()
        x = F.conv2d(F.pad(x * scales[:, :, None, None], [1] * 4, mode="replicate"), kernel)
        return x * demodulation[:, :, None, None] + self.bias[:, None, None]


class StyleBlock(nn.Module):
    """Hold one resolution's modulated convolutions, and its modulated 1×1 convolution to RGB."""

    def __init__(self, inputs: int, outputs: int, style_width: int, convolutions: int) -> None:
        super().__init__()
        widths = [inputs] + [outputs] * (convolutions - 1)
        self.layers = nn.ModuleList(ModulatedConv2d(x, outputs, style_width) for x in widths)
        self.to_rgb = nn.Module()
        self.to_rgb.affine = EqualLinear(style_width, outputs)
        self.to_rgb.weight = nn.Parameter(torch.randn(3, outputs))


def synthesise(blocks: Iterable[Any], x: Tensor, styles: Tensor) -> Tensor:
    """Run images (B, 3, H, W) in [0, 1] through the blocks, and sum their RGB outputs.

    `styles` is (B, S, style_width), and the unbounded result is (B, S, 3, H, W). The features are
    computed once, with the first style, each block's at half the resolution of the one before.
    """
    features = 2 * x - 1
    images: list[Tensor] = []
    for block in blocks:
        if images:
            features = F.avg_pool2d(features, 2, ceil_mode=True)
        for layer in block.layers:
            features = F.leaky_relu(layer(features, styles[:, 0]), _LEAK)
        scales = 1 + block.to_rgb.affine(styles.flatten(0, 1))
        weights = block.to_rgb.weight * features.shape[1] ** -0.5 * scales[:, None]
        weights = weights.view(len(x), -1, features.shape[1])
        images.append(torch.einsum("boc,bchw->bohw", weights, features))
    image = images.pop()
    for finer in reversed(images):
        image = finer.add_(upsample_like(image, finer))
    return image.unflatten(1, (-1, 3))
