"""`tune`'s choices, against the suites' scores on the real targets."""

import json
import statistics
from typing import Any

from accuracy_tables import RESULTS, report
from tuning import DESIGN, HELD_OUT

from sdg_transforms._core.markdown import table
from sdg_transforms.bench.report.summary import Row
from sdg_transforms.bench.tuning import candidates
from sdg_transforms.bench.tuning.page import in_words

_MENUS = candidates.PHOTOS, candidates.SMALL_IMAGES, candidates.SCANS, candidates.SOUND
#: Where the manual advises otherwise than a menu, which cannot tell small photos from digits.
_ADVICE = {"corruptions": "slnp:weights=photos"}
_HEAD = [
    "task",
    "candidates with a score",
    "chosen",
    "regret",
    "by clean validation",
    "of the default",
    "gain over none",
    "minutes, of those given",
]


def _figures(run: dict[str, Any]) -> tuple[str, list[float]]:
    """Over the seeds that every row has."""
    (results,) = (x for x in report(run["suite"]).tables if x.title.endswith(f" {run['source']}"))
    found: dict[str, Row] = {row.method: row for row in results.rows}
    rows = [found[name] for name in run["candidates"] if name in found]
    seeds = set.intersection(*(set(row.overall) for row in rows))
    score = {x.method: statistics.fmean(x.overall[seed] for seed in seeds) for x in rows}
    clean = max(rows, key=lambda x: statistics.fmean(x.source[seed] for seed in seeds)).method
    default = next(x.default for x in _MENUS if x.candidates == run["candidates"])
    default = _ADVICE.get(run["suite"], default)
    regrets = [max(score.values()) - score[name] for name in (run["chosen"], clean, default)]
    count = f"{len(rows)} of {len(run['candidates'])}"
    return count, [*regrets, score[run["chosen"]] - score["none"]]


def regret() -> str:
    lines = map(json.loads, (RESULTS / "tuning.jsonl").read_text(encoding="utf-8").splitlines())
    runs, rows = {(x["suite"], x["source"]): x for x in lines}, [_HEAD]
    for group, tasks in {"the design's tasks": DESIGN, "the held-out tasks": HELD_OUT}.items():
        scored = []
        for run in (runs[task] for task in tasks):
            count, figures = _figures(run)
            scored.append(figures)
            task, took = f"{run['suite']}, from {run['source']}", run["seconds"] / 60
            cells = [count, in_words(run["chosen"]), *(f"{x:.1f}" for x in figures)]
            rows.append([task, *cells, f"{took:.1f} of {run['minutes']:g}"])
        means = (f"{statistics.fmean(x):.1f}" for x in zip(*scored, strict=True))
        rows.append([f"mean of {group}", "", "", *means, ""])
    return table(rows)
