"""The README's table and plot, in plain words."""

import io
from typing import NamedTuple

from accuracy_tables import read, report

from sdg_transforms._core.markdown import table
from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.report.summary import Row, Series, mean

_IMAGE, _SMALL, _SOUND = "one 224 px uint8 image", "256 float images of 32 px", "10 s at 16 kHz"
_UNITS = {_IMAGE: "an image", _SMALL: "for 256", _SOUND: "for 10 s"}
#: A method's name for readers, which for images is also its name in the speed benchmark.
_WORDS = {
    "none": "no augmentation",
    "randconv": "RandConv",
    "randconv:p=0.5": "RandConv",
    "prorandconv": "Pro-RandConv",
    "trivialaugment": "TrivialAugment",
    "trivialaugment+randconv:p=0.5": "TrivialAugment, then RandConv",
    "affine:p=0.7+randconv": "affine and RandConv",
    "colorjitter": "colour jitter",
    "noise:p=0.5": "Gaussian noise",
    "augmix": "AugMix",
    "nnunet": "nnU-Net's chain",
    "gin:p=0.5": "GIN",
    "slaug": "SLAug",
    "audiomentations:often=0.6": "an audiomentations chain",
    "stylemod:weights=photos": "StyleModAugment photos",
}


class Headline(NamedTuple):
    task: str
    suite: str
    method: str
    #: Its work and its name in the speed benchmark.
    timed: tuple[str, str]
    #: A column of the first source's table, in place of the suite's mean.
    column: str | None = None


_PHOTOS = "stylemod:weights=photos", (_IMAGE, "StyleModAugment photos")
_SCANS = "stylemod:weights=scans", (_IMAGE, "StyleModAugment scans")
HEADLINES = [
    Headline("photos, paintings, cartoons and sketches (PACS)", "photos", *_PHOTOS),
    Headline("photos → other cameras (simulated)", "photos", *_PHOTOS, "camera"),
    Headline(
        "small photos → noise, blur and weather (simulated)",
        "corruptions",
        "slnp:weights=photos",
        (_SMALL, "SLNPAugment photos"),
    ),
    Headline(
        "handwritten digits → scanned and printed ones",
        "digits-unseen",
        "affine:p=0.7+stylemod:weights=digits-v2",
        (_SMALL, "StyleModAugment digits-v2"),
    ),
    Headline("heart MRI → another sequence (Dice)", "cardiac", *_SCANS),
    Headline("retinal vessels → other clinics (Dice)", "retina", *_SCANS),
    Headline(
        "speech → other microphones, rooms and lines (simulated)",
        "speech",
        "slnp:weights=speech-v2",
        (_SOUND, "SLNPAugment speech-v2"),
    ),
]


def _milliseconds(work: str, name: str) -> float:
    times = read("speed-cpu")["milliseconds"][work]
    return (times["ours"] | times["peers"])[name][1]


def _line(headline: Headline) -> list[str]:
    """Over the seeds that the three rows share. No row changes the network."""
    tables, column = report(headline.suite).tables, headline.column
    results = next(x for x in tables if column in x.columns) if column else tables[-1]

    def series(row: Row) -> Series:
        return row.columns[column] if column else row.overall

    rivals = [x for x in results.rows if x.kind == "baseline" and x.method in _WORDS]
    rival = max((x for x in rivals if x.method != "none"), key=lambda row: mean(series(row)))
    rows = results.row("none"), rival, results.row(headline.method)
    seeds = series(rival).keys() & series(rows[2]).keys()
    none, other, ours = (
        mean({seed: x for seed, x in series(row).items() if seed in seeds}) for row in rows
    )
    return [
        headline.task,
        f"{none:.1f}",
        f"{other:.1f}, {_WORDS[rival.method]}",
        f"{ours:.1f}",
        f"{_milliseconds(*headline.timed):.0f} ms {_UNITS[headline.timed[0]]}",
        str(len(seeds)),
    ]


def headline() -> str:
    head = ["task", "no augmentation", "best alternative", "ours", "our cost", "seeds"]
    return table([head, *map(_line, HEADLINES)])


def cost_plot() -> bytes:
    """PACS's mean against the time for one image."""
    figure = import_extra("matplotlib.figure", "bench").Figure((6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    for row in (x for x in report("photos").tables[-1].rows if x.method in _WORDS):
        name = _WORDS[row.method]
        point = 0 if row.method == "none" else _milliseconds(_IMAGE, name), mean(row.overall)
        axes.scatter(*point, color="tab:red" if row.kind == "ours" else "grey")
        axes.annotate(name, point, (6, -3), textcoords="offset points", fontsize=9)
    axes.set(xlabel="ms for each 224 px image that it changes, on one CPU thread")
    axes.set(ylabel="accuracy on unseen PACS styles, %", xlim=(-1, 1.25 * axes.get_xlim()[1]))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(png := io.BytesIO(), dpi=110)
    return png.getvalue()
