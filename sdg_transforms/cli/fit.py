"""`fit slnp`, `fit geada` and `fit stylemod`."""

from pathlib import Path
from typing import Annotated

import typer

from sdg_transforms.cli.options import (
    Column,
    Config,
    Data,
    Device,
    FitSeed,
    IgnoreIndex,
    Out,
    Overwrite,
    Workers,
    parse_columns,
    say,
)

app = typer.Typer(help="Fit transforms on your own data.", no_args_is_help=True)
Design = Annotated[
    str | None,
    typer.Option(help="The generator: convolutional, the default, or light, as in general."),
]


def _done(out: Path) -> None:
    say(f"Done: {out} holds the weights.")
    say(f"Look at them: sdg-transforms preview {out} FILE --out preview.png")


@app.command()
def slnp(
    data: Data,
    out: Out,
    levels: Annotated[int | None, typer.Option(help="MMD levels, one flow each.")] = None,
    steps: Annotated[int | None, typer.Option(help="Training steps for each level.")] = None,
    size: Annotated[int | None, typer.Option(help="Side at which images are fitted.")] = None,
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

    fit_slnp(
        data,
        out=out,
        preset=preset,
        config=config,
        columns=parse_columns(column),
        device=device,
        workers=workers,
        overwrite=overwrite,
        responses=responses,
        levels=levels,
        steps=steps,
        size=size,
        seed=seed,
    )
    _done(out)


@app.command()
def geada(
    data: Data,
    out: Out,
    epochs: Annotated[int | None, typer.Option(help="By default, scaled to the data.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="lenet, lenet-half, wrn-DEPTH-WIDTH or a timm name.")
    ] = None,
    loss: Annotated[
        str | None, typer.Option(help="supcent, supcon, cross-entropy or instance.")
    ] = None,
    size: Annotated[int | None, typer.Option(help="Side at which images are fitted.")] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="quick, or paper- and digits, cifar10, cifar100, pacs or officehome."),
    ] = None,
    design: Design = None,
    config: Config = None,
    column: Column = None,
    seed: FitSeed = None,
    device: Device = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit StyleModAugment, XCrop and a classifier on images."""
    from sdg_transforms.pretrain import fit_geada

    fit_geada(
        data,
        out=out,
        preset=preset,
        config=config,
        columns=parse_columns(column),
        device=device,
        workers=workers,
        overwrite=overwrite,
        epochs=epochs,
        backbone=backbone,
        loss=loss,
        design=design,
        size=size,
        seed=seed,
    )
    say(f"Done: {out} holds the weights. Each epoch's views are in {out / 'epochs'}.")


@app.command()
def stylemod(
    data: Data,
    out: Out,
    steps: Annotated[int | None, typer.Option(help="Training steps of the generator.")] = None,
    finder: Annotated[
        str | None, typer.Option(help="Whose subject finder to use, or distil to train one.")
    ] = None,
    size: Annotated[int | None, typer.Option(help="Side at which images are fitted.")] = None,
    preset: Annotated[str | None, typer.Option(help="quick.")] = None,
    design: Design = None,
    config: Config = None,
    column: Column = None,
    seed: FitSeed = None,
    device: Device = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Fit StyleModAugment to make distant styles that keep the content of your images."""
    from sdg_transforms.pretrain import fit_stylemod

    fit_stylemod(
        data,
        out=out,
        preset=preset,
        config=config,
        columns=parse_columns(column),
        device=device,
        workers=workers,
        overwrite=overwrite,
        steps=steps,
        finder=finder,
        ignore_index=ignore_index,
        design=design,
        size=size,
        seed=seed,
    )
    _done(out)
