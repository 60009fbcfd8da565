"""The manual's tables on cropping."""

from accuracy_tables import read

from sdg_transforms._core.markdown import table
from sdg_transforms.bench.report.render import figure


def crop_misses() -> str:
    rows = [
        [name, figure(dict(enumerate(x["misses"]))), f"{x['spread']:.2f}"]
        for name, x in read("crop_misses")["crops"].items()
    ]
    return table([["crop", "misses, %", "spread"], *rows])


def crop_times() -> str:
    record = read("crop_misses")
    rows = [["input", "RandomResizedCrop, ms", "XCrop.for_dataset, ms", "ratio"]]
    for kind, times in record["call_milliseconds"].items():
        theirs, ours = times["RandomResizedCrop"], times["XCrop.for_dataset"]
        rows.append([kind, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}"])
    return (
        f"{table(rows)}\n\nMeasured as CPU time on {record['machine']}. There, the default maps "
        f"take {record['map_milliseconds']:.0f} ms an image, once."
    )
