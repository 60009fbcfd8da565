"""The table of `tune`'s choices, against the manual's recipe on the real targets."""

import statistics
from pathlib import Path
from typing import Any

from benchmarks.accuracy.tuning import TASKS, TUNING_RESULTS, read_runs
from sdg_transforms._core.markdown import table
from sdg_transforms.bench.tuning.candidates import in_words

_HEAD = ["task", "returned", "protected", "points over the manual's recipe", "minutes"]


def _cells(run: dict[str, Any]) -> list[str]:
    if run["chosen"] == run["default"]:
        returned, gain = "the manual's recipe", "0 by construction"
    else:
        scores = [run["targets"][run[key]] for key in ("chosen", "default")]
        own, default = map(statistics.fmean, scores)
        seeds = "1 seed" if len(scores[0]) == 1 else f"{len(scores[0])} seeds"
        returned = in_words(run["chosen"])
        gain = f"{own - default:+.1f} ({own:.1f} against {default:.1f}, {seeds})"
    minutes = f"{run['seconds'] / 60:.1f}" + (", round not finished" if run["stopped"] else "")
    return [returned, ", ".join(run["destroyed"]), gain, minutes]


def regret(path: Path = TUNING_RESULTS) -> str:
    runs, rows = read_runs(path), [_HEAD]
    for name, task in TASKS.items():
        rows.append(
            [task.title, *(_cells(runs[name]) if name in runs else ["not run", "", "", ""])]
        )
    return table(rows)
