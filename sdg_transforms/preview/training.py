"""Previews of a fit's own training data. They are not part of a checkpoint, so never pushed."""

from collections.abc import Sequence

from torch import Tensor

from sdg_transforms.preview.grid import Row, Tile, grid_png
from sdg_transforms.preview.rows import Transform, preview_row
from sdg_transforms.samples.kinds.base import Item


def epoch_preview(images: Tensor, views: Tensor, titles: list[str]) -> bytes:
    """Render a PNG with a row for each image (N, 3, H, W) and its views (N, M, 3, H, W)."""
    rows = [
        Row(title, [Tile("input", image), *(Tile("view", view) for view in own)])
        for image, own, title in zip(images, views, titles, strict=True)
    ]
    return grid_png(rows)


def demo_preview(transforms: Sequence[Transform], domains: dict[str, Tensor]) -> bytes:
    """Render the views of two digits of the first domain, and then one digit of each domain."""
    rows = [
        preview_row(transform, Item(digit), "fitted in this demo")[0]
        for transform in transforms
        for digit in next(iter(domains.values()))[:2]
    ]
    tests = [Tile(name, images[0]) for name, images in domains.items()]
    return grid_png([*rows, Row("Test domains: MNIST, and the shifts generated from it", tests)])
