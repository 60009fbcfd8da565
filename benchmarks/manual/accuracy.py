"""Tables of the suites outside the scoreboard."""

from benchmarks.manual.records import name_of, report, results_of, with_code
from sdg_transforms.bench.report.render import figure
from sdg_transforms.bench.report.summary import Row, mean

#: Each line's task, its suite, and the source and the group of targets if it is not all of them.
_OTHERS = [
    ("PACS, from four sources", "photos", "", ""),
    ("PACS photos to other cameras, simulated", "photos", "photo", "camera"),
    ("heart MRI, both ways", "cardiac", "", ""),
    ("the same, from bSSFP alone", "cardiac", "bssfp", ""),
    ("retinas, from three sites", "retina", "", ""),
    ("CIFAR-10 to simulated corruptions", "corruptions", "", ""),
    ("MNIST to scanned and generated digits", "digits-unseen", "", ""),
    ("MNIST to MNIST-M and USPS, the papers' methods", "digits-papers", "", ""),
    ("the same, with short fits", "unlabelled", "", ""),
    ("speech to simulated channels, 1,600 steps", "speech", "", ""),
    ("the same at 800 steps, where both were tuned", "speech-800", "", ""),
]


def other_suites() -> str:
    """List every row of each suite, best first, with its score on the source in brackets."""
    lines = [["task", "suite", "unseen domains (source)"]]
    for task, suite, source, group in _OTHERS:
        rows = [x for x in report(suite).tables if x.title.endswith(source)][-1].rows
        scores = [(row, row.columns[group] if group else row.overall) for row in rows]
        cells = [
            f"{name_of(row.method)} {figure(x)} ({mean(row.source):.1f})"
            for row, x in sorted(scores, key=lambda pair: -mean(pair[1]))
        ]
        lines.append([task, f"`{suite}`", "; ".join(cells)])
    return with_code(lines)


def by_source(suite: str, *beside: str) -> str:
    """Tabulate a suite's rows for each source. `beside` is another suite and one of its methods."""
    if not results_of(suite):
        return "Not run yet."
    lines = [["from", "method", "seeds", "unseen domains", "source"]]
    for table in (x for x in report(suite).tables if x.title.startswith("Trained on")):
        rows: list[Row] = list(table.rows)
        if beside:
            other = (x for x in report(beside[0]).tables if x.title == table.title)
            rows += [row for x in other for row in x.rows if row.method == beside[1]]
        for row in rows:
            scores = [str(len(row.overall)), figure(row.overall), figure(row.source)]
            lines.append([row.results[0].source, name_of(row.method), *scores])
    return with_code(lines)
