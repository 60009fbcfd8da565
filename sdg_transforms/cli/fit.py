"""The commands `fit slnp`, `fit geada` and `fit stylemod`."""

from pathlib import Path
from typing import Annotated

import typer

from sdg_transforms.cli.options import (
    Backbone,
    Column,
    Config,
    Data,
    Device,
    FitSeed,
    IgnoreIndex,
    Out,
    Overwrite,
    Workers,
    keywords,
    say,
)

app = typer.Typer(help="Fit transforms on your own data.", no_args_is_help=True)
Size = Annotated[int | None, typer.Option(help="Side at which images are fitted.")]
Design = Annotated[
    str | None, typer.Option(help="The generator: light, or for geada convolutional.")
]


def _done(out: Path) -> None:
    say(f"Done: {out} holds the weights.")
    say(f"Look at them: sdg-transforms preview {out} FILE --out preview.png")


@app.command()
def slnp(
    context: typer.Context,
    data: Data,
    out: Out,
    levels: Annotated[int | None, typer.Option(help="MMD levels, one flow each.")] = None,
    steps: Annotated[int | None, typer.Option(help="Training steps for each level.")] = None,
    size: Size = None,
    preset: Annotated[
        str | None, typer.Option(help="quick, paper-pacs, paper-cifar or paper-tau.")
    ] = None,
    responses: Annotated[
        Path | None, typer.Option(help="For audio: a folder of microphones' impulse responses.")
    ] = None,
    config: Config = None,
    column: Column = None,
    seed: FitSeed = None,
    device: Device = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit SLNPAugment on images or audio."""
    from sdg_transforms.pretrain import fit_slnp

    fit_slnp(**keywords(context))
    _done(out)


@app.command()
def geada(
    context: typer.Context,
    data: Data,
    out: Out,
    epochs: Annotated[int | None, typer.Option(help="By default, scaled to the data.")] = None,
    backbone: Backbone = None,
    loss: Annotated[
        str | None, typer.Option(help="supcent, supcon, cross-entropy or instance.")
    ] = None,
    size: Size = None,
    preset: Annotated[
        str | None,
        typer.Option(help="quick, or paper-{digits,cifar10,cifar100,pacs,officehome}."),
    ] = None,
    design: Design = None,
    config: Config = None,
    column: Column = None,
    seed: FitSeed = None,
    device: Device = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit StyleModAugment against a classifier on images, then XCrop from where it looks."""
    from sdg_transforms.pretrain import fit_geada

    fit_geada(**keywords(context))
    say(f"Done: {out} holds the weights. Each epoch's views are in {out / 'epochs'}.")


@app.command()
def stylemod(
    context: typer.Context,
    data: Data,
    out: Out,
    steps: Annotated[int | None, typer.Option(help="Training steps of the generator.")] = None,
    size: Size = None,
    preset: Annotated[str | None, typer.Option(help="quick, for a trial run.")] = None,
    design: Design = None,
    config: Config = None,
    column: Column = None,
    seed: FitSeed = None,
    device: Device = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Fit StyleModAugment to change your images' style strongly while keeping their content."""
    from sdg_transforms.pretrain import fit_stylemod

    fit_stylemod(**keywords(context))
    _done(out)
