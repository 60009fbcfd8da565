"""A family of shifts, which validation data is put through."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from torch import Tensor

from sdg_transforms._core.messages import unknown

#: Other words that people use for a family.
_SYNONYMS = {"color": "colour", "brightness": "exposure", "reverb": "room", "gain": "level"}


@dataclass(frozen=True)
class Family:
    #: On a float batch on the CPU. It shares no code with any candidate.
    shift: Callable[[Tensor], Tensor]
    #: What the classes differ by, if this family destroys their labels. None is not checked.
    cue: str | None = None
    #: The other families whose cues it changes too.
    involves: tuple[str, ...] = ()
    moves: bool = False


def family_names(given: str | Iterable[str] | None, families: Collection[str]) -> list[str]:
    """From "colour,blur", or a list."""
    words = (
        x.strip().lower()
        for y in ([given] if isinstance(given, str) else given or ())
        for x in y.split(",")
    )
    names = sorted({_SYNONYMS.get(word, word) for word in words if word})
    if strays := [name for name in names if name not in families]:
        raise ValueError(unknown("family of shifts", strays[0], families))
    return names


def with_involved(names: Iterable[str], families: Mapping[str, Family]) -> set[str]:
    return {x for name in names for x in (name, *families[name].involves)}
