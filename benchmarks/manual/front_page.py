"""The README's figures: gains from the scoreboard, and the cost from the speed benchmark."""

from statistics import fmean

from benchmarks.manual.records import read
from benchmarks.manual.scoreboard import NUCLEI, scores_of

_GENERAL = "stylemod:weights=general-v2"


def _scores(suite: str, method: str, *tasks: str) -> list[float]:
    """Average `tasks`, by default all, over their seeds, without and with the method."""
    rows = [scores_of(suite)[x].by_task for x in ("none", method)]
    return [fmean(fmean(row[task].values()) for task in tasks or row) for row in rows]


def gains() -> str:
    # Without augmentation the nuclei score near zero, which would swamp the other tasks.
    tasks = scores_of("real-scans")["none"].by_task.keys() - NUCLEI
    scans = _scores("real-scans", _GENERAL, *tasks)
    styles = _scores("real-photos", _GENERAL, "photo", "art_painting", "cartoon", "sketch")
    words = _scores("real-speech", "slnp:weights=speech-v3")
    lines = [
        "- **Another scanner.** Outlining hearts, vessels and blood cells from another MRI "
        "sequence, camera or laboratory: **{:.0f}% → {:.0f}%** overlap (Dice).".format(*scans),
        "- **Another style of picture.** Trained on photos, paintings, cartoons or sketches, and "
        "naming the objects in the other three: **{:.0f}% → {:.0f}%** right.".format(*styles),
        "- **Another speaker.** Trained on six men, recognising digits that others say: "
        "**{:.0f}% → {:.0f}%** right.".format(*words),
    ]
    return "\n".join(lines)


def cost() -> str:
    work = read("speed-cpu")["milliseconds"]["a 224 px array"]
    ours, peer = work["ours"]["general-v2"][1], work["peers"]["albumentations ColorJitter"][1]
    return (
        f"A 224 px image takes {ours:.2f} ms on one CPU core, against {peer:.2f} ms for "
        "a plain colour jitter in albumentations, a library known for its speed."
    )
