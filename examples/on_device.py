"""Augmenting whole batches on the device, after they were normalised."""

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms import v2

from sdg_transforms import StyleModAugment
from sdg_transforms.nn import LeNet


def main() -> float:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    normalised = v2.Normalize([0.5], [0.25])(torch.rand(64, 3, 32, 32))
    data = TensorDataset(normalised, torch.randint(10, (64,)))
    augment = StyleModAugment.from_pretrained("general-v2", mean=0.5, std=0.25)
    model = LeNet(10, width=16).to(device)
    optimiser = torch.optim.AdamW(model.parameters())
    for images, labels in DataLoader(data, batch_size=32):
        loss = F.cross_entropy(model(augment(images.to(device))), labels.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return loss.item()


if __name__ == "__main__":
    print(main())
