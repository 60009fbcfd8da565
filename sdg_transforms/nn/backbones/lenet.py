"""LeNet: RGB batches → (B, outputs)."""

from collections import OrderedDict

from torch import nn


class LeNet(nn.Sequential):
    """The digits benchmark's LeNet classifier: images (B, 3, size, size) → (B, outputs).

    `width` is the number of channels of the first convolution. The published network has 64.
    """

    def __init__(self, outputs: int, width: int = 64, size: int = 32) -> None:
        side = (size - 12) // 4
        if side < 1:
            raise ValueError(f"LeNet needs at least 16 px, not {size}. Use a larger size.")
        layers: dict[str, nn.Module] = {
            "conv1": nn.Conv2d(3, width, 5),
            "pool1": nn.Sequential(nn.MaxPool2d(2), nn.ReLU()),
            "conv2": nn.Conv2d(width, 2 * width, 5),
            "pool2": nn.Sequential(nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
            "fc1": nn.Sequential(nn.Linear(2 * width * side**2, 16 * width), nn.ReLU()),
            "fc2": nn.Sequential(nn.Linear(16 * width, 16 * width), nn.ReLU()),
            "head": nn.Linear(16 * width, outputs),
        }
        super().__init__(OrderedDict(layers))
