"""Define `Domains`, the source and target data sets that a benchmark's reader returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sdg_transforms.data.dataset import SampleSet

Loader = Callable[[], SampleSet]


@dataclass(frozen=True)
class Domains:
    """Functions that load a benchmark's source (training) and target (test) domains, by name.

    A source is tested on its entry in `targets_of` or, if it has none, on all `targets`. Targets
    named "group/name" are reported by group.
    """

    sources: dict[str, Loader]
    targets: dict[str, Loader]

    #: The targets of each source that is not tested on all of them.
    targets_of: dict[str, dict[str, Loader]] = field(default_factory=dict)
    #: Loads a source's validation split. If it returns None, source samples are held out instead.
    validation: Callable[[str], SampleSet | None] = lambda _: None


def require(path: Path, name: str, origin: str, layout: str) -> Path:
    if not path.exists():
        raise FileNotFoundError(
            f"{name} is missing: there is no {path}. Get it from {origin}. The expected layout is "
            f"DATA/{layout}, and the command takes DATA itself."
        )
    return path
