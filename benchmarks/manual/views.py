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
    names = dict.fromkeys(x.rpartition(", ")[0] for x in record)
    rows = [["lost (faded), %", *next(iter(record.values()))]]
    for name in names:
        lost, faded = record[f"{name}, lost"], record[f"{name}, faded"]
        rows.append([name, *(f"{lost[site]} ({faded[site]})" for site in lost)])
    return table(rows)
