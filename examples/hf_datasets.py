"""Hugging Face `datasets`, with `set_transform`. It needs `pip install datasets`."""

from typing import Any

import torch
import torch.nn.functional as F
from datasets import Dataset
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from sdg_transforms import StyleModAugment
from sdg_transforms.nn import LeNet


def main() -> float:
    pictures = [v2.ToPILImage()(image) for image in torch.rand(8, 1, 32, 32)]
    data = Dataset.from_dict({"image": pictures, "label": list(range(8))})  # Or load_dataset(...).
    style = StyleModAugment.from_pretrained("general-v2", inversion=0.4)
    train = v2.Compose([v2.RGB(), style, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def transform(batch: dict[str, Any]) -> dict[str, Any]:
        # One call for each image: those of one call would share a draw.
        return {"pixel_values": [train(x) for x in batch["image"]], "label": batch["label"]}

    data.set_transform(transform)
    batch = next(iter(DataLoader(data, batch_size=8)))
    loss = F.cross_entropy(LeNet(10, width=16)(batch["pixel_values"]), batch["label"])
    loss.backward()
    return loss.item()


if __name__ == "__main__":
    print(main())
