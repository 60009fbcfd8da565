"""Render previews of a fit's training data. They stay out of checkpoints, so are never pushed."""

from torch import Tensor

from sdg_transforms.preview.grid import Row, Tile, grid_png


def epoch_preview(images: Tensor, views: Tensor, titles: list[str]) -> bytes:
    """Render a PNG with a titled row for each training image and its M augmented copies.

    `images` is (N, 3, H, W), and the copies, `views`, are (N, M, 3, H, W).
    """
    rows = [
        Row(title, [Tile("input", image), *(Tile("view", view) for view in own)])
        for image, own, title in zip(images, views, titles, strict=True)
    ]
    return grid_png(rows)
