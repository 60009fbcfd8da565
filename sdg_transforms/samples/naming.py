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
    """Guess an input's role, such as sample or mask, from `path`, the keys that lead to it.

    The innermost key that is recognised decides; if none is, return None. `kind` (image or audio)
    supplies the usual names of samples.
    """
    roles = (_role(key, kind) for key in reversed(path) if isinstance(key, str))
    return next(filter(None, roles), None)


@lru_cache(maxsize=1024)
def _role(key: str, kind: SampleKind) -> Role | None:
    """Guess an input's role, such as sample or mask, from one dict key, or return None.

    The key's last known word decides: `target_image` is an image, not a label.
    """
    if key.lower() in kind.keys:
        return Role.SAMPLE
    words = _words(key)
    if _SEQUENCE_WORDS.intersection(words):
        return Role.OTHER
    known = (Role.SAMPLE if word in kind.keys else _ROLES.get(word) for word in reversed(words))
    return next(filter(None, known), None)


def label_word(path: Sequence[Key]) -> Role | None:
    """Tell whether the dict keys in `path`, which lead to an input, name it as a label.

    Return `Role.MASK` if they surely do, as `mask_image` and `label_image` do. Return `Role.LABEL`
    if it may also be a clean copy of the image, as `gt_image` may. Otherwise return None.
    """
    words = {word for key in path if isinstance(key, str) for word in _words(key)}
    if any(_ROLES.get(word) in (Role.MASK, Role.LABEL) for word in words - _COPY_WORDS):
        return Role.MASK
    return Role.LABEL if words & _COPY_WORDS else None


def _words(key: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key)]


def describe_path(path: Sequence[Key]) -> str:
    return "".join(f"[{key!r}]" for key in path) or "the input"
