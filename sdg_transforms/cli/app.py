"""Run a command, and print its errors and warnings as plain messages."""

import codecs
import dis
import io
import sys
import warnings
from typing import Any

from sdg_transforms.cli.commands import app, say

#: The exit status for an internal error: EX_SOFTWARE of sysexits.h.
_BUG_STATUS = 70
_PLAIN_SIGNS = str.maketrans({"─": "-", "−": "-", "Δ": "d", "→": "->", "±": "+/-", "×": "x"})


def _is_refusal(error: Exception) -> bool:
    """Tell whether an error is the user's to fix: an OSError, or one that this package raised."""
    last: Any = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    ours = last.tb_frame.f_globals.get("__name__", "").startswith("sdg_transforms.")
    raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    expected = isinstance(error, ValueError | TypeError | ImportError)
    return isinstance(error, OSError) or (ours and raised and expected)


def _substitute(error: Any) -> tuple[str, int]:
    """Replace the signs that an output encoding such as cp1252 lacks, as a `codecs` handler."""
    text = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def main() -> None:
    codecs.register_error("sdg-transforms", _substitute)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="sdg-transforms")
    arguments = [x for x in sys.argv[1:] if x != "--debug"]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", err=True)
        try:
            app(arguments, prog_name="sdg-transforms")
        except Exception as error:
            if "--debug" in sys.argv:
                raise
            if _is_refusal(error):
                print(f"error: {error}", file=sys.stderr)
                sys.exit(1)
            print(
                f"internal error: {type(error).__name__}: {error}\nThis is most likely a bug in "
                "sdg-transforms. Run the command with --debug, and report the traceback.",
                file=sys.stderr,
            )
            sys.exit(_BUG_STATUS)
