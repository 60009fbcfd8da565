"""Tell an item's role from its dict keys."""

import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache

#: A dict key or a position.
Key = str | int


class Role(Enum):
    SAMPLE = "sample"
    MASK = "mask"
    #: Boxes or keypoints.
    COORDINATES = "coordinates"
    #: Named as a label: a mask if it has the sample's spatial shape, and otherwise a class.
    LABEL = "label"
    #: Named like `gt_image`: a mask, or a clean copy of the image.
    COPY = "copy"
    #: A class label, an id, or anything else that passes through.
    OTHER = "other"


#: The usual dict keys of a sample.
SAMPLE_KEYS = {
    "image": ("image", "img", "pixel_values", "images", "imgs"),
    "audio": ("waveform", "audio", "input_values", "wav", "speech", "array", "samples"),
}
_WORDS = {
    "mask masks seg segs segmentation segmentations": Role.MASK,
    "label labels target targets gt annotation annotations "
    "instance instances heatmap heatmaps weight weights": Role.LABEL,
    "box boxes bbox bboxes bndbox obb rois polygon polygons "
    "keypoint keypoints kpts joints landmarks points": Role.COORDINATES,
    "mel spectrogram spec features meta depth "
    "id ids size sizes shape length lengths len rate": Role.OTHER,
}
_ROLES = {word: role for words, role in _WORDS.items() for word in words.split()}
#: Label words that may also name a clean copy of the image, as in `gt_image`.
_COPY_WORDS = {"gt", "target", "targets"}
#: Words for a sequence's masks, as in `attention_mask`, which are not segmentation masks.
_SEQUENCE_WORDS = {"attention", "padding", "pad"}


@lru_cache(maxsize=1024)
def named_role(path: tuple[Key, ...], modality: str) -> Role | None:
    """Return the role that the innermost known word of the dict keys implies, or None.

    An image's key that also names a label, as `mask_image` does, is a label's.
    """
    keys = [key for key in path if isinstance(key, str)]
    known = _ROLES | dict.fromkeys(SAMPLE_KEYS[modality], Role.SAMPLE)
    words = [x for key in keys for x in ([key] if key in known else _words(key))]
    if keys and _SEQUENCE_WORDS.intersection(_words(keys[-1])):
        return Role.OTHER
    roles = [known[word] for word in words if word in known]
    if modality == "image" and roles[-1:] == [Role.SAMPLE] and {Role.MASK, Role.LABEL} & set(roles):
        return Role.COPY if _COPY_WORDS.intersection(words) else Role.MASK
    return roles[-1] if roles else None


def is_label_key(key: Key) -> bool:
    """Tell whether a key surely names a mask or a label, and not a clean copy of the image."""
    words = set(_words(key)) - _COPY_WORDS if isinstance(key, str) else ()
    return any(_ROLES.get(word) in (Role.MASK, Role.LABEL) for word in words)


def _words(key: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key)]


def describe_path(path: Sequence[Key]) -> str:
    return "".join(f"[{key!r}]" for key in path) or "the input"
