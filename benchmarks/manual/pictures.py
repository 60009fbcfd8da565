"""Draw the manual's pictures, from the samples that come with the package."""

import io
from typing import Any

from PIL import Image

from benchmarks import ROOT
from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms._core import previews
from sdg_transforms._core.previews import grid_png
from sdg_transforms._core.randomness import seeded
from sdg_transforms.cli.demo import views_png

OPTIONS: list[dict[str, Any]] = [
    {},
    {"strength": 0.5},
    {"effects": {"colour": 0}},
    {"drawings": 1},
    {"drawings": 0, "inversion": 1},
]


def options_png() -> bytes:
    """Show each image transform. The rows share their seed."""
    transforms: dict[str, Any] = {}
    for given in OPTIONS:
        title = "StyleModAugment: general-v2" + "".join(f", {k}={x}" for k, x in given.items())
        transforms[title] = StyleModAugment.from_pretrained("general-v2", p=1, **given)
    transforms["SLNPAugment: photos"] = SLNPAugment.from_pretrained("photos")
    rows, photo = [], previews.photo()
    for title, transform in transforms.items():
        with seeded("options"):
            views = {f"view {n}": x for n, x in enumerate(transform.views(photo, 6), 1)}
        rows.append((title, {"input": photo} | views))
    return grid_png(rows)


def main() -> None:
    for name, draw in {"front": views_png, "options": options_png}.items():
        with seeded("demo picture", 0):
            Image.open(io.BytesIO(draw())).save(ROOT / f"docs/pictures/{name}.jpg", quality=88)


if __name__ == "__main__":
    main()
