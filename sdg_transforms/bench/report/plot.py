"""Plot accuracy against training time."""

import io

from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.report.summary import Table, mean, spread

_STYLES = {"ours": ("tab:red", "o"), "baseline": ("tab:blue", "s"), "control": ("tab:gray", "^")}


def cost_plot(tables: list[Table]) -> bytes:
    """Plot each method's mean target score against its training time, and return a PNG.

    Each table gets a panel. Points are numbered, since names would overlap.
    """
    heights = [max(4.5, 0.22 * len(table.rows) + 1) for table in tables]
    figure = import_extra("matplotlib.figure", "bench").Figure(
        (11, sum(heights)), layout="constrained"
    )
    panels = figure.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, tables, strict=True):
        for number, row in enumerate(table.rows, 1):
            colour, marker = ("black", "x") if row.leaks else _STYLES[row.kind]
            point = row.seconds, mean(row.overall)
            label = f"{number}  {row.method[:70]} ({'saw a target' if row.leaks else row.kind})"
            axes.errorbar(*point, spread(row.overall), fmt=marker, color=colour, label=label)
            axes.annotate(number, point, xytext=(5, 3), textcoords="offset points", fontsize=8)
        axes.set_title(table.title, parse_math=False)
        axes.set_xlabel("seconds to train, without frozen transforms' one-off fits")
        axes.set_ylabel(
            f"mean target {table.rows[0].results[0].metric} in %, ± deviation over seeds"
        )
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        legend = axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()
