"""A plain training loop, with the transforms in the DataLoader's workers."""

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader
from torchvision.datasets import FakeData
from torchvision.models import resnet18
from torchvision.transforms import v2

from sdg_transforms import StyleModAugment


def main() -> float:
    train = v2.Compose(
        [
            v2.RandomResizedCrop(64, scale=(0.5, 1)),
            v2.RandomHorizontalFlip(),
            StyleModAugment.from_pretrained("general-v2"),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    data = FakeData(
        16, (3, 96, 128), num_classes=3, transform=train
    )  # Or ImageFolder(root, train).
    model = resnet18(num_classes=3)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001)
    for images, labels in DataLoader(data, batch_size=8, shuffle=True, num_workers=2):
        loss = F.cross_entropy(model(images), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return loss.item()


if __name__ == "__main__":
    print(main())
