"""Write Markdown, with users' text escaped."""

import re
from collections.abc import Iterable, Sequence


def table(rows: Sequence[Iterable[str]]) -> str:
    """Format `rows` as a Markdown table, with the first row as its header."""
    head, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def plain(value: str) -> str:
    """Put `value` on one line, and escape the characters that Markdown or HTML would interpret."""
    line = " ".join(value.split())
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
