"""The manual's tables of accuracy."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from sdg_transforms import SLNPAugment, list_pretrained
from sdg_transforms._core.markdown import plain, table
from sdg_transforms.bench import Report
from sdg_transforms.bench.report.render import figure
from sdg_transforms.bench.suites import read_published

RESULTS = Path(__file__).parent / "results"


@cache
def report(suite: str) -> Report:
    return Report.read(RESULTS / suite)


def read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def final(suite: str, source: str = "") -> str:
    """The mean over the sources, or one source. It has no times: the runs shared their cores."""
    _, note, rows = [x for x in report(suite).measured() if x[0].endswith(source)][-1]
    cells = [[row[0].partition(" (fitted with")[0], *row[1:-2]] for row in rows]
    return f"{plain(note.partition(' Timed on')[0])}\n\n{table(cells)}"


def published(name: str) -> str:
    title, rows = read_published(name)
    return f"Published, under another protocol, and not measured here. {title}:\n\n{table(rows)}"


def view_classes(*names: str) -> str:
    """For these weight sets, or for all."""
    rows = [["weights", "transform", "judged correctly, %"]]
    for weights, transforms in read("view_classes").items():
        for name, scores in transforms.items():
            if weights in names or not names:
                rows.append([weights, name, figure(dict(enumerate(scores)))])
    return table(rows)


def subject_iou() -> str:
    record = read("subject_iou")
    rows = [[name, f"{score:.2f}"] for name, score in record["iou"].items()]
    return table([["mask", f"IoU on {record['photos']} photos"], *rows])


def lost_structures() -> str:
    shares = read("lost_structures")
    rows = [[name, *map(str, sites.values())] for name, sites in shares.items()]
    return table([["views, %", *next(iter(shares.values()))], *rows])


def levels() -> str:
    rows = [["weights", "levels", "largest MMD error", "least content"]]
    for name in (x.name for x in list_pretrained() if "SLNPAugment" in x.transforms):
        report = SLNPAugment.from_pretrained(name).origin.report
        error = max(abs(line["measured_mmd"] / line["target_mmd"] - 1) for line in report)
        content = min(line["content"] for line in report)
        rows.append([name, str(len(report)), f"{error:.0%}", f"{content:.2f}"])
    return table(rows)
