"""How often small crops miss a small subject, and what `XCrop.for_dataset` costs.

DATA holds ecssd/images and ecssd/masks. The 250 photos with the smallest subjects are scored. The
maps' settings were chosen on the next 250.
"""

import argparse
import json
import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from benchmarks import RESULTS
from sdg_transforms import XCrop
from sdg_transforms._core import bundled
from sdg_transforms.data.listing import list_data
from sdg_transforms.geada.crop.boxes import draw_boxes, pixel_box
from sdg_transforms.geada.crop.map_making import GRID
from sdg_transforms.geada.crop.maps import centre_bump

RECORD = RESULTS / "crop_misses.json"
PHOTOS, CROPS, SEEDS, SCALE, RATIO = 250, 100, 3, (0.08, 0.3), (3 / 4, 4 / 3)
#: A crop misses if less than this fraction of it is subject.
LEAST_SUBJECT = 0.03
ROUNDS, CALLS = 100, 20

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


def call_times() -> dict[str, dict[str, float]]:
    """Time both crops in turn on a 500×375 photo: the median CPU milliseconds of a call."""
    pixels = tvf.resize(bundled.photo(), [375, 500]).contiguous()
    crops = {
        "RandomResizedCrop": v2.RandomResizedCrop(224),
        "XCrop.for_dataset": XCrop.for_dataset([pixels], size=224, progress=False),
    }
    inputs = {"PIL": tvf.to_pil_image(pixels), "uint8": pixels, "float32": pixels / 255}
    times = {}
    for kind, image in inputs.items():
        rounds: dict[str, list[float]] = {name: [] for name in crops}
        for _ in range(ROUNDS):
            for name, crop in crops.items():
                start = time.process_time()
                for _ in range(CALLS):
                    crop(image)
                rounds[name].append(1000 * (time.process_time() - start) / CALLS)
        times[kind] = {name: round(statistics.median(x), 3) for name, x in rounds.items()}
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    entries = list_data(parser.parse_args().data / "ecssd")
    torch.set_num_threads(1)
    masks = [np.array(Image.open(str(entry.mask)).convert("L")) > 127 for entry in entries]
    smallest = np.argsort([mask.mean() for mask in masks], kind="stable")[:PHOTOS]
    photos = [Image.open(entries[index].path).convert("RGB") for index in smallest]
    start = time.process_time()
    maps = XCrop.for_dataset(photos, scale=SCALE)
    map_seconds = time.process_time() - start
    scorer = XCrop.from_pretrained("photos")
    croppers: dict[str, Cropper] = {
        "RandomResizedCrop": partial(torchvision_boxes, v2.RandomResizedCrop(224, SCALE)),
        "XCrop photos": lambda photo: map_boxes(scorer.probabilities(photo), photo),
        "centre bump": partial(map_boxes, torch.from_numpy(centre_bump(GRID)).view(GRID, GRID)),
        "XCrop.for_dataset": partial(xcrop_boxes, maps),
    }
    masks = [masks[index] for index in smallest]
    record = {
        "photos": PHOTOS,
        "crops": {name: score(cropper, photos, masks) for name, cropper in croppers.items()},
        "map_milliseconds": round(1000 * map_seconds / PHOTOS, 1),
        "call_milliseconds": call_times(),
        "machine": f"one {platform.machine()} CPU thread, torch {torch.__version__}",
    }
    RECORD.write_text(json.dumps(record, indent=2) + "\n")
    print(RECORD.read_text())


if __name__ == "__main__":
    main()
