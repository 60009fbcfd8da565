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
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import XCrop
from sdg_transforms.data.listing import list_data
from sdg_transforms.nn.xcrop.boxes import draw_boxes, pixel_box
from sdg_transforms.nn.xcrop.maps import centre_bump
from sdg_transforms.samples import bundled
from sdg_transforms.transforms.map_making import GRID

RESULTS = Path(__file__).parent / "results/crop_misses.json"
PHOTOS, CROPS, SEEDS, SCALE, RATIO = 250, 100, 3, (0.08, 0.3), (3 / 4, 4 / 3)
#: A crop misses if less than this fraction of it is subject.
LEAST_SUBJECT = 0.03
#: This bump spreads its centres about as widely as the maps do on the other 250 photos.
NARROW = 0.14
ROUNDS, CALLS = 100, 20

#: From a photo to the top, left, height and width of one crop.
Cropper = Callable[[Image.Image], list[int]]


def torchvision_box(crop: v2.RandomResizedCrop, photo: Image.Image) -> list[int]:
    params = crop.make_params([photo])
    return [params[name] for name in ("top", "left", "height", "width")]


def xcrop_box(crop: XCrop, photo: Image.Image) -> list[int]:
    return pixel_box(crop.make_params([photo])["boxes"].tolist(), photo.height, photo.width)


def fixed_map_box(weights: np.ndarray, photo: Image.Image) -> list[int]:
    patch = torch.multinomial(torch.from_numpy(weights), 1)
    box = draw_boxes(patch, GRID, photo.width / photo.height, SCALE, RATIO)[0]
    return pixel_box(box.tolist(), photo.height, photo.width)


def score(cropper: Cropper, photos: list[Image.Image], masks: list[np.ndarray]) -> dict[str, Any]:
    """Measure each seed's misses in per cent, and how far one photo's crops lie apart."""
    misses, spreads = [], []
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        missed = []
        for photo, mask in zip(photos, masks, strict=True):
            boxes = np.array([cropper(photo) for _ in range(CROPS)])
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
    croppers: dict[str, Cropper] = {
        "RandomResizedCrop": partial(torchvision_box, v2.RandomResizedCrop(224, SCALE)),
        "XCrop photos": partial(xcrop_box, XCrop.from_pretrained("photos", scale=SCALE)),
        "centre bump": partial(fixed_map_box, centre_bump(GRID)),
        "narrow centre bump": partial(fixed_map_box, centre_bump(GRID, NARROW)),
        "XCrop.for_dataset": partial(xcrop_box, maps),
    }
    masks = [masks[index] for index in smallest]
    record = {
        "photos": PHOTOS,
        "crops": {name: score(cropper, photos, masks) for name, cropper in croppers.items()},
        "map_milliseconds": round(1000 * map_seconds / PHOTOS, 1),
        "call_milliseconds": call_times(),
        "machine": f"one {platform.machine()} CPU thread, torch {torch.__version__}",
    }
    RESULTS.write_text(json.dumps(record, indent=2) + "\n")
    print(RESULTS.read_text())


if __name__ == "__main__":
    main()
