"""Guess an item's role from its dict keys."""

import re
from collections.abc import Sequence
from functools import lru_cache

from sdg_transforms.samples.kinds.base import SampleKind
from sdg_transforms.samples.roles import Role

#: A dict key or a position.
Key = str | int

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


def named_role(path: Sequence[Key], kind: SampleKind) -> Role | None:
    """Return the role that the innermost recognised key suggests."""
    roles = (_role(key, kind) for key in reversed(path) if isinstance(key, str))
    return next(filter(None, roles), None)


@lru_cache(maxsize=1024)
def _role(key: str, kind: SampleKind) -> Role | None:
    """Guess a role from a key's last known word: `target_image` is an image, not a label."""
    if key.lower() in kind.keys:
        return Role.SAMPLE
    words = _words(key)
    if _SEQUENCE_WORDS.intersection(words):
        return Role.OTHER
    known = (Role.SAMPLE if word in kind.keys else _ROLES.get(word) for word in reversed(words))
    return next(filter(None, known), None)


def label_word(path: Sequence[Key]) -> Role | None:
    """Tell how surely the keys in `path` name a label: MASK, LABEL, or None for not at all.

    MASK is sure, as for `mask_image` or `label_image`. LABEL may also be a clean copy of the image,
    as for `gt_image`.
    """
    words = {word for key in path if isinstance(key, str) for word in _words(key)}
    if any(_ROLES.get(word) in (Role.MASK, Role.LABEL) for word in words - _COPY_WORDS):
        return Role.MASK
    return Role.LABEL if words & _COPY_WORDS else None


def _words(key: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key)]


def describe_path(path: Sequence[Key]) -> str:
    return "".join(f"[{key!r}]" for key in path) or "the input"
