"""Load the samples that come with the package. `assets/CREDITS.md` has their terms."""

import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

_ASSETS = Path(__file__).parent / "assets"


def photo() -> Tensor:
    """Load a photo of a cat, as uint8 (3, 256, 256)."""
    with Image.open(_ASSETS / "cat.jpg") as image:
        return tvf.pil_to_tensor(image)


def scan() -> Tensor:
    """Load a picture of a retina's vessels, as uint8 (1, 192, 192)."""
    with Image.open(_ASSETS / "retina.jpg") as image:
        return tvf.pil_to_tensor(image)


def mnist_sample() -> tuple[Tensor, Tensor]:
    """Load 3,000 MNIST digits as uint8 (N, 1, 28, 28), and their labels."""
    with np.load(_ASSETS / "mnist-sample.npz") as arrays:
        images, labels = torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])
    return images.view(-1, 1, 28, 28), labels.long()


def vowel(sample_rate: int) -> Tensor:
    """Synthesise one second of a vowel with a wavering pitch, of shape (1, sample_rate)."""
    time = torch.arange(sample_rate) / sample_rate
    pitch = 130 + 30 * torch.sin(2 * math.pi * 1.5 * time)
    harmonics = torch.arange(1, 12)[:, None]
    formants = sum(torch.exp(-(((harmonics * pitch - peak) / 200) ** 2)) for peak in (500, 1400))
    phase = 2 * math.pi * pitch.cumsum(0) / sample_rate
    voice = (formants * torch.sin(harmonics * phase)).sum(0, keepdim=True)
    return 0.05 * voice * torch.sin(math.pi * time) ** 2
