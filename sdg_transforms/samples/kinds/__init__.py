"""The kinds of sample: images and audio. Other code uses them through `SampleKind`."""

from pathlib import Path

from sdg_transforms.samples.kinds.base import Format, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.kinds.waveform import WAVEFORM

KINDS: dict[str, SampleKind] = {kind.name: kind for kind in (WAVEFORM, IMAGE)}


def kind_of_file(path: Path, arrays: bool = False) -> SampleKind | None:
    """Tell from its suffix whether a file is an image or audio. Return None if it is neither.

    NIfTI and .npy files count as images only if `arrays` is set.
    """
    name = path.name.lower()
    for kind in KINDS.values():
        if path.suffix.lower() in kind.suffixes or (arrays and name.endswith(kind.array_suffixes)):
            return kind
    return None


def check_format(kind: SampleKind, form: Format, data: str) -> None:
    """Raise ValueError if `form` has audio settings and `kind` is image, or the reverse.

    `form` is a fit's image size, or its sample rate and clip duration. `data` names the data set in
    the message.
    """
    for other in KINDS.values():
        if any(getattr(form, key) for key in other.format_keys if key not in kind.format_keys):
            raise ValueError(
                f"{data} holds {kind.plural}, and the preset or settings are for {other.plural} "
                f"({', '.join(other.format_keys)}). Leave them out, or choose another preset."
            )


def check_option(kind: SampleKind, name: str) -> None:
    """Raise ValueError if the option `name` is for audio and `kind` is image, or the reverse."""
    owner = WAVEFORM if name in ("sample_rate", "lengths", "gain_db", "clipping") else IMAGE
    if kind is not owner:
        raise ValueError(f"{name}= is for {owner.plural}, and these weights are for {kind.plural}.")
