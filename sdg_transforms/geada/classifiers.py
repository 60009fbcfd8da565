"""The classifiers of the paper's digit and CIFAR experiments: RGB batches → (B, outputs)."""

import torch.nn.functional as F
from torch import Tensor, nn


class LeNet(nn.Sequential):
    """LeNet for digits (B, 3, size, size), whose first convolution has `width` channels."""

    def __init__(self, outputs: int, width: int = 64, size: int = 32) -> None:
        side = (size - 12) // 4
        if side < 1:
            raise ValueError(f"LeNet needs at least 16 px, not {size}. Use a larger size.")
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 5)
        self.pool1 = nn.Sequential(nn.MaxPool2d(2), nn.ReLU())
        self.conv2 = nn.Conv2d(width, 2 * width, 5)
        self.pool2 = nn.Sequential(nn.MaxPool2d(2), nn.ReLU(), nn.Flatten())
        self.fc1 = nn.Sequential(nn.Linear(2 * width * side**2, 16 * width), nn.ReLU())
        self.fc2 = nn.Sequential(nn.Linear(16 * width, 16 * width), nn.ReLU())
        self.head = nn.Linear(16 * width, outputs)


class WideResNet(nn.Sequential):
    """WRN-`depth`-`widen` of Zagoruyko and Komodakis (2016), with pre-activation blocks."""

    def __init__(self, outputs: int, depth: int = 16, widen: int = 4) -> None:
        if depth % 6 != 4 or not 10 <= depth <= 100 or not 1 <= widen <= 16:
            raise ValueError(f"No WRN-{depth}-{widen}: depth is 10, 16, … 100, and width 1 to 16.")
        super().__init__()
        self.conv1, inputs = nn.Conv2d(3, 16, 3, padding=1, bias=False), 16
        for stage in range(3):
            width = 16 * widen * 2**stage
            first = _WideBlock(inputs, width, stride=2 if stage else 1)
            rest = [_WideBlock(width, width, stride=1) for _ in range((depth - 4) // 6 - 1)]
            self.add_module(f"block{stage + 1}", nn.Sequential(first, *rest))
            inputs = width
        average = nn.AdaptiveAvgPool2d(1)
        self.pool = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(), average, nn.Flatten())
        self.head = nn.Linear(inputs, outputs)


class _WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(inputs)
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )
        widens = inputs != outputs
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if widens else None

    def forward(self, x: Tensor) -> Tensor:
        active = F.relu(self.norm(x))
        return self.residual(active) + (x if self.shortcut is None else self.shortcut(active))
