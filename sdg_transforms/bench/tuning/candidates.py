"""List the augmentations that `tune` chooses from: the manual's recipes, and alternatives."""

from dataclasses import dataclass

from sdg_transforms.bench.methods.combine import parse_method
from sdg_transforms.bench.tuning.audio_shifts import AUDIO_FAMILIES
from sdg_transforms.bench.tuning.families import Family, with_involved
from sdg_transforms.bench.tuning.image_shifts import IMAGE_FAMILIES
from sdg_transforms.checkpoint.recipe import Step

#: The recipe that the manual recommends for each kind of data, in `run_bench`'s method syntax. The
#: input options (`value_range`, `spatial_dims` and `sample_rate`) come from the data.
MANUAL = {
    "images": "stylemod:weights=general",
    "digits": "stylemod:weights=general:inversion=0.4",
    "scans": "stylemod:weights=general",
    "audio": "slnp:weights=speech-v2",
}
NONE = "none"
#: Each transform's name for readers, and the families of changes that it makes.
_TRANSFORMS = {
    "stylemod": ("StyleModAugment", "colour exposure inversion blur noise texture drawing"),
    "slnp": ("SLNPAugment", "colour exposure blur noise level microphone room clipping"),
    "trivialaugment": ("TrivialAugment", "colour exposure inversion poster geometry"),
    "randconv": ("RandConv", "colour exposure inversion"),
    "gin": ("GIN's random convolutions", "colour exposure inversion"),
    "colorjitter": ("colour jitter", "colour exposure"),
    "affine": ("a random affine", "geometry"),
    "noise": ("Gaussian noise", "noise"),
    "gain-noise": ("gain and noise", "level noise"),
}


@dataclass(frozen=True)
class Menu:
    """The augmentations that `tune` may choose for one type of data, such as digits or scans.

    `candidates` has them in order of preference. `families` has the simulated domain shifts, such
    as blur, on which they are tested.
    """

    candidates: list[str]
    #: The manual's recipe.
    default: str
    families: dict[str, Family]

    def changes(self, candidate: str) -> set[str]:
        """Name what a candidate augmentation alters, as keys of `families`, such as "colour"."""
        names = {x for step in steps_of(candidate) for x in _TRANSFORMS[step.transform][1].split()}
        return with_involved(names & self.families.keys(), self.families)


def _menu(kind: str, others: list[str], families: dict[str, Family]) -> Menu:
    return Menu([MANUAL[kind], f"{MANUAL[kind]}:p=0.4", *others], MANUAL[kind], families)


_MILD = ["colorjitter", NONE, "noise:p=0.5"]
_UNMOVED = {name: x for name, x in IMAGE_FAMILIES.items() if not x.moves and name != "drawing"}
IMAGES = _menu("images", ["trivialaugment+randconv:p=0.5", *_MILD], IMAGE_FAMILIES)
DIGITS = _menu("digits", ["randconv", *_MILD], IMAGE_FAMILIES)
SCANS = _menu("scans", ["gin:p=0.5", *_MILD], _UNMOVED)
AUDIO = _menu("audio", ["gain-noise", NONE], AUDIO_FAMILIES)


def steps_of(candidate: str) -> list[Step]:
    return [
        Step.model_validate(
            {"transform": name, "weights": options.pop("weights", None), "options": options}
        )
        for name, options in parse_method(candidate)
        if name != NONE
    ]


def in_words(candidate: str) -> str:
    def words(step: Step) -> str:
        given = [f'"{step.weights}"'] if step.weights else []
        given += [f"{name}={value:g}" for name, value in step.options.items()]
        return _TRANSFORMS[step.transform][0] + (f" ({', '.join(given)})" if given else "")

    return ", then ".join(map(words, steps_of(candidate))) or "no augmentation"
