"""Word the text that users read: warnings, error messages, and Markdown with their text escaped."""

import difflib
import importlib
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

PLURALS = {"image": "images", "audio": "audio"}


class FitWarning(UserWarning):
    """Warns that the fitting of weights continued, but its data or result should be checked."""


class InputWarning(UserWarning):
    """A transform continued, but may have misinterpreted its input."""


def warn(message: str) -> None:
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
    try:
        return importlib.import_module(module)
    except ImportError as error:
        fix = f'Install the extra: pip install "sdg-transforms[{name}]", or ".[{name}]" in a clone.'
        raise ImportError(f"This needs {module}, which does not import ({error}). {fix}") from error


def name_some(names: Iterable[object], most: int = 20) -> str:
    listed = list(map(str, names))
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def markdown_table(rows: Sequence[Iterable[str]]) -> str:
    """Format `rows` as a Markdown table, with the first row as its header."""
    head, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def plain(value: str) -> str:
    """Put `value` on one line, and escape the characters that Markdown or HTML would interpret."""
    line = " ".join(value.split())
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
