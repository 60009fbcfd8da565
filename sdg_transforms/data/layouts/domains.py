"""What a layout returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sdg_transforms.data.dataset import SampleSet

Loader = Callable[[], SampleSet]


@dataclass(frozen=True)
class Domains:
    """Loaders by name. A source is tested on its `targets_of`, or else on every target.

    Targets named "group/name" are reported by group.
    """

    sources: dict[str, Loader]
    targets: dict[str, Loader]
    #: Impulse responses that training may use, because no target does.
    responses: list[Path] = field(default_factory=list)
    #: The targets of those sources that have their own.
    targets_of: dict[str, dict[str, Loader]] = field(default_factory=dict)
    #: A source's own validation split. Without one, some of its samples are set aside.
    validation: Callable[[str], SampleSet | None] = lambda _: None


def require(path: Path, name: str, origin: str, layout: str) -> Path:
    if not path.exists():
        raise FileNotFoundError(
            f"{name} is missing: there is no {path}. Get it from {origin}. The expected layout is "
            f"DATA/{layout}, and the command takes DATA itself."
        )
    return path
