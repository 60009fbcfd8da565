"""How often small crops miss a small subject.

DATA holds ecssd/images and ecssd/masks. The 250 photos with the smallest subjects are scored. The
maps' settings were chosen on the next 250.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from benchmarks import RESULTS
from sdg_transforms import XCrop
from sdg_transforms.data.listing import list_data
from sdg_transforms.geada.crop.boxes import draw_boxes, pixel_box
from sdg_transforms.geada.crop.map_making import GRID
from sdg_transforms.geada.crop.maps import centre_bump

RECORD = RESULTS / "crop_misses.json"
PHOTOS, CROPS, SEEDS, SCALE, RATIO = 250, 100, 3, (0.08, 0.3), (3 / 4, 4 / 3)
#: A crop misses if less than this fraction of it is subject.
LEAST_SUBJECT = 0.03

#: From a photo to the top, left, height and width of each of its crops.
Cropper = Callable[[Image.Image], list[list[int]]]


def torchvision_boxes(crop: v2.RandomResizedCrop, photo: Image.Image) -> list[list[int]]:
    samples = (crop.make_params([photo]) for _ in range(CROPS))
    return [[x[name] for name in ("top", "left", "height", "width")] for x in samples]


def xcrop_boxes(crop: XCrop, photo: Image.Image) -> list[list[int]]:
    samples = (crop.make_params([photo])["boxes"].tolist() for _ in range(CROPS))
    return [pixel_box(box, photo.height, photo.width) for box in samples]


def map_boxes(weights: Tensor, photo: Image.Image) -> list[list[int]]:
    patches = torch.multinomial(weights.flatten(), CROPS, replacement=True)
    boxes = draw_boxes(patches, len(weights), photo.width / photo.height, SCALE, RATIO)
    return [pixel_box(box, photo.height, photo.width) for box in boxes.tolist()]


def score(cropper: Cropper, photos: list[Image.Image], masks: list[np.ndarray]) -> dict[str, Any]:
    """Measure each seed's misses in per cent, and how far one photo's crops lie apart."""
    misses, spreads = [], []
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        missed = []
        for photo, mask in zip(photos, masks, strict=True):
            boxes = np.array(cropper(photo))
            missed += [mask[y : y + h, x : x + w].mean() < LEAST_SUBJECT for y, x, h, w in boxes]
            centres = (boxes[:, :2] + boxes[:, 2:] / 2) / mask.shape
            spreads.append(centres.std(0).mean())
        misses.append(round(100 * statistics.fmean(missed), 2))
    return {"misses": misses, "spread": round(statistics.fmean(spreads), 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    entries = list_data(parser.parse_args().data / "ecssd")
    torch.set_num_threads(1)
    masks = [np.array(Image.open(str(entry.mask)).convert("L")) > 127 for entry in entries]
    smallest = np.argsort([mask.mean() for mask in masks], kind="stable")[:PHOTOS]
    photos = [Image.open(entries[index].path).convert("RGB") for index in smallest]
    maps = XCrop.for_dataset(photos, scale=SCALE)
    scorer = XCrop.from_pretrained("photos")
    croppers: dict[str, Cropper] = {
        "RandomResizedCrop": partial(torchvision_boxes, v2.RandomResizedCrop(224, SCALE)),
        "XCrop photos": lambda photo: map_boxes(scorer.probabilities(photo), photo),
        "centre bump": partial(map_boxes, torch.from_numpy(centre_bump(GRID)).view(GRID, GRID)),
        "XCrop.for_dataset": partial(xcrop_boxes, maps),
    }
    masks = [masks[index] for index in smallest]
    crops = {name: score(cropper, photos, masks) for name, cropper in croppers.items()}
    record = {"photos": PHOTOS, "crops": crops}
    RECORD.write_text(json.dumps(record, indent=2) + "\n")
    print(RECORD.read_text())


if __name__ == "__main__":
    main()
