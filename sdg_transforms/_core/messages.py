"""Warning classes, and helpers for error messages."""

import difflib
import importlib
import warnings
from collections.abc import Iterable
from typing import Any


class FitWarning(UserWarning):
    """The fit went on, but its data or its result needs a look."""


class InputWarning(UserWarning):
    """A transform went on, but may have misread what it was given."""


def warn(message: str) -> None:
    """Issue an `InputWarning`. Python shows each distinct message once."""
    warnings.warn(message, InputWarning, stacklevel=2)


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Write a message that refuses `name` and offers the nearest valid one."""
    valid = sorted(valid)
    nearest = difflib.get_close_matches(name, valid, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(valid)}."
    return f"Unknown {what} {name!r}. {hint}"


def import_extra(module: str, name: str) -> Any:
    """Import a module that the extra `name` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which does not import ({error}). Install the extra: pip install "
            f'"sdg-transforms[{name}]", or ".[{name}]" in a clone.'
        ) from error


def name_some(names: Iterable[object], most: int = 20) -> str:
    listed = list(map(str, names))
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
