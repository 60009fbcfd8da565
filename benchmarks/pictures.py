"""Draw the manual's pictures, on scikit-image's free samples and the package's own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop, list_pretrained
from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.seeding import seeded
from sdg_transforms.data.layouts import camera, unseen_digits
from sdg_transforms.preview.grid import Row, Tile, grid_png
from sdg_transforms.preview.rows import preview_row
from sdg_transforms.samples import bundled
from sdg_transforms.samples.kinds.base import Item
from sdg_transforms.samples.values import to_float

FOLDER = Path(__file__).parent.parent / "docs/pictures"
SIDE = 192


def sample(name: str, zoom: float = 1.0) -> Tensor:
    pixels = getattr(import_extra("skimage.data", "corruptions"), name)()
    picture = Image.fromarray(pixels).convert("RGB")
    square = ImageOps.fit(picture, (round(zoom * SIDE),) * 2)
    return tvf.center_crop(tvf.pil_to_tensor(square), [SIDE]) / 255


def digit() -> Tensor:
    images, labels = bundled.mnist_sample()
    return to_float(tvf.resize(images[labels == 3][1], [32])).expand(3, -1, -1)


def draws(transform: Callable[[Tensor], Tensor], image: Tensor, count: int = 6) -> list[Tile]:
    return [Tile("input", image), *(Tile("", transform(image)) for _ in range(count))]


def front() -> list[Row]:
    load = StyleModAugment.from_pretrained
    paints, draws_it = (load("photos", p=1, drawings=share) for share in (0, 1))
    digits = load("digits-v2", p=1)
    other = tvf.to_pil_image(sample("chelsea"))
    cold = camera.SHIFTS["white balance"](other, np.random.default_rng(1))
    horse = Image.fromarray(import_extra("skimage.data", "corruptions").horse()).convert("L")
    printed, scanned = unseen_digits._printed(), unseen_digits.optical_digits()
    rows = {
        "Photos": (
            [paints, paints, draws_it, draws_it],
            sample("coffee"),
            {"a camera": tvf.pil_to_tensor(cold), "a drawing": tvf.pil_to_tensor(horse)},
        ),
        "Digits": (
            [digits] * 4,
            digit(),
            {"in print": printed.read(6, None).content, "a scanner": scanned.read(3, None).content},
        ),
    }
    return [
        Row(
            title,
            [
                Tile("you train on", image),
                *(Tile("our view", x(image)) for x in transforms),
                *(Tile(f"unseen: {name}", x) for name, x in unseen.items()),
            ],
        )
        for title, (transforms, image, unseen) in rows.items()
    ]


def scans() -> list[Row]:
    images = {
        "a fundus": sample("retina", 2.5),
        "a stained section": sample("immunohistochemistry"),
    }
    images["one channel"] = images["a fundus"][1:2]
    style = StyleModAugment.from_pretrained("scans", p=1)
    return [Row(f"StyleModAugment: {name}", draws(style, x)) for name, x in images.items()]


def weights() -> list[Row]:
    classes: dict[str, Any] = {x.__name__: x for x in (SLNPAugment, StyleModAugment, XCrop)}
    items = {
        "digits": Item(digit()),
        "scans": Item(sample("retina", 2.5)),
        "speech": Item(bundled.vowel(8000), 8000),
    }
    rows = []
    for listed in list_pretrained():
        item = items.get(listed.name.removesuffix("-v2"), Item(sample("coffee")))
        for name in listed.transforms:
            transform = classes[name].from_pretrained(listed.name, p=1)
            if name == "XCrop" or item.rate:
                rows.append(preview_row(transform, item, listed.name)[0])
            else:
                rows.append(Row(f"{name}: {listed.name}", draws(transform, item.content, 7)))
    return rows


def options() -> list[Row]:
    """Every row has the same draws."""
    settings: list[dict[str, Any]] = [{"strength": x} for x in (0.25, 0.5, 1, 2)]
    settings += [{"drawings": 0}, {"drawings": 1}]
    settings += [{"drawings": 0, "inversion": x} for x in (0, 1)]
    cases: list[tuple[Any, dict[str, Any]]] = [(StyleModAugment, x) for x in settings]
    cases += [(SLNPAugment, {"strength": x}) for x in (0.5, 1, 3)]
    rows = []
    for cls, given in cases:
        title = ", ".join(f"{name}={value}" for name, value in given.items())
        with seeded("options"):
            tiles = draws(cls.from_pretrained("photos", p=1, **given), sample("coffee"), 7)
        rows.append(Row(f"{cls.__name__}: photos, {title}", tiles))
    return rows


def main() -> None:
    for draw in (front, scans, weights, options):
        torch.manual_seed(0)
        (png := FOLDER / f"{draw.__name__}.png").write_bytes(grid_png(draw()))
        Image.open(png).save(png.with_suffix(".jpg"), quality=85)
        png.unlink()


if __name__ == "__main__":
    main()
