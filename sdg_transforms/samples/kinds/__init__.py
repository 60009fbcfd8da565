"""The kinds of sample. Other code asks a kind, and never tests which one it has."""

from pathlib import Path

from torch import Tensor

from sdg_transforms.samples.kinds.base import Format, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.kinds.waveform import WAVEFORM

#: A data set's bare tensor is of the first kind that it resembles.
KINDS: dict[str, SampleKind] = {kind.name: kind for kind in (WAVEFORM, IMAGE)}


def kind_of_file(path: Path, arrays: bool = False) -> SampleKind | None:
    """Find a file's kind by its suffix. Files of bare `arrays` count only if asked for."""
    name = path.name.lower()
    for kind in KINDS.values():
        if path.suffix.lower() in kind.suffixes or (arrays and name.endswith(kind.array_suffixes)):
            return kind
    return None


def kind_of_tensor(tensor: Tensor) -> SampleKind:
    return next(kind for kind in KINDS.values() if kind.resembles(tensor))


def check_format(kind: SampleKind, form: Format, data: str) -> None:
    """Refuse settings that belong to another kind than the one that `data` holds."""
    for other in KINDS.values():
        if any(getattr(form, key) for key in other.format_keys if key not in kind.format_keys):
            raise ValueError(
                f"{data} holds {kind.plural}, and the preset or settings are for {other.plural} "
                f"({', '.join(other.format_keys)}). Leave them out, or choose another preset."
            )


def check_option(kind: SampleKind, name: str) -> None:
    """Refuse a transform's option that belongs to another kind than its weights are for."""
    owner = WAVEFORM if name in WAVEFORM.option_keys else IMAGE
    if kind is not owner:
        raise ValueError(f"{name}= is for {owner.plural}, and these weights are for {kind.plural}.")
