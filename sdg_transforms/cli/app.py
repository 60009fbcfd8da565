"""Define the commands, and print their errors and warnings as plain messages."""

import codecs
import dis
import io
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.catalogue import list_pretrained
from sdg_transforms.cli import bench, fit
from sdg_transforms.cli.options import Overwrite, Seed, say

#: The exit status for an internal error: EX_SOFTWARE of sysexits.h.
_BUG_STATUS = 70
_PLAIN_SIGNS = str.maketrans({"─": "-", "−": "-", "Δ": "d", "→": "->", "±": "+/-", "×": "x"})

app = typer.Typer(
    help="Learned, frozen augmentations for single-domain generalisation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(bench.tune)
app.add_typer(fit.app, name="fit")
app.command()(bench.bench)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Show the traceback of any error.")
    ] = False,
) -> None:
    """Declare the options that come before a command."""


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(help="Folder for the pictures; by default a new one under runs/.")
    ] = None,
    seed: Seed = 0,
    device: Annotated[str, typer.Option(help="cpu, cuda or mps.")] = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Train on bundled digits with and without StyleModAugment, and test on shifted digits."""
    from sdg_transforms.cli.demo import run_demo

    # The demo's networks are too small to gain from more threads, which are slow on busy cores.
    torch.set_num_threads(1)
    result = run_demo(out, seed=seed, overwrite=overwrite, device=device)
    typer.echo(result.table())
    typer.echo(f"\nSee the views of digits in {result.picture}, and of a photo in {result.photos}")


@app.command()
def preview(
    weights: Annotated[str, typer.Argument(help="A shipped name, a folder or a hub id.")],
    files: Annotated[list[Path], typer.Argument(help="Images, or audio files.")],
    out: Annotated[Path, typer.Option(help="The PNG to write. WAV files go beside it.")],
    transform: Annotated[
        str | None, typer.Option(help="Show only slnp, stylemod or xcrop.")
    ] = None,
    revision: Annotated[str | None, typer.Option(help="A hub branch, tag or commit.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    site: Annotated[
        Path | None, typer.Option(help="A folder of files from the new site, to show below.")
    ] = None,
) -> None:
    """Show each file beside its augmented versions, from weak to strong."""
    from sdg_transforms.cli.preview import write_preview
    from sdg_transforms.recipe import load_transforms

    transforms = load_transforms(weights, transform, revision)
    for path in write_preview(transforms, files, out, seed, overwrite, site):
        typer.echo(f"Wrote {path}")


@app.command()
def push(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A checkpoint's or a recipe's folder.")
    ],
    repo: Annotated[str, typer.Argument(help="The hub id, owner/repo.")],
    private: Annotated[bool, typer.Option("--private", help="Create it private.")] = False,
) -> None:
    """Publish fitted weights, or the recipe that `tune` chose, on the Hugging Face hub.

    Weights go with their model card and preview.
    """
    from sdg_transforms.checkpoint.hub import push as publish

    typer.echo(f"Published {publish(folder, repo, private)}")


@app.command("list")
def list_weights() -> None:
    """List the weights that come with the package."""
    for x in list_pretrained():
        typer.echo(f"{x.name}: {x.use}\n  for {', '.join(x.transforms)}; {x.megabytes} MB")
        typer.echo(f"  fitted on {x.data}\n  licence: {x.licence}")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}", err=True)


def _is_refusal(error: Exception) -> bool:
    """Tell whether an error is the user's to fix: an OSError, or one that this package raised."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if isinstance(error, OSError) or last is None:
        return True
    ours = last.tb_frame.f_globals.get("__name__", "").startswith("sdg_transforms.")
    raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return ours and raised and isinstance(error, ValueError | TypeError | ImportError)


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
        warnings.showwarning = _show_warning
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
