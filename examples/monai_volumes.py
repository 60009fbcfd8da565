"""MONAI, on NIfTI volumes in Hounsfield units. It needs `pip install monai nibabel`."""

import tempfile
from pathlib import Path

import nibabel
import numpy as np
import torch.nn.functional as F
from monai import transforms
from monai.data import DataLoader, Dataset
from torch import nn

from sdg_transforms import StyleModAugment


def write_case(folder: Path) -> dict[str, Path]:
    label = np.zeros((32, 32, 8), np.uint8)
    label[8:20, 10:24, 2:6] = 1
    scan = (np.random.normal(-100, 40, label.shape) + 300.0 * label).astype(np.int16)
    for name, values in {"image": scan, "label": label}.items():
        nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), folder / f"{name}.nii.gz")
    return {name: folder / f"{name}.nii.gz" for name in ("image", "label")}


def main() -> float:
    train = transforms.Compose(
        [
            transforms.LoadImaged(["image", "label"], ensure_channel_first=True),
            StyleModAugment.from_pretrained("general-v2", value_range="auto").to_monai(
                keys="image"
            ),
            transforms.NormalizeIntensityd("image"),
        ]
    )
    with tempfile.TemporaryDirectory() as folder:
        batch = next(iter(DataLoader(Dataset([write_case(Path(folder))] * 2, train), batch_size=2)))
    loss = F.cross_entropy(
        nn.Conv3d(1, 2, 3, padding=1)(batch["image"]), batch["label"][:, 0].long()
    )
    loss.backward()
    return loss.item()


if __name__ == "__main__":
    print(main())
