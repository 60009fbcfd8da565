"""The commands `bench` and `tune`."""

from pathlib import Path
from typing import Annotated

import typer

from sdg_transforms.cli.options import (
    Backbone,
    Column,
    Config,
    Data,
    Device,
    IgnoreIndex,
    Overwrite,
    Seed,
    Workers,
    keywords,
    say,
)


def bench(
    context: typer.Context,
    data: Annotated[
        Path,
        typer.Argument(
            help="DATA/<domain>/<class>/<file>, a manifest, or the root of a suite's data."
        ),
    ],
    out: Annotated[Path, typer.Option(help="For results and report. The same command resumes.")],
    source: Annotated[
        list[str] | None, typer.Option(help="The domain to train on. Repeat it for several.")
    ] = None,
    methods: Annotated[
        str | None, typer.Option(help="Such as none,randconv,slnp:p=0.5+destylization.")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            help="The method that every row is paired with; by default the best baseline."
        ),
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Runs of each method; by default 3.")] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed; by default 0.")] = None,
    suite: Annotated[
        str | None, typer.Option(help="A published, reduced or ablation protocol.")
    ] = None,
    half: Annotated[
        str | None, typer.Option(help="Target files to score: development, kept or all.")
    ] = None,
    backbone: Backbone = None,
    size: Annotated[int | None, typer.Option(help="Side at which images are used.")] = None,
    steps: Annotated[int | None, typer.Option(help="By default, scaled to the data.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="quick, or a suite's name for its training settings.")
    ] = None,
    config: Config = None,
    column: Column = None,
    device: Device = None,
    workers: Workers = None,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Compare augmentation methods: train with each on one domain, and test on the rest."""
    from sdg_transforms.bench import run_bench

    report = run_bench(**keywords(context))
    cases = "cases.csv, worst/, " if any(x.cases for x in report.results) else ""
    say(f"{report}\nWrote {cases}report.md, report.csv and report.png in {out}")


def tune(
    context: typer.Context,
    data: Data,
    out: Annotated[Path, typer.Option(help="For the recipe and its report.")],
    keep: Annotated[
        list[str] | None, typer.Option(help="Effects to turn off, such as colour.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="The time limit.")] = 10,
    backbone: Annotated[
        str | None, typer.Option(help="A stand-in for your network. wrn-10-1 needs no download.")
    ] = None,
    column: Column = None,
    seed: Seed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Check which effects your labels survive, and turn the others down."""
    from sdg_transforms.bench import tune

    say(
        f"{tune(**keywords(context))}\n\nThe report is in {out / 'report.md'}, and views in {out / 'preview.png'}."
    )
