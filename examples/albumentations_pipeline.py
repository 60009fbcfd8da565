"""albumentations, with a mask, boxes and keypoints. It needs `pip install albumentations`."""

import albumentations as A
import numpy as np
import torch.nn.functional as F
from torch import nn

from sdg_transforms import StyleModAugment


def main() -> float:
    train = A.Compose(
        [
            A.RandomResizedCrop((64, 64), scale=(0.5, 1)),
            A.HorizontalFlip(),
            StyleModAugment.from_pretrained("general-v2").to_albumentations(),
            A.Normalize(),
            A.ToTensorV2(),
        ],
        bbox_params=A.BboxParams("pascal_voc", label_fields=["classes"]),
        keypoint_params=A.KeypointParams("xy"),
    )
    image, mask = (
        np.random.randint(256, size=(96, 128, 3), dtype=np.uint8),
        np.zeros((96, 128), np.uint8),
    )
    mask[30:70, 40:90] = 1
    sample = train(
        image=image, mask=mask, bboxes=[[40, 30, 90, 70]], classes=[1], keypoints=[[64, 48]]
    )
    logits = nn.Conv2d(3, 2, 3, padding=1)(sample["image"][None])
    loss = F.cross_entropy(logits, sample["mask"][None].long())
    loss.backward()
    return loss.item()


if __name__ == "__main__":
    print(main())
