"""What several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[Path, typer.Argument(help="A folder laid out as DATA/<class>/<file>.")]
Out = Annotated[Path, typer.Option(help="The checkpoint folder. The same command resumes in it.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings. Flags override it.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps; by default the best present.")]
Seed = Annotated[int, typer.Option(help="Seeds every random draw.")]
FitSeed = Annotated[int | None, typer.Option(help="Seeds every random draw; by default 0.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Workers = Annotated[
    int | None, typer.Option(help="Reading processes; by default up to 8 for a GPU.")
]


def say(line: str, err: bool = False) -> None:
    """Under a launcher, only the first process speaks."""
    if os.environ.get("RANK", "0") == "0":
        typer.echo(line, err=err)
