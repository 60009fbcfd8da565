"""Measure the views of stored and shipped transforms, to compare them between releases."""

from functools import partial
from pathlib import Path

import torch
from PIL import Image
from torchvision.transforms.v2 import functional as tvf

import sdg_transforms
from sdg_transforms import SLNPAugment, StyleModAugment, XCrop, load_recipe

HERE = Path(__file__).parent
FOLDER = HERE / "recorded-3"
_COUNT = 300
_SOURCES = {
    StyleModAugment: [
        *(FOLDER / x for x in ("light", "finder", "effects", "scanner")),
        HERE / "format-1/images",
        *("general", "photos", "scans", "digits-v2", "digits", "natural-images"),
    ],
    SLNPAugment: [
        *(HERE / "format-1" / x for x in ("images", "paper-images", "audio", "paper-audio")),
        FOLDER / "channel",
        *("photos", "scans", "digits", "natural-images", "speech", "speech-v2"),
    ],
    XCrop: [HERE / "format-1/images", FOLDER / "maps", "photos", "digits"],
}
#: Loads each transform, by a name such as "XCrop maps".
LOADERS = {
    f"{cls.__name__} {Path(source).name}": partial(
        cls.from_pretrained, source, **({"size": (24, 32)} if cls is XCrop else {})
    )
    for cls, sources in _SOURCES.items()
    for source in sources
} | {
    f"recipe {folder.name}": partial(load_recipe, folder)
    for folder in sorted(HERE.glob("recorded-*/*"))
    if (folder / "recipe.json").exists()
}


def photo():
    (path,) = Path(sdg_transforms.__file__).parent.glob("**/cat.jpg")
    return tvf.resize(tvf.pil_to_tensor(Image.open(path)), [24, 32]) / 255


def clip():
    time = torch.arange(2000) / 8000
    return 0.1 * torch.sin(2 * torch.pi * 300 * time * (1 + time))[None]


def measured(name):
    """Return each view's mean, contrast, change, fine detail and colourfulness: (5, views)."""
    sound = any(word in name for word in ("audio", "channel", "speech"))
    sample = clip() if sound else photo()
    transform, options = LOADERS[name](), {"sample_rate": 8000} if sound else {}
    torch.manual_seed(0)
    views = transform(sample.expand(_COUNT, *sample.shape), **options)
    parts = views, views - views.mean(-1, True), views - sample, views.diff(), views - views[:, :1]
    return torch.stack([x.abs().flatten(1).mean(1) for x in parts])
