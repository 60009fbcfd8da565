"""The manual's tables of accuracy."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sdg_transforms import SLNPAugment, XCrop
from sdg_transforms._core.markdown import plain, table
from sdg_transforms.bench import Report
from sdg_transforms.bench.report.render import figure
from sdg_transforms.bench.report.summary import Row, Series, Table, mean
from sdg_transforms.bench.results import read_results
from sdg_transforms.bench.suites import read_published

RESULTS = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Final:
    title: str
    #: Fixed on the development half, before the final runs.
    recipe: str
    development: str


FINALS = {
    "digits-final": Final(
        "MNIST → MNIST-M, USPS", "affine:p=0.7+stylemod:weights=digits", "digits-small"
    ),
    "pacs-final": Final("PACS, mean of four sources", "stylemod", "pacs-small"),
    "cifar10-final": Final(
        "CIFAR-10 → generated corruptions", "slnp+destylization", "cifar10-small"
    ),
    "fsdd-speakers-final": Final(
        "spoken digits, across speakers", "slnp:weights=speech+rfn", "fsdd-speakers"
    ),
    "fsdd-microphones-final": Final(
        "spoken digits, across microphones", "slnp+rfn", "fsdd-microphones"
    ),
}
#: A claim, its suite, the row that must win, its rival, and by how much.
PARTS = [
    ("over none", "pacs-final", "stylemod", "none", 8),
    (
        "fitted over untrained generator",
        "digits-final",
        "stylemod:weights=digits",
        "untrained-generator",
        1.5,
    ),
    ("fitted over untrained generator", "pacs-final", "stylemod", "untrained-generator", 1.5),
    ("generator alone over RandConv", "digits-final", "stylemod:weights=digits", "randconv", 2),
    (
        "SLNP over tuned noise",
        "cifar10-final",
        "slnp+destylization",
        "noise:std=0.08:p=0.4+destylization",
        2,
    ),
    (
        "SLNP over tuned noise",
        "fsdd-speakers-final",
        "slnp:weights=speech+rfn",
        "noise:std=0.03:p=0.5+rfn",
        2,
    ),
    (
        "fitted over untrained flow",
        "cifar10-final",
        "slnp+destylization",
        "untrained-flow+destylization",
        1,
    ),
    (
        "fitted over untrained flow",
        "fsdd-speakers-final",
        "slnp:weights=speech+rfn",
        "untrained-flow+rfn",
        1,
    ),
    ("fitted over untrained flow", "fsdd-microphones-final", "slnp+rfn", "untrained-flow+rfn", 1),
    ("XCrop over RandomResizedCrop", "pacs-final", "xcrop", "none", 1),
]
_AFFINE = "affine:p=0.7+"
#: An idea, its development suite, and the rows with and without it.
ABLATIONS = [
    (
        "fitting the generator",
        "digits-small",
        f"{_AFFINE}stylemod:weights=digits",
        f"{_AFFINE}untrained-generator",
    ),
    (
        "two regions and a texture",
        "digits-small",
        f"{_AFFINE}untrained-generator",
        f"{_AFFINE}untrained-generator:regions=false:texture=0",
    ),
    (
        "a second style block",
        "digits-small",
        f"{_AFFINE}untrained-generator",
        f"{_AFFINE}untrained-generator:blocks=1",
    ),
    (
        "cartoons and line drawings",
        "pacs-small",
        "untrained-generator",
        "untrained-generator:drawings=0",
    ),
    (
        "SLNP at several scales",
        "cifar10-small",
        "slnp+destylization",
        "slnp:multiscale=false+destylization",
    ),
    (
        "SLNP on the envelope and loudness",
        "fsdd-speakers",
        "slnp:weights=speech+rfn",
        "slnp:multiscale=false:level_spread=0+rfn",
    ),
]


@cache
def report(suite: str) -> Report:
    """On PACS, the shipped weights stand in for the fit on photo."""
    own = re.compile(":weights=natural-images")
    results = read_results(RESULTS / suite)
    return Report([x.model_copy(update={"method": own.sub("", x.method)}) for x in results])


def overall(suite: str) -> Table:
    return report(suite).tables[-1]


def difference(first: Series, second: Series) -> Series:
    return {seed: first[seed] - second[seed] for seed in first.keys() & second.keys()}


def _named(row: Row) -> str:
    return f"{figure(row.overall)}, {re.sub(r':weights=[a-z-]+', ' (shipped)', row.method)}"


def headline() -> str:
    rows = [["", "none", "best baseline", "ours", "over the baseline", "on the source"]]
    for suite, final in FINALS.items():
        results = overall(suite)
        ours, rival, none = results.row(final.recipe), results.best_baseline, results.row("none")
        assert rival
        lead, verdict = results.compare(ours)
        changes = (
            f"{figure(lead, '+')} ({verdict})",
            figure(difference(ours.source, none.source), "+"),
        )
        rows.append([final.title, figure(none.overall), _named(rival), _named(ours), *changes])
    return table(rows)


def goals() -> str:
    claims = [
        (
            "mean accuracy",
            "digits-final",
            overall("digits-final").row(FINALS["digits-final"].recipe).overall,
            91.2,
        )
    ]
    for suite, final in FINALS.items():
        results = overall(suite)
        ours = results.row(final.recipe)
        claims.append(("over the best baseline", suite, results.compare(ours)[0], 2))
        claims.append(
            ("on the source", suite, difference(ours.source, results.row("none").source), -2)
        )
    for claim, suite, first, second, least in PARTS:
        rows = overall(suite).row(first), overall(suite).row(second)
        claims.append((claim, suite, difference(*(row.overall for row in rows)), least))
    lines = [
        [
            FINALS[suite].title,
            claim,
            f"{least:g}",
            figure(series),
            "met" if mean(series) >= least else "missed",
        ]
        for claim, suite, series, least in sorted(claims, key=lambda x: list(FINALS).index(x[1]))
    ]
    return table([["suite", "figure", "at least", "measured", ""], *lines])


def final(suite: str) -> str:
    """Without the times, since the runs shared their cores with other work."""
    _, note, rows = report(suite).measured()[-1]
    return f"{plain(note.partition(' Timed on')[0])}\n\n{table([row[:-2] for row in rows])}"


def ablations() -> str:
    rows = [["idea", "suite", "seeds", "with", "without", "the row without it"]]
    for idea, suite, *methods in ABLATIONS:
        first, second = (overall(suite).row(method).overall for method in methods)
        rows.append([idea, suite, str(len(second)), figure(first), figure(second), methods[1]])
    return table(rows)


def baselines() -> str:
    rows = [["suite", "baselines, best first"]]
    for suite in (final.development for final in FINALS.values()):
        rivals = [row for row in overall(suite).rows if row.kind == "baseline"]
        rows.append([suite, ", ".join(f"{row.method} {mean(row.overall):.1f}" for row in rivals)])
    return table(rows)


def published(name: str) -> str:
    title, rows = read_published(name)
    return f"Published, not measured here. {title}:\n\n{table(rows)}"


def view_classes() -> str:
    judged = json.loads((RESULTS / "view_classes.json").read_text())
    rows = [["weights", "transform", "draws", "judged correctly, %"]]
    for weights, transforms in judged.items():
        for name, scores in transforms.items():
            rows.append([weights, name, str(len(scores)), figure(dict(enumerate(scores)))])
    return table(rows)


def crop_scorer() -> str:
    rows = [["weights", "scorer", "centre prior", "uniform"]]
    for name in ("digits", "natural-images"):
        (report,) = XCrop.from_pretrained(name).origin.report
        rows.append([name, *(f"{value:.3f}" for value in report.values())])
    return table(rows)


def levels() -> str:
    rows = [["weights", "levels", "largest MMD error", "least content"]]
    for name in ("digits", "natural-images", "speech"):
        report = SLNPAugment.from_pretrained(name).origin.report
        error = max(abs(line["measured_mmd"] / line["target_mmd"] - 1) for line in report)
        content = min(line["content"] for line in report)
        rows.append([name, str(len(report)), f"{error:.0%}", f"{content:.2f}"])
    return table(rows)
