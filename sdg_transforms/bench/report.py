"""Render a benchmark's tables for the terminal, as Markdown, as CSV and as a plot."""

import csv
import io
import textwrap
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.messages import import_extra, markdown_table, plain, unknown
from sdg_transforms.bench.results import RESULTS_FILE, Result, read_results
from sdg_transforms.bench.settings import read_published
from sdg_transforms.bench.summary import Series, Table, case_dice, mean, spread, tabulate
from sdg_transforms.checkpoint.source import Source

REPORT_FILES = ("report.md", "report.csv", "report.png")
_LEGEND = (
    "Accuracy, or Dice as the mean over the cases, in %, ± the standard deviation over seeds. "
    "Source is the validation split that chose the checkpoint. Δ is the paired difference to {}. "
    "It is within noise if its 95% t-interval holds zero or, for accuracy, if it is under "
    "100/√(test samples)."
)
_CSV_COLUMNS = "table method kind figure mean spread seeds verdict train_seconds fit_seconds"
_CASE_COLUMNS = "source method seed target case class dice"
_STYLES = {"ours": ("tab:red", "o"), "baseline": ("tab:blue", "s"), "control": ("tab:gray", "^")}
#: A section's title, its paragraph, and its table's rows, header first.
Section = tuple[str, str, list[list[str]]]


class Report:
    """A benchmark's results. `str(report)` formats them; `tables` and `results` hold the scores."""

    def __init__(
        self, results: list[Result], current: Collection[object] = (), reference: str | None = None
    ) -> None:
        self.tables = tabulate(results, current, reference)
        shown = {x.key: x for table in self.tables for row in table.rows for x in row.results}
        self.results = list(shown.values())
        if reference and reference not in (methods := {x.method for x in self.results}):
            raise ValueError(unknown("reference", reference, methods))
        hidden = len({result.key for result in results}) - len(shown)
        legend = _LEGEND.format(reference or "the best baseline")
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
        """Return a (title, note, rows) of scores for each of `tables`."""
        return [(x.title, _describe_protocol(x), _cells(x, targets=True)) for x in self.tables]

    def by_class(self) -> list[Section]:
        """Return a (title, note, rows) of Dice by class, for each table with several classes."""
        sections = []
        for table in self.tables:
            scores = {row.method: dict(sorted(row.classes.items())) for row in table.rows}
            sections.append((f"{table.title}, by class", "", _by_column(scores)))
        return [(title, note, rows) for title, note, rows in sections if len(rows[0]) > 2]

    def published(self) -> list[Section]:
        names = dict.fromkeys(name for result in self.results for name in result.published)
        note = "Published figures, under the paper's own protocol. They were not measured here."
        return [(title, note, rows) for title, rows in map(read_published, names)]

    def markdown(self) -> str:
        blocks = ["# Benchmark", self._legend]
        for title, note, rows in self.measured() + self.by_class() + self.published():
            blocks += [f"## {plain(title)}", plain(note), markdown_table(rows)]
        return "\n\n".join(blocks) + "\n"

    def csv(self) -> str:
        return _csv(_CSV_COLUMNS, (line for table in self.tables for line in _figures(table)))

    def save(self, folder: Source) -> None:
        """Write the report's files, and `cases.csv` for segmentation, into `folder`."""
        contents = self.markdown().encode(), self.csv().encode("utf-8-sig"), _plot(self.tables)
        files = dict(zip(REPORT_FILES, contents, strict=True))
        if lines := [[x.source, x.method, x.seed, *y] for x in self.results for y in case_dice(x)]:
            files["cases.csv"] = _csv(_CASE_COLUMNS, lines).encode("utf-8-sig")
        for name, content in files.items():
            write_atomically(Path(folder).expanduser() / name, content)

    def __str__(self) -> str:
        blocks = []
        for table in self.tables:
            blocks.append(f"{table.title}\n{textwrap.fill(_describe_protocol(table), 100)}")
            # Targets get their own table, so that each fits a terminal.
            targets = _by_column({row.method: row.columns for row in table.rows})
            blocks += [_grid(_cells(table, targets=False)), _grid(targets)]
        for title, note, rows in self.by_class() + self.published():
            blocks += [f"{title}\n{note}", _grid(rows)]
        return "\n\n".join([*blocks, textwrap.fill(self._legend, 100)])


def _csv(header: str, lines: Iterable[list[Any]]) -> str:
    buffer = io.StringIO()
    for line in [header.split(), *lines]:  # An apostrophe keeps text from running as a formula.
        risky = [x for x in line if isinstance(x, str) and x.lstrip().startswith((*"=+-@",))]
        csv.writer(buffer).writerow(f"'{x}" if x in risky else x for x in line)
    return buffer.getvalue()


def _by_column(scores: dict[str, dict[str, Series]]) -> list[list[str]]:
    names = dict.fromkeys(name for own in scores.values() for name in own)
    rows = ([method, *(figure(own.get(x, {})) for x in names)] for method, own in scores.items())
    return [["method", *names], *rows]


def _grid(cells: list[list[str]]) -> str:
    grid = Grid(*cells[0], box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in cells[1:]:
        grid.add_row(*row)
    buffer = io.StringIO()
    Console(file=buffer, width=10_000, color_system=None, markup=False, emoji=False).print(grid)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def figure(series: Series, sign: str = "") -> str:
    if not series:
        return ""
    deviation = spread(series)
    return f"{mean(series):{sign}.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def _describe_protocol(table: Table) -> str:
    first, *_ = results = [result for row in table.rows for result in row.results]

    def values(name: str) -> str:
        return " or ".join(dict.fromkeys(str(result.settings.get(name)) for result in results))

    clips = f"{values('sample_rate')} Hz, on clips cut or padded to {values('clip_seconds')} s"
    shape = f"{values('size')} px" if "size" in first.settings else clips
    half = first.settings["half"]
    scored = "every target file" if half == "all" else f"the {half} half of each target"
    scored = "the source's validation split" if first.settings["drift"] else scored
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


def _cells(table: Table, targets: bool) -> list[list[str]]:
    names = list(table.rows[0].columns) if targets else []
    cells = [["method", "seeds", "source", *names, "mean", "Δ", "verdict", "train s", "fit s"]]
    for row in table.rows:
        networks = ", ".join(sorted({name for x in row.results for name in x.outside_networks}))
        label = f"{row.method} (fitted with {networks})" if networks else row.method
        difference, verdict = table.compare(row)
        scores = map(figure, [row.source, *(row.columns[name] for name in names), row.overall])
        times = [f"{row.seconds:.0f}", f"{row.fit_seconds:.0f}" if row.fit_seconds else ""]
        comparison = [figure(difference, "+"), verdict]
        cells.append([label, str(len(row.overall)), *scores, *comparison, *times])
    return cells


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


def _plot(tables: list[Table]) -> bytes:
    heights = [max(4.5, 0.22 * len(table.rows) + 1) for table in tables]
    plotting = import_extra("matplotlib.figure", "bench")
    page = plotting.Figure((11, sum(heights)), layout="constrained")
    panels = page.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, tables, strict=True):
        for number, row in enumerate(table.rows, 1):
            colour, marker = ("black", "x") if row.leaks else _STYLES[row.kind]
            point = row.seconds, mean(row.overall)
            label = f"{number}  {row.method[:70]} ({'saw a target' if row.leaks else row.kind})"
            axes.errorbar(*point, spread(row.overall), fmt=marker, color=colour, label=label)
            axes.annotate(number, point, xytext=(5, 3), textcoords="offset points", fontsize=8)
        axes.set_title(table.title, parse_math=False)
        metric = table.rows[0].results[0].metric
        axes.set_xlabel("seconds to train, without frozen transforms' one-off fits")
        axes.set(xlim=0, ylabel=f"mean target {metric} in %, ± deviation over seeds")
        axes.grid(alpha=0.3)
        legend = axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    buffer = io.BytesIO()
    page.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()
