"""Small cases on disk."""

import nibabel
import numpy as np
import torch
from PIL import Image

from sdg_transforms.data.loading import load_samples


def save(path, values, affine=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.suffixes:
        nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    else:
        (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(
            path, **options
        )
    return path


def disc(side=40, radius=11, shift=0):
    rows, columns = np.mgrid[:side, :side]
    return (np.hypot(rows - side // 2 - shift, columns - side // 2) < radius).astype(np.uint8)


def with_images(root, masks, suffix=".png", **options):
    for number, mask in enumerate(masks):
        size = mask.size if isinstance(mask, Image.Image) else mask.shape[1::-1]
        save(root / f"images/{number}.png", Image.new("L", size, number))
        save(root / f"masks/{number}{suffix}", mask, **options)
    return root


def read(root, **options):
    """The set, its images (N, C, H, W) and its class numbers (N, H, W)."""
    samples = load_samples(root, masks=True, **options)
    images = torch.stack([samples.read(n, None).content for n in range(len(samples))])
    return samples, images.numpy(), torch.stack([x.read() for x in samples.masks]).numpy()
