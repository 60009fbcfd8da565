"""What the package's errors and warnings share."""

import difflib
from collections.abc import Iterable


class FitWarning(UserWarning):
    """The fit went on, but its data or its result needs a look."""


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """A message that refuses `name` and offers the nearest valid one."""
    valid = sorted(valid)
    nearest = difflib.get_close_matches(name, valid, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(valid)}."
    return f"Unknown {what} {name!r}. {hint}"
