"""Choose the numbers of `general-v2` by what U-Nets that train with them score on real shifts.

Each run follows `real-scans`, and is scored on the development half. The blood cells and the digits
take no part. The eleven numbers vary together, each at a low and a high level, in a Plackett–Burman
design of twelve points. Every second task runs the design's mirror image, so that an interaction of
two numbers is less easily taken for the effect of a third.

Each task's scores are standardised, so that all tasks count alike. A number then moves from its
start towards its better level, and reaches it if its effect is three standard errors or more.
The exception is `fold_slope`. It had no effect on the scores, and takes its high level, at which a
fold hides a phantom's disc in 1% of views, against 2% to 3% at its start.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks import RESULTS
from benchmarks.winograd.unet import install
from sdg_transforms import StyleModAugment
from sdg_transforms.bench import run_bench
from sdg_transforms.bench.results import read_results
from sdg_transforms.checkpoint.card import CARD_FILE, FOLDER_PLACEHOLDER
from sdg_transforms.checkpoint.config import LightArchitecture, Mixture, Origin
from sdg_transforms.checkpoint.source import SHIPPED
from sdg_transforms.checkpoint.weights import Weights

NAME, FOLDER = "general-v2", RESULTS / "mixture-search"
_NO_ORIGIN = Origin(data="none", terms="", samples=0, size=64)
#: The weights of the design's points, which are made again whenever they are missing.
POINTS = Path("runs/mixture-search")
TASKS = ["bssfp", "lge", "stare", "drive", "fluorescence", "histology", "chase"]
#: Each number's low level, start and high level. `negatives` is their share of all the samples.
LEVELS = {
    "p": (0.6, 0.75, 0.9),
    "negatives": (0.05, 0.07, 0.1),
    "blends": (0.3, 0.47, 0.65),
    "folds": (0.3, 0.55, 0.8),
    "fold_slope": (0.25, 0.5, 1.0),
    "grid": (3, 4, 6),
    "sharpness": (0.3, 0.5, 0.8),
    "single_tone": (0.7, 1.0, 1.4),
    "blend_tone": (0.7, 1.0, 1.4),
    "colour": (0.7, 1.0, 1.4),
    "texture": (0.7, 1.0, 1.4),
}
_SIGNS = [1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1]
_HALF = np.vstack([np.stack([np.roll(_SIGNS, n) for n in range(11)], axis=1), -np.ones(11)])
#: Points 0 to 11 are the design, and 12 to 23 its mirror image: −1 is low, and 1 is high.
DESIGN = np.vstack([_HALF, -_HALF])


def numbers_at(point: np.ndarray) -> dict[str, float]:
    pairs = zip(LEVELS.items(), point, strict=True)
    return {name: round(float(np.interp(x, [-1, 0, 1], levels)), 3) for (name, levels), x in pairs}


def transform_with(numbers: dict[str, float], origin: Origin) -> StyleModAugment:
    own = {name: numbers[name] for name in Mixture.model_fields} | {"grid": round(numbers["grid"])}
    # Images with masks get no drawings, so their share is that of `general`.
    inversion, mixture = round(numbers["negatives"] / numbers["p"], 3), Mixture.model_validate(own)
    architecture = LightArchitecture(drawings=0.15, inversion=inversion, mixture=mixture)
    network = StyleModAugment.build_network(architecture)
    return StyleModAugment(weights=Weights(network, architecture, origin), p=numbers["p"])


def run(data: Path, task: str, out: Path) -> None:
    first = TASKS.index(task) % 2 * len(_HALF)
    folders = {n: POINTS / str(n) for n in range(first, first + len(_HALF))}
    for n, folder in folders.items():
        if not folder.exists():
            transform_with(numbers_at(DESIGN[n]), _NO_ORIGIN).save_pretrained(folder)
    methods = [f"stylemod:weights={folder}" for folder in folders.values()]
    protocol = {"half": "development", "seed": 0, "seeds": 1}
    run_bench(data, out=out, suite="real-scans", source=task, methods=methods, **protocol)  # type: ignore[arg-type]


def effects(out: Path) -> np.ndarray:
    """Return how much better each number's high level scored than its low, in standard errors."""
    results, total = read_results(out), np.zeros(len(LEVELS))
    for task in TASKS:
        scores = {int(Path(x.method).name): x.mean for x in results if x.source == task}
        if len(scores) < len(_HALF):
            raise SystemExit(f"{task} has {len(scores)} of its {len(_HALF)} runs.")
        values = np.array(list(scores.values()))
        total += (values - values.mean()) / values.std(ddof=1) @ DESIGN[list(scores)]
    return total / np.sqrt(len(TASKS) * len(_HALF))


def chosen(out: Path = FOLDER) -> dict[str, float]:
    return numbers_at((effects(out) / 3).clip(-1, 1)) | {"fold_slope": LEVELS["fold_slope"][2]}


def ship(numbers: dict[str, float]) -> None:
    """Write `general-v2`. Its origin holds the starting point, which is its untrained control."""
    start = transform_with(numbers_at(np.zeros(len(LEVELS))), _NO_ORIGIN)
    control = {"p": start.p, "architecture": start.weights.architecture.model_dump()}
    origin = Origin(
        data="no images: eleven numbers were chosen by the scores of U-Nets on the development "
        "halves of heart MRI, retinas and nuclei",
        terms="MIT. The weights hold nothing of any image.",
        samples=0,
        size=64,
        settings={"start": control},
    )
    transform_with(numbers, origin).save_pretrained(SHIPPED / NAME, overwrite=True)
    card = SHIPPED / NAME / CARD_FILE
    card.write_bytes(card.read_bytes().replace(FOLDER_PLACEHOLDER.encode(), NAME.encode()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--tasks", nargs="*", default=TASKS, choices=TASKS)
    parser.add_argument("--out", type=Path, default=FOLDER)
    parser.add_argument("--ship", action="store_true", help=f"write the result as {NAME}")
    given = parser.parse_args()
    install()
    for task in given.tasks:
        run(given.data, task, given.out)
    print("Effects:", dict(zip(LEVELS, effects(given.out).round(1).tolist(), strict=True)))
    print(json.dumps(chosen(given.out), indent=2))
    if given.ship:
        ship(chosen(given.out))


if __name__ == "__main__":
    main()
