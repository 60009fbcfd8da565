"""Draw the manual's pictures. With DATA, also train the two networks of the README's picture.

That one shows nuclei of the 2018 Data Science Bowl (BBBC038, CC0). The others show scikit-image's
CC0 samples.
"""

import argparse
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as tvf
from torchvision.utils import draw_segmentation_masks

from benchmarks import ROOT
from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms._core.imaging import upsample_like
from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.pictures import Row, Tile, grid_png
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.run import Run
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.segmentation import sliding_window
from sdg_transforms.pretrain.patches import Patches
from sdg_transforms.pretrain.progress import Progress

SIDE = 192


def sample(name: str, zoom: float = 1.0) -> Tensor:
    pixels = getattr(import_extra("skimage.data", "corruptions"), name)()
    square = ImageOps.fit(Image.fromarray(pixels).convert("RGB"), (round(zoom * SIDE),) * 2)
    return tvf.center_crop(tvf.pil_to_tensor(square), [SIDE]) / 255


def views(transform: Callable[[Tensor], Tensor], image: Tensor) -> list[Tile]:
    return [Tile("input", image), *(Tile("", transform(image)) for _ in range(6))]


def options() -> list[Row]:
    """Show each image transform. The rows of StyleModAugment on the photo share their seed."""
    settings: list[dict[str, Any]] = [{}, {"strength": 0.5}, {"drawings": 1}]
    settings += [{"drawings": 0, "inversion": 1}]
    rows = []
    for given in settings:
        title = "".join(f", {name}={value}" for name, value in given.items())
        with seeded("options"):
            tiles = views(
                StyleModAugment.from_pretrained("general", p=1, **given), sample("coffee")
            )
        rows.append(Row(f"StyleModAugment: general{title}", tiles))
    style = StyleModAugment.from_pretrained("general", p=1, drawings=0)
    perturb = SLNPAugment.from_pretrained("photos")
    return [
        *rows,
        Row("StyleModAugment: general, with a mask", views(style, sample("retina", 2.5))),
        Row("SLNPAugment: photos", views(perturb, sample("coffee"))),
    ]


@torch.no_grad()
def predict(model: nn.Module, data: Patches, index: int) -> Tensor:
    image, true = data.whole(index)
    probabilities = sliding_window(model, data.reduced(image), data.size, data.size // 4)
    return upsample_like(probabilities[None], true)[0].argmax(0)


def front(data: Path) -> list[Row]:
    """Show the scoreboard's first seed from fluorescence, on the test image of our median Dice."""
    settings = BenchSettings.over_suite("real-scans", None, None, {"sources": ["fluorescence"]})
    (experiment,) = load_experiments(data, settings)
    source, target = experiment.source_tensors[0], experiment.target_tensors["histology"]
    assert isinstance(source, Patches) and isinstance(target, Patches)
    plain, ours = (
        Run.plan(experiment, method, settings.seed, {}, ROOT / "runs").trained(
            torch.device("cpu"), Progress(True)
        )[0]
        for method in ("none", "stylemod:weights=general")
    )

    def dice(model: nn.Module, index: int) -> float:
        found, true = predict(model, target, index) > 0, target.whole(index)[1] > 0
        return float(200 * (found & true).sum() / (found.sum() + true.sum()))

    ranked = sorted(range(len(target.samples)), key=lambda index: dice(ours, index))
    index = ranked[len(ranked) // 2]
    image, true = target.whole(index)

    def marked(mask: Tensor) -> Tensor:
        return draw_segmentation_masks(image, mask > 0, 0.7, "limegreen")

    known = max((source.whole(n)[0] for n in range(16)), key=lambda x: float(x.std()))
    training = [Tile("input", known)]
    with seeded("front"):
        for inversion in (0, 0, 1):
            style = StyleModAugment.from_pretrained("general", p=1, drawings=0, inversion=inversion)
            training.append(Tile("a negative view" if inversion else "a view", style(known[:1])))
    tests = [Tile("input", image), Tile("true nuclei", marked(true))]
    for name, model in (("without us", plain), ("with us", ours)):
        found = marked(predict(model, target, index))
        tests.append(Tile(f"{name}: Dice {dice(model, index):.0f}", found))
    return [
        Row("Training: fluorescent nuclei, and what StyleModAugment makes of them", training),
        Row("Test: stained nuclei, in grey. Neither U-Net saw any in training", tests),
    ]


def save(name: str, rows: list[Row], side: int) -> None:
    picture = Image.open(io.BytesIO(grid_png(rows, side)))
    picture.save(ROOT / f"docs/pictures/{name}.jpg", quality=88)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", nargs="?")
    data = parser.parse_args().data
    torch.manual_seed(0)
    save("options", options(), 128)
    if data:
        save("front", front(data), SIDE)


if __name__ == "__main__":
    main()
