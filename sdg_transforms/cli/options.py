"""The options and helpers that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

Data = Annotated[
    Path,
    typer.Argument(
        help="A folder of files or of class folders, or a CSV, TSV or JSON-lines manifest."
    ),
]
Out = Annotated[Path, typer.Option(help="The checkpoint folder. The same command resumes in it.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings. Flags override it.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps; by default the best present.")]
Seed = Annotated[int, typer.Option(help="Seeds all random numbers.")]
FitSeed = Annotated[int | None, typer.Option(help="Seeds all random numbers; by default 0.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Workers = Annotated[
    int | None, typer.Option(help="Processes that prepare batches; by default up to 8 for a GPU.")
]
Backbone = Annotated[
    str | None, typer.Option(help="lenet, lenet-half, wrn-DEPTH-WIDTH or a timm name.")
]
IgnoreIndex = Annotated[
    int | None, typer.Option(help="The mask value of pixels to leave out, such as 255 or -1.")
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        help="A manifest's path, label, domain, mask, split or patient column: label=NAME."
    ),
]


def say(line: str, err: bool = False) -> None:
    """Print a line, to standard error if `err`. Under `torchrun`, only the first process prints."""
    if os.environ.get("RANK", "0") == "0":
        typer.echo(line, err=err)


def keywords(context: typer.Context) -> dict[str, Any]:
    """Return a command's arguments as the keywords of the Python function that it calls."""
    # An option that can be repeated is empty when it is not given.
    given = {name: x for name, x in context.params.items() if x not in ((), [])}
    pairs = given.pop("column", None) or []
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise ValueError(f"--column takes KIND=NAME, as in label={bad[0]}.")
    return given | {"columns": dict(pair.split("=", 1) for pair in pairs)}
