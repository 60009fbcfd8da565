"""What the second release added, kept under `recorded-2/`. These files never change.

`python -m tests.released.second` wrote the outputs of its weight sets and of its stored recipes.
"""

from functools import partial
from pathlib import Path

import safetensors.torch
import torch

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop, load_recipe
from tests.released.recorded import clip, photo

FOLDER = Path(__file__).parent / "recorded-2"
_SHIPPED = {
    SLNPAugment: ["photos", "scans", "speech-v2"],
    StyleModAugment: ["photos", "scans", "digits-v2"],
}
TRANSFORMS = {
    f"{cls.__name__}-{name}": partial(cls.from_pretrained, name)
    for cls, names in _SHIPPED.items()
    for name in names
} | {
    "XCrop-photos": partial(XCrop.from_pretrained, "photos", size=12),
    "recipe-images": partial(load_recipe, FOLDER / "images"),
    "recipe-speech": partial(load_recipe, FOLDER / "speech"),
}


def outputs(key):
    sample = clip(500).expand(6, 1, -1) if "speech" in key else photo(14, 18).expand(12, -1, -1, -1)
    transform = TRANSFORMS[key]()
    torch.manual_seed(1)
    return {key: transform(sample).contiguous()}


if __name__ == "__main__":
    tensors = {name: x for key in TRANSFORMS for name, x in outputs(key).items()}
    safetensors.torch.save_file(tensors, FOLDER / "outputs.safetensors")
