"""The README's table: the scoreboard's real shifts, beside the speed benchmark's costs."""

from typing import NamedTuple

from benchmarks.manual.records import name_of, read, with_code
from benchmarks.manual.scoreboard import NUCLEI, Scores, difference, scores_of, with_interval
from sdg_transforms.bench.report.summary import mean


class Headline(NamedTuple):
    task: str
    suite: str
    #: What most people use today, if that is more than the suite's base augmentation.
    usual: str | None
    research: list[str]
    ours: str
    #: The speed benchmark's work, our transform, its peer, and the peer's name for readers.
    timed: tuple[str, str, str, str]
    #: The suite's tasks that this line leaves out.
    without: tuple[str, ...] = ()


_GENERAL = "StyleModAugment general"
_SCANS = Headline(
    "the same, with nuclei whose contrast reverses",
    "real-scans",
    "nnunet",
    ["gin-one-view", "gin-published", "slaug-published"],
    "stylemod:weights=general",
    ("a batch of real-scans", _GENERAL, "SLAug's two views, without their fusion", "SLAug"),
)
HEADLINES = [
    _SCANS._replace(task="MRI, retinas and cells (Dice)", without=NUCLEI),
    _SCANS,
    Headline(
        "photos, paintings and sketches",
        "real-photos",
        "trivialaugment",
        ["trivialaugment+randconv:p=0.5", "prorandconv"],
        "stylemod:weights=general",
        ("one 224 px uint8 image", _GENERAL, "torchvision TrivialAugmentWide", "TrivialAugment"),
    ),
    Headline(
        "digits",
        "real-small",
        None,
        ["randconv"],
        "stylemod:weights=general:inversion=0.4",
        (
            "256 float images of 32 px",
            _GENERAL,
            "torchvision ColorJitter, one draw for all",
            "ColorJitter",
        ),
    ),
    Headline(
        "speech",
        "real-speech",
        "audiomentations:often=0.6",
        ["rfn"],
        "slnp:weights=speech-v2",
        (
            "10 s at 16 kHz",
            "SLNPAugment speech-v2",
            "audiomentations chain, as scored",
            "audiomentations' chain",
        ),
    ),
]


def headline() -> str:
    head = ["task", "no augmentation", "usual today", "best research method", "ours", "time a call"]
    return with_code([[*head, "seeds"], *map(_line, HEADLINES)])


def _line(line: Headline) -> list[str]:
    """Compare the rows over the seeds that ours has. A row that lacks one of them is left out."""
    scores = scores_of(line.suite)
    seeds = set(scores[line.ours].seeds) & set(scores["none"].seeds)
    plain = {seed: scores["none"].overall(line.without)[seed] for seed in seeds}

    def gain(row: Scores) -> dict[int, float]:
        return difference(row.overall(line.without), plain) if seeds <= set(row.seeds) else {}

    def best(methods: list[str]) -> str:
        gains = {x: gain(scores[x]) for x in methods if gain(scores[x])}
        if not gains:
            return "not run yet" if methods else ""
        top = max(gains, key=lambda x: mean(gains[x]))
        partial = f" ({len(gains)} of {len(methods)} run)" if len(gains) < len(methods) else ""
        return f"{with_interval(gains[top])} {name_of(top)}{partial}"

    work, ours, peer, peer_name = line.timed
    times = read("speed-cpu")["milliseconds"][work]
    return [
        line.task,
        f"{mean(plain):.1f}" if plain else "not run yet",
        best([line.usual] if line.usual else []),
        best(line.research),
        with_interval(gain(scores[line.ours])) or "not run yet",
        f"{times['ours'][ours][1] / times['peers'][peer][1]:.1f}× {peer_name}",
        str(len(seeds)),
    ]
