"""The `tune` command."""

from pathlib import Path
from typing import Annotated

import typer

from sdg_transforms.cli.options import (
    Column,
    Data,
    Device,
    IgnoreIndex,
    Overwrite,
    Seed,
    parse_columns,
)


def tune(
    data: Data,
    out: Annotated[
        Path, typer.Option(help="For the recipe and its report. The same command resumes.")
    ],
    expect: Annotated[
        list[str] | None, typer.Option(help="Shifts that you foresee, such as colour,blur.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="What no augmentation may change, such as colour.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="The time limit.")] = 10,
    max_source_drop: Annotated[
        float,
        typer.Option(help="Points of accuracy or Dice that a recipe may cost on your own data."),
    ] = 2,
    backbone: Annotated[
        str | None,
        typer.Option(help="The network that stands in for yours. wrn-10-1 needs no download."),
    ] = None,
    column: Column = None,
    seed: Seed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Choose an augmentation for your data, with no data from the domains that you will test on."""
    from sdg_transforms import bench

    tuning = bench.tune(
        data,
        out=out,
        expect=expect,
        keep=keep,
        minutes=minutes,
        max_source_drop=max_source_drop,
        columns=parse_columns(column),
        device=device,
        overwrite=overwrite,
        backbone=backbone,
        seed=seed,
        ignore_index=ignore_index,
    )
    typer.echo(
        f"{tuning}\n\nThe report is in {out / 'report.md'}, and views in {out / 'preview.png'}."
    )
