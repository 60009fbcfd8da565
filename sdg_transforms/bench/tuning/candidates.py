"""The recipes that are tried, each with the families of shifts that it trains on."""

from dataclasses import dataclass

from sdg_transforms.bench.methods.combine import parse_method
from sdg_transforms.bench.tuning.audio_shifts import AUDIO_FAMILIES
from sdg_transforms.bench.tuning.families import Family
from sdg_transforms.bench.tuning.image_shifts import IMAGE_FAMILIES
from sdg_transforms.checkpoint.recipe import Step

NONE = "none"
#: What each transform declares, by its name or that of its weights.
_TRAINS_ON = {
    "noise": "noise",
    "affine": "geometry",
    "colorjitter": "colour exposure",
    "trivialaugment": "colour exposure inversion poster geometry",
    "randconv": "colour exposure inversion",
    "gin": "colour exposure inversion",
    "gain-noise": "level noise",
    "slnp photos": "colour exposure blur noise",
    "slnp scans": "colour exposure blur noise",
    "slnp speech-v2": "level noise microphone room clipping",
    "stylemod photos": "colour exposure inversion blur noise drawing",
    "stylemod digits-v2": "colour exposure inversion blur noise texture",
    "stylemod scans": "colour exposure inversion blur noise",
}


@dataclass(frozen=True)
class Menu:
    """The candidates for one kind of data, as methods of a benchmark, from the mildest."""

    candidates: list[str]
    #: What the manual advises without tuning.
    default: str
    families: dict[str, Family]


def steps_of(candidate: str) -> list[Step]:
    return [
        Step.model_validate(
            {"transform": name, "weights": options.pop("weights", None), "options": options}
        )
        for name, options in parse_method(candidate)
        if name != NONE
    ]


def trained_on(candidate: str) -> set[str]:
    families = set()
    for step in steps_of(candidate):
        own = set(_TRAINS_ON[f"{step.transform} {step.weights or ''}".strip()].split())
        families |= own - {"drawing"} if step.options.get("drawings") == 0 else own
    return families


PHOTOS = Menu(
    [
        NONE,
        "noise:p=0.5",
        "colorjitter",
        "trivialaugment",
        "randconv:p=0.5",
        "stylemod:weights=photos:drawings=0",
        "trivialaugment+randconv:p=0.5",
        "stylemod:weights=photos",
    ],
    "stylemod:weights=photos",
    IMAGE_FAMILIES,
)
SMALL_IMAGES = Menu(
    [
        NONE,
        "noise:p=0.5",
        "slnp:weights=photos",
        "trivialaugment",
        "randconv",
        "stylemod:weights=digits-v2",
        "affine:p=0.7+randconv",
        "affine:p=0.7+stylemod:weights=digits-v2",
    ],
    "affine:p=0.7+stylemod:weights=digits-v2",
    IMAGE_FAMILIES,
)
SCANS = Menu(
    [
        NONE,
        "colorjitter",
        "slnp:weights=scans",
        "stylemod:weights=scans:p=0.3",
        "randconv:p=0.5",
        "gin:p=0.5",
        "stylemod:weights=scans",
    ],
    "stylemod:weights=scans",
    {name: x for name, x in IMAGE_FAMILIES.items() if not x.moves and name != "drawing"},
)
SOUND = Menu(
    [NONE, "gain-noise", "slnp:weights=speech-v2:p=0.5", "slnp:weights=speech-v2"],
    "slnp:weights=speech-v2",
    AUDIO_FAMILIES,
)
