"""Tables of what views and crops keep of an image."""

from benchmarks.manual.records import read
from sdg_transforms._core.markdown import table
from sdg_transforms.bench.report.render import figure


def crop_misses() -> str:
    rows = [
        [name, figure(dict(enumerate(x["misses"]))), f"{x['spread']:.2f}"]
        for name, x in read("crop_misses")["crops"].items()
    ]
    return table([["crop", "misses, %", "spread"], *rows])


def view_classes(*names: str) -> str:
    """Tabulate how many views of these weight sets keep their class, for their cards."""
    rows = [["weights", "transform", "judged correctly, %"]]
    for weights, transforms in read("view_classes").items():
        for name, scores in transforms.items():
            if weights in names:
                rows.append([weights, name, figure(dict(enumerate(scores)))])
    return table(rows)


def lost_structures() -> str:
    record = read("lost_structures")
    rows = [[name, *map(str, shares.values())] for name, shares in record.items()]
    return table([["views, %", *next(iter(record.values()))], *rows])


def words_kept() -> str:
    lines = (
        f"- {name}: {x['kept'] / x['words']:.1%} of {x['words']} words."
        for name, x in read("words_kept").items()
    )
    return "\n".join(lines)
