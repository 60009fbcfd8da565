"""Warning classes, and helpers for error messages."""

import difflib
import importlib
import warnings
from collections.abc import Iterable
from typing import Any

PLURALS = {"image": "images", "audio": "audio"}


class FitWarning(UserWarning):
    """Warns that the fitting of weights continued, but its data or result should be checked."""


class InputWarning(UserWarning):
    """A transform continued, but may have misinterpreted its input."""


def warn(message: str) -> None:
    """Issue an `InputWarning`. Python shows each distinct message once."""
    warnings.warn(message, InputWarning, stacklevel=2)


def warn_of_fit(message: str) -> None:
    warnings.warn(message, FitWarning, stacklevel=2)


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is not `valid`, as in "Unknown layer 'layr1'. Did you mean 'layer1'?"."""
    valid = sorted(valid)
    nearest = difflib.get_close_matches(name, valid, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(valid)}."
    return f"Unknown {what} {name!r}. {hint}"


def import_extra(module: str, name: str) -> Any:
    """Import `module`. If that fails, tell the user to install the optional extra `name`."""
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
