"""Write the manual's and the README's tables from the committed results.

Each table replaces what stands between `<!-- name -->` and `<!-- /name -->`.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

from sdg_transforms import SLNPAugment, XCrop
from sdg_transforms._markdown import plain, table
from sdg_transforms.bench import Report
from sdg_transforms.bench.report import figure
from sdg_transforms.bench.suites import read_published
from sdg_transforms.bench.summary import Row, mean

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results"
PAGES = ("README.md", "docs/results.md")
SUITES = {
    "digits-small": "MNIST → MNIST-M, USPS",
    "pacs-small": "PACS photo → the rest",
    "cifar10-small": "CIFAR-10 → generated corruptions",
    "fsdd-speakers": "spoken digits, across speakers",
    "fsdd-microphones": "spoken digits, across microphones",
}


def headline() -> str:
    rows = [["", "seeds", "none", "best baseline", "best of ours, frozen", "difference"]]
    for suite, title in SUITES.items():
        results = Report.read(RESULTS / suite).tables[0]
        frozen = (x for x in results.rows if x.kind == "ours" and x.results[0].kept_step)
        ours, rival = max(frozen, key=lambda row: mean(row.overall)), results.best_baseline
        assert rival
        difference, verdict = results.compare(ours)
        plain_score = figure(results.row("none").overall)
        comparison = f"{figure(difference, '+')} ({verdict})"
        rows.append(
            [title, str(len(difference)), plain_score, *map(_named, (rival, ours)), comparison]
        )
    return table(rows)


def _named(row: Row) -> str:
    return f"{figure(row.overall)}, {re.sub(r':weights=[a-z-]+', ' (shipped)', row.method)}"


def suite(name: str) -> str:
    return "\n\n".join(
        f"{plain(title)}. {plain(note)}\n\n{table(rows)}"
        for title, note, rows in Report.read(RESULTS / name).measured()
    )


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


TABLES: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (headline, suite, published, view_classes, crop_scorer, levels)
}


def filled(page: str) -> str:
    def block(match: re.Match[str]) -> str:
        name, *arguments = match[1].split()
        return f"<!-- {match[1]} -->\n{TABLES[name](*arguments)}\n<!-- /{name} -->"

    return re.sub(r"<!-- (\w[\w -]*) -->.*?<!-- /\w+ -->", block, page, flags=re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a table is out of date")
    check = parser.parse_args().check
    for name in PAGES:
        page = (ROOT / name).read_text(encoding="utf-8")
        if not check:
            (ROOT / name).write_text(filled(page), encoding="utf-8")
        elif page != filled(page):
            sys.exit(f"The tables of {name} are out of date: run benchmarks/tables.py.")


if __name__ == "__main__":
    main()
