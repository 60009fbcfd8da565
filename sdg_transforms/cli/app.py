"""Define the commands, and print their errors and warnings as plain messages.

Each command imports what it needs when it runs, so that the others start sooner.
"""

import dis
import io
import os
import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from typer import Argument, Context, Option

from sdg_transforms._core.tensors import pick_device
from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.source import list_pretrained

Method = StrEnum("Method", ["stylemod", "slnp", "geada"])
Data = Annotated[Path, Argument(help="A folder of files or classes, or a CSV or JSONL manifest.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings. Flags override it.")]
Device = Annotated[str | None, Option(help="cpu, cuda or mps; by default the best present.")]
Seed = Annotated[int, Option(help="Seeds all random numbers.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
Workers = Annotated[int | None, Option(help="Loading processes; by default up to 8 for a GPU.")]
Backbone = Annotated[str | None, Option(help="lenet, lenet-half, wrn-DEPTH-WIDTH or a timm name.")]
Size = Annotated[int | None, Option(help="The side in pixels at which images are used.")]
IgnoreIndex = Annotated[int | None, Option(help="The mask value to leave out, such as 255 or -1.")]
Column = Annotated[
    list[str] | None,
    Option(help="A manifest's path, label, domain, mask, split or patient column: label=NAME."),
]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
#: The exit status for an internal error: EX_SOFTWARE of sysexits.h.
_BUG_STATUS = 70


def say(line: str, err: bool = False) -> None:
    """Print a line, to standard error if `err`. Under `torchrun`, only the first process prints."""
    if os.environ.get("RANK", "0") == "0":
        typer.echo(line, err=err)


def _keywords(context: Context) -> dict[str, Any]:
    """Return a command's arguments as the keywords of the Python function that it calls."""
    # An option that can be repeated is empty when it is not given.
    given = {name: x for name, x in context.params.items() if x not in ((), [])}
    pairs = given.pop("column", None) or []
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise ValueError(f"--column takes KIND=NAME, as in label={bad[0]}.")
    return given | {"columns": dict(pair.split("=", 1) for pair in pairs)}


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
    debug: Annotated[bool, Option("--debug", help="Show the traceback of any error.")] = False,
) -> None:
    """Learned, frozen augmentations for single-domain generalisation."""
    if version:
        say(__version__)
        raise typer.Exit


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="For the picture; by default under runs/.")] = None,
    seed: Seed = 0,
    device: Annotated[str, Option(help="cpu, cuda or mps.")] = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Train on bundled digits with and without StyleModAugment, and test on shifted digits."""
    from sdg_transforms.cli.demo import run_demo

    # The demo's networks are too small to gain from more threads, which are slow on busy cores.
    torch.set_num_threads(1)
    say(run_demo(out, seed, overwrite, pick_device(device)))


@app.command("list")
def list_weights() -> None:
    """List the weights that come with the package."""
    for x in list_pretrained():
        say(f"{x.name}: {x.use}\n  for {', '.join(x.transforms)}; {x.megabytes} MB")
        say(f"  fitted on {x.data}\n  licence: {x.licence}")


@app.command()
def preview(
    weights: Annotated[str, Argument(help="A shipped name, a folder or a hub id.")],
    files: Annotated[list[Path], Argument(help="Images, or audio files.")],
    out: Annotated[Path, Option(help="The PNG to write. WAV files go beside it.")],
    transform: Annotated[str | None, Option(help="Show only slnp, stylemod or xcrop.")] = None,
    revision: Annotated[str | None, Option(help="A hub branch, tag or commit.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    site: Annotated[Path | None, Option(help="A folder from the new site, to show below.")] = None,
) -> None:
    """Show each file beside its augmented versions, from weak to strong."""
    from sdg_transforms.cli.preview import write_preview
    from sdg_transforms.recipe import load_transforms

    transforms = load_transforms(weights, transform, revision)
    for path in write_preview(transforms, files, out, seed, overwrite, site):
        say(f"Wrote {path}")


@app.command()
def push(
    folder: Annotated[Path, Argument(metavar="DIR", help="A checkpoint's or a recipe's folder.")],
    repo: Annotated[str, Argument(help="The hub id, owner/repo.")],
    private: Annotated[bool, Option("--private", help="Create it private.")] = False,
) -> None:
    """Publish fitted weights with their card, or a recipe from `tune`, on the Hugging Face hub."""
    from sdg_transforms.checkpoint import hub

    say(f"Published {hub.push(folder, repo, private)}")


@app.command()
def fit(
    context: Context,
    method: Annotated[Method, Argument(metavar="METHOD", help="stylemod, slnp or geada.")],
    data: Data,
    out: Annotated[Path, Option(help="The checkpoint folder. The same command resumes in it.")],
    steps: Annotated[int | None, Option(help="stylemod: training steps. slnp: of a level.")] = None,
    levels: Annotated[int | None, Option(help="slnp: MMD levels, one flow each.")] = None,
    responses: Annotated[Path | None, Option(help="slnp: a folder of impulse responses.")] = None,
    epochs: Annotated[int | None, Option(help="geada: by default scaled to the data.")] = None,
    loss: Annotated[str | None, Option(help="geada: supcent, supcon or cross-entropy.")] = None,
    design: Annotated[str | None, Option(help="geada: convolutional or light.")] = None,
    backbone: Backbone = None,
    size: Size = None,
    preset: Annotated[str | None, Option(help="quick, or a paper's, such as paper-pacs.")] = None,
    config: Config = None,
    column: Column = None,
    seed: Annotated[int | None, Option(help="Seeds all random numbers; by default 0.")] = None,
    device: Device = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Fit transforms on your own data.

    stylemod: StyleModAugment, to change your images' style strongly while keeping their content.

    slnp: SLNPAugment, on images or audio.

    geada: StyleModAugment against a classifier on images, then XCrop from where it looks.
    """
    from sdg_transforms import pretrain

    keywords = _keywords(context)
    getattr(pretrain, f"fit_{keywords.pop('method')}")(**keywords)
    views = f" Each epoch's views are in {out / 'epochs'}." if method == "geada" else ""
    say(f"Done: {out} holds the weights.{views}")
    say(f"Look at them: sdg-transforms preview {out} FILE --out preview.png")


@app.command()
def bench(
    context: Context,
    data: Annotated[Path, Argument(help="DATA/<domain>/<class>/, a manifest, or a suite's data.")],
    out: Annotated[Path, Option(help="For results and report. The same command resumes.")],
    source: Annotated[list[str] | None, Option(help="A domain to train on. Repeatable.")] = None,
    methods: Annotated[str | None, Option(help="Such as none,affine+slnp:p=0.5.")] = None,
    reference: Annotated[str | None, Option(help="A method to run and compare with.")] = None,
    seeds: Annotated[int | None, Option(help="Runs of each method; by default 3.")] = None,
    seed: Annotated[int | None, Option(help="The first seed; by default 0.")] = None,
    suite: Annotated[str | None, Option(help="A published, reduced or ablation protocol.")] = None,
    half: Annotated[str | None, Option(help="Files to score: development, kept or all.")] = None,
    backbone: Backbone = None,
    size: Size = None,
    steps: Annotated[int | None, Option(help="By default, scaled to the data.")] = None,
    preset: Annotated[str | None, Option(help="quick, or a suite's name for its training.")] = None,
    config: Config = None,
    column: Column = None,
    device: Device = None,
    workers: Workers = None,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Compare augmentation methods: train with each on one domain, and test on the rest."""
    from sdg_transforms.bench import run_bench

    report = run_bench(**_keywords(context))
    cases = "cases.csv, worst/, " if any(x.cases for x in report.results) else ""
    say(f"{report}\nWrote {cases}report.md, report.csv and report.png in {out}")


@app.command()
def tune(
    context: Context,
    data: Data,
    out: Annotated[Path, Option(help="For the recipe and its report.")],
    keep: Annotated[list[str] | None, Option(help="Effects to turn off, such as colour.")] = None,
    minutes: Annotated[float, Option(help="The time limit.")] = 10,
    backbone: Annotated[str | None, Option(help="Such as wrn-10-1, with no download.")] = None,
    column: Column = None,
    seed: Seed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
    ignore_index: IgnoreIndex = None,
) -> None:
    """Check which effects your labels survive, and turn the others down."""
    from sdg_transforms.bench import tune

    say(str(tune(**_keywords(context))))
    say(f"\nThe report is in {out / 'report.md'}, and views in {out / 'preview.png'}.")


def _is_refusal(error: Exception) -> bool:
    """Tell whether an error is the user's to fix: an OSError, or one that this package raised."""
    last: Any = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    ours = last.tb_frame.f_globals.get("__name__", "").startswith("sdg_transforms.")
    raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    expected = isinstance(error, ValueError | TypeError | ImportError)
    return isinstance(error, OSError) or (ours and raised and expected)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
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
