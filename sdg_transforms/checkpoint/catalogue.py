"""What each shipped weight set is for."""

from fnmatch import fnmatch
from typing import NamedTuple

from sdg_transforms.checkpoint.card import CLASSES
from sdg_transforms.checkpoint.source import SHIPPED, open_checkpoint

#: Each one's use and licence. Those to take come first.
_SETS = {
    "general": ("any images: photos, scans, volumes and digits; the fastest", "CC BY 2.0"),
    "photos": ("photos, from other cameras or as drawings", "CC BY 2.0"),
    "scans": ("medical and microscope images, slices and volumes", "MIT"),
    "digits-v2": ("digits, and other small symbols", "CC BY-SA 3.0"),
    "speech-v2": ("sound, through other microphones, rooms and lines", "CC BY-SA 4.0"),
    "natural-images": ("photos, as drawings (older)", "research only"),
    "digits": ("digits (older)", "CC BY-SA 3.0"),
    "speech": ("speech (older)", "CC BY-SA 4.0"),
}


class Pretrained(NamedTuple):
    #: What `from_pretrained` takes.
    name: str
    use: str
    #: The classes that load it.
    transforms: tuple[str, ...]
    data: str
    #: That of its data. Its model card has the terms in full.
    licence: str
    #: Of its weights.
    megabytes: float


def list_pretrained(pattern: str = "*") -> list[Pretrained]:
    """The weight sets that come with the package, or those whose names match, as "digits*"."""
    return [_described(name) for name in _SETS if fnmatch(name, pattern)]


def _described(name: str) -> Pretrained:
    parts, (use, licence) = open_checkpoint(name).config.parts, _SETS[name]
    size = sum((SHIPPED / name / part.weights).stat().st_size for part in parts)
    classes = tuple(sorted(CLASSES[part.kind] for part in parts))
    return Pretrained(name, use, classes, parts[0].origin.data, licence, round(size / 1e6, 2))
