"""What each shipped weight set is for."""

from fnmatch import fnmatch
from typing import NamedTuple

from sdg_transforms.checkpoint.card import CLASSES
from sdg_transforms.checkpoint.source import SHIPPED, open_checkpoint

#: The use and licence of each weight set. The recommended sets come first.
_SETS = {
    "general-v2": ("any images: photos, scans, volumes and digits", "MIT"),
    "speech-v3": ("speech, with other voices, rooms and microphones", "CC BY-SA 4.0"),
    "general": ("any images, with one style in each (older)", "CC BY 2.0"),
    "photos": ("photos, from other cameras or as drawings (older)", "CC BY 2.0"),
    "scans": ("medical and microscope images, slices and volumes (older)", "MIT"),
    "digits-v2": ("digits, and other small symbols (older)", "CC BY-SA 3.0"),
    "speech-v2": ("sound, through other microphones, rooms and lines (older)", "CC BY-SA 4.0"),
    "natural-images": ("photos, as drawings (older)", "research only"),
    "digits": ("digits (older)", "CC BY-SA 3.0"),
    "speech": ("speech (older)", "CC BY-SA 4.0"),
}


class Pretrained(NamedTuple):
    #: The name to pass to `from_pretrained`.
    name: str
    use: str
    #: The classes that load it.
    transforms: tuple[str, ...]
    data: str
    #: The licence of the training data. The model card has the full terms.
    licence: str
    #: The size of the weight files.
    megabytes: float


def list_pretrained(pattern: str = "*") -> list[Pretrained]:
    """List the weight sets that ship with the package, filtered by a glob such as "digits*"."""
    return [_described(name) for name in _SETS if fnmatch(name, pattern)]


def _described(name: str) -> Pretrained:
    parts, (use, licence) = open_checkpoint(name).config.parts, _SETS[name]
    size = sum((SHIPPED / name / part.weights).stat().st_size for part in parts)
    classes = tuple(sorted(CLASSES[part.kind] for part in parts))
    return Pretrained(name, use, classes, parts[0].origin.data, licence, round(size / 1e6, 2))
