"""Render a benchmark's tables for the terminal, as Markdown and as CSV."""

import csv
import io
import statistics
import textwrap
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Self

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from sdg_transforms._core import markdown
from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.messages import unknown
from sdg_transforms.bench.report.plot import cost_plot
from sdg_transforms.bench.report.summary import Row, Series, Table, mean, spread, tables
from sdg_transforms.bench.results import RESULTS_FILE, Result, read_results
from sdg_transforms.bench.suites import read_published
from sdg_transforms.checkpoint.source import Source

REPORT_FILES = ("report.md", "report.csv", "report.png")
CASES_FILE = "cases.csv"
_LEGEND = (
    "{metric} in %, ± the standard deviation over seeds. Source is the validation split that "
    "chose the checkpoint. Δ is the paired difference to {reference}, and within noise means that "
    "its 95% t-interval holds zero"
)
#: For each metric, its name in the legend and the legend's ending.
_METRICS = {
    "accuracy": ("Accuracy", ", or that it is under 100/√(test samples)."),
    "Dice": ("Dice, as the mean over the cases,", "."),
}
_CSV_COLUMNS = "table method kind figure mean spread seeds verdict train_seconds fit_seconds"
_HALVES = {
    "development": "the development half of each target",
    "kept": "the kept half of each target",
    "all": "every target file",
}
#: A section's title, its paragraph, and its table's rows, header first.
Section = tuple[str, str, list[list[str]]]


class Report:
    """A benchmark's results. `str(report)` formats them; `tables` and `results` hold the scores."""

    def __init__(
        self, results: list[Result], current: Collection[object] = (), reference: str | None = None
    ) -> None:
        self.tables = tables(results, current, reference)
        shown = {x.key: x for table in self.tables for row in table.rows for x in row.results}
        self.results = list(shown.values())
        if reference and reference not in (methods := {x.method for x in self.results}):
            raise ValueError(unknown("reference", reference, methods))
        hidden = len({result.key for result in results}) - len(shown)
        metric, ending = _METRICS[results[0].metric if results else "accuracy"]
        legend = _LEGEND.format(metric=metric, reference=reference or "the best baseline") + ending
        self._legend = legend + f" Not shown: {hidden} run(s) under other settings." * bool(hidden)

    @classmethod
    def read(cls, folder: Source, reference: str | None = None) -> Self:
        """Read a report from an output folder, showing the runs with the most recent settings.

        Every row is paired with the method `reference`, or by default with the best baseline.
        """
        if results := read_results(Path(folder).expanduser()):
            return cls(results, reference=reference)
        raise FileNotFoundError(f"{folder} has no {RESULTS_FILE} with a finished run.")

    def measured(self) -> list[Section]:
        return [
            (table.title, _describe_protocol(table), _cells(table, table.columns))
            for table in self.tables
        ]

    def by_class(self) -> list[Section]:
        """Tabulate each method's Dice for each segmentation class, averaged over all target cases.

        Return a (title, note, rows) for each of `tables` that has several foreground classes.
        """
        return [(f"{x.title}, by class", "", cells) for x in self.tables if (cells := _by_class(x))]

    def published(self) -> list[Section]:
        names = dict.fromkeys(name for result in self.results for name in result.published)
        note = "Published figures, under the paper's own protocol. They were not measured here."
        return [(title, note, rows) for title, rows in map(read_published, names)]

    def markdown(self) -> str:
        sections = [_section(x) for x in self.measured() + self.by_class() + self.published()]
        return "\n\n".join(["# Benchmark", self._legend, *sections]) + "\n"

    def csv(self) -> str:
        """Return the report as CSV text, with one score per line."""
        return _csv(_CSV_COLUMNS, (line for table in self.tables for line in _figures(table)))

    def save(self, folder: Source) -> None:
        contents = self.markdown().encode(), self.csv().encode("utf-8-sig"), cost_plot(self.tables)
        for name, content in zip(REPORT_FILES, contents, strict=True):
            write_atomically(Path(folder).expanduser() / name, content)
        lines: list[list[object]] = [
            [x.source, x.method, x.seed, target, case, *pair]
            for x in self.results
            for target, cases in x.cases.items()
            for case, figures in cases.items()
            for pair in figures.items()
        ]
        if lines:
            text = _csv("source method seed target case class dice", lines)
            write_atomically(Path(folder).expanduser() / CASES_FILE, text.encode("utf-8-sig"))

    def __str__(self) -> str:
        blocks = []
        for table in self.tables:
            # Targets get their own table, so that each fits a terminal.
            grids = _cells(table, []), _by_target(table)
            blocks += [
                f"{table.title}\n{textwrap.fill(_describe_protocol(table), 100)}",
                *map(_grid, grids),
            ]
        for title, note, rows in self.by_class() + self.published():
            blocks += [f"{title}\n{note}", _grid(rows)]
        return "\n\n".join([*blocks, textwrap.fill(self._legend, 100)])


def _csv(header: str, lines: Iterable[list[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows([header.split(), *(map(_escape_formula, line) for line in lines)])
    return buffer.getvalue()


def _by_class(table: Table) -> list[list[str]]:
    def cases(row: Row, seed: int) -> list[dict[str, float]]:
        return [
            y
            for x in row.results
            if x.seed == seed
            for own in x.cases.values()
            for y in own.values()
        ]

    names = sorted(
        {name for row in table.rows for seed in row.overall for x in cases(row, seed) for name in x}
    )

    def series(row: Row, name: str) -> Series:
        found = {seed: [x[name] for x in cases(row, seed) if name in x] for seed in row.overall}
        return {seed: statistics.fmean(figures) for seed, figures in found.items() if figures}

    rows = [[row.method, *(figure(series(row, name)) for name in names)] for row in table.rows]
    return [["method", *names], *rows] if len(names) > 1 else []


def _grid(cells: list[list[str]]) -> str:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for name in cells[0]:
        grid.add_column(Text(name))
    for row in cells[1:]:
        grid.add_row(*map(Text, row))
    buffer = io.StringIO()
    Console(file=buffer, width=10_000, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _section(section: Section) -> str:
    title, note, rows = section
    return f"## {markdown.plain(title)}\n\n{markdown.plain(note)}\n\n{markdown.table(rows)}"


def figure(series: Series, sign: str = "") -> str:
    if not series:
        return ""
    deviation = spread(series)
    return f"{mean(series):{sign}.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def _describe_protocol(table: Table) -> str:
    results = [result for row in table.rows for result in row.results]
    first = results[0]

    def values(name: str) -> str:
        return " or ".join(dict.fromkeys(str(result.settings.get(name)) for result in results))

    shape = f"{values('size')} px" if "size" in first.settings else f"{values('sample_rate')} Hz"
    drift, half = first.settings["drift"], str(first.settings["half"])
    scored = "the source's validation split" if drift else _HALVES[half]
    sentences = [
        "Reduced protocol." if first.reduced else "",
        first.description,
        f"Backbone {values('backbone')} at {shape}, {values('steps')} steps of "
        f"{values('batch_size')} at learning rate {values('learning_rate')}, base augmentation "
        f"{values('base')}.",
        f"Scored on {scored}: {table.rows[0].test_samples:,} "
        f"{'cases' if first.cases else 'samples'}.",
        f"Timed on {' and '.join(dict.fromkeys(result.device for result in results))}.",
    ]
    return " ".join(filter(None, sentences))


def _by_target(table: Table) -> list[list[str]]:
    names = table.columns
    rows = ([row.method, *(figure(row.columns[name]) for name in names)] for row in table.rows)
    return [["method", *names], *rows]


def _cells(table: Table, names: list[str]) -> list[list[str]]:
    cells = [["method", "seeds", "source", *names, "mean", "Δ", "verdict", "train s", "fit s"]]
    for row in table.rows:
        difference, verdict = table.compare(row)
        scores = map(figure, [row.source, *(row.columns[name] for name in names), row.overall])
        times = [f"{row.seconds:.0f}", f"{row.fit_seconds:.0f}" if row.fit_seconds else ""]
        comparison = [figure(difference, "+"), verdict]
        cells.append([_label(row), str(len(row.overall)), *scores, *comparison, *times])
    return cells


def _label(row: Row) -> str:
    networks = ", ".join(row.outside_networks)
    return f"{row.method} (fitted with {networks})" if networks else row.method


def _figures(table: Table) -> Iterator[list[object]]:
    for row in table.rows:
        difference, verdict = table.compare(row)
        times = [round(row.seconds, 1), round(row.fit_seconds, 1)]
        summaries = {"source": row.source, "mean": row.overall, "difference": difference}
        for name, series in [*row.columns.items(), *summaries.items()]:
            if series:
                deviation = spread(series)
                numbers = [round(mean(series), 2), deviation and round(deviation, 2), len(series)]
                yield [table.title, row.method, row.kind, name, *numbers, verdict, *times]


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith((*"=+-@",)) else cell
