"""A mask is cropped with its image, and keeps its class numbers."""

import torch
import torch.nn.functional as F
from torch import nn
from torchvision import tv_tensors
from torchvision.transforms import v2

from sdg_transforms import StyleModAugment


def main() -> float:
    train = v2.Compose(
        [
            v2.RandomResizedCrop(64, scale=(0.5, 1)),
            StyleModAugment.from_pretrained("general-v2"),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        ]
    )
    image = tv_tensors.Image(torch.randint(256, (3, 96, 128), dtype=torch.uint8))
    mask = tv_tensors.Mask(torch.randint(5, (96, 128)))
    image, mask = train(image, mask)
    loss = F.cross_entropy(nn.Conv2d(3, 5, 3, padding=1)(image[None]), mask[None])
    loss.backward()
    return loss.item()


if __name__ == "__main__":
    print(main())
