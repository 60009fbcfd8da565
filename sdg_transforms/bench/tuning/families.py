"""Define the families of simulated shifts on which `tune` tests its candidate augmentations."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from torch import Tensor

from sdg_transforms._core.messages import unknown

#: Other words that people use for a family.
_SYNONYMS = {"color": "colour", "brightness": "exposure", "reverb": "room", "gain": "level"}


@dataclass(frozen=True)
class Family:
    """One kind of simulated domain shift, such as blur, with random parameters for each sample."""

    #: Shifts a float batch on the CPU. It shares no code with the augmentations that it tests.
    shift: Callable[[Tensor], Tensor]
    #: What it changes, such as "colour". If set, `tune` checks that the labels survive it.
    cue: str | None = None
    #: Other families whose changes this one includes, as "haze" includes "exposure".
    involves: tuple[str, ...] = ()
    #: Whether it moves pixels or stretches time, so that masks would no longer fit.
    moves: bool = False


def family_names(given: str | Iterable[str] | None, families: Collection[str]) -> list[str]:
    """Parse names of domain shifts, given as "colour,blur" or as a list, and return them sorted.

    Synonyms such as "color" are accepted. A name that is not in `families` raises an error.
    """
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
