"""What format 1 stored, under `format-1/`. These files never change: a later one adds its own."""

from pathlib import Path

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop

FOLDER = Path(__file__).parent / "format-1"
#: Each has its input, parameters and output in `expected.safetensors`, as `<name>/<part>`.
TRANSFORMS = {
    "slnp": (SLNPAugment, "images"),
    "stylemod": (StyleModAugment, "images"),
    "xcrop": (XCrop, "images"),
    "slnp-audio": (SLNPAugment, "audio"),
    "slnp-paper": (SLNPAugment, "paper-images"),
    "slnp-paper-audio": (SLNPAugment, "paper-audio"),
}
