"""The README's figures: gains from the scoreboard, and the cost from the speed benchmark."""

from statistics import fmean

from benchmarks.manual.records import read
from benchmarks.manual.scoreboard import scores_of

_GENERAL = "stylemod:weights=general"


def _scores(suite: str, method: str, *tasks: str) -> list[float]:
    """Average the unseen domains of `tasks` over their seeds, without and with the method."""
    rows = scores_of(suite)
    return [fmean(fmean(rows[x].by_task[t].values()) for t in tasks) for x in ("none", method)]


def gains() -> str:
    heart = _scores("real-scans", _GENERAL, "bssfp", "lge")
    photos = _scores("real-photos", _GENERAL, "photo")
    words = _scores("real-speech", "slnp:weights=speech-v3", "speech-commands")
    lines = [
        "- **Another scanner.** Outlining the heart in another kind of MRI: "
        "**{:.0f}% → {:.0f}%** overlap (Dice).".format(*heart),
        "- **Another style of picture.** Trained on photos, recognising paintings, cartoons and "
        "sketches: **{:.0f}% → {:.0f}%** right.".format(*photos),
        "- **Another speaker.** Trained on six men, recognising digits that others say: "
        "**{:.0f}% → {:.0f}%** right.".format(*words),
    ]
    return "\n".join(lines)


def cost() -> str:
    work = read("speed-cpu")["milliseconds"]["a 224 px array"]
    ours, peer = work["ours"]["general"][1], work["peers"]["albumentations ColorJitter"][1]
    return (
        f"A 224 px image takes {ours:.2f} ms on one CPU core: {ours / peer:.1f}× the time of "
        "albumentations' `ColorJitter`."
    )
