"""Writing Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def table(rows: Sequence[Iterable[str]]) -> str:
    """The first row is the header."""
    head, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def plain(value: str) -> str:
    """`value` on one line, with nothing that Markdown or HTML would act on."""
    line = " ".join(value.split())
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
