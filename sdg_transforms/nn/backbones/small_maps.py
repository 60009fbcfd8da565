"""Convolve small feature maps with one matrix product, which is much faster on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

#: On larger maps, the library's own convolution is faster.
_MOST_PIXELS = 36


class SmallMapConv2d(nn.Conv2d):
    """An `nn.Conv2d` that is faster on a CPU when its output is about 6×6 pixels or smaller.

    It then convolves with one matrix product. That saves a quarter of the time of a ResNet-18's
    training step on 96 px images.
    """

    def forward(self, x: Tensor) -> Tensor:
        (side, _), (step, _) = self.kernel_size, self.stride
        if not x.is_cpu or x.shape[2:].numel() > _MOST_PIXELS * step**2:
            return super().forward(x)
        padded = F.pad(x.permute(0, 2, 3, 1), [0, 0] + [side // 2] * 4)
        # One gather has a far cheaper backward pass than nine slices.
        places = torch.arange(padded.shape[1:3].numel()).view(padded.shape[1:3])
        places = places.unfold(0, side, step).unfold(1, side, step)
        patches = padded.flatten(1, 2).index_select(1, places.flatten())
        kernel = self.weight.permute(0, 2, 3, 1).flatten(1)
        patches = patches.view(len(x), *places.shape[:2], kernel.shape[1])
        return F.linear(patches, kernel, self.bias).permute(0, 3, 1, 2)


def use_matrix_products(model: nn.Module) -> None:
    """Replace each ordinary 3×3 convolution in `model` by a `SmallMapConv2d` with its weights."""
    for name, old in list(model.named_modules()):
        if type(old) is nn.Conv2d and _is_ordinary(old):
            # On the meta device, building a layer uses no random numbers.
            new = SmallMapConv2d(
                old.in_channels, old.out_channels, 3, old.stride[0], 1, device="meta"
            )
            new.weight, new.bias = old.weight, old.bias
            model.set_submodule(name, new)


def _is_ordinary(layer: nn.Conv2d) -> bool:
    shape = layer.kernel_size, layer.padding, layer.dilation
    plain = layer.groups == 1 and layer.padding_mode == "zeros"
    return plain and shape == ((3, 3), (1, 1), (1, 1)) and layer.stride[0] == layer.stride[1]
