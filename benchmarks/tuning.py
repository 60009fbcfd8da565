"""Run `tune` on the source of each suite, and keep what it measured.

It sees the suite's training split alone. `regret_table.py` sets its choices against the suites'
own results, which are on the real targets.
"""

import argparse
import json
from pathlib import Path

from sdg_transforms.bench import tune
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.settings import BenchSettings

RESULTS = Path(__file__).parent / "results/tuning.jsonl"
#: Each task's suite and source. The tuner was designed on the first group alone.
DESIGN = [
    ("digits-unseen", "mnist"),
    ("photos", "photo"),
    ("photos", "sketch"),
    ("retina", "drive"),
    ("cardiac", "bssfp"),
    ("speech", "recorded"),
    ("inks", "inks"),
    ("corruptions", "cifar10"),
]
HELD_OUT = [
    ("photos", "art_painting"),
    ("photos", "cartoon"),
    ("retina", "stare"),
    ("retina", "chase"),
    ("cardiac", "lge"),
    ("fsdd-speakers", "jackson"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="*", metavar="SOURCE")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/tuning"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    for suite, source in DESIGN + HELD_OUT:
        if arguments.only and source not in arguments.only:
            continue
        settings = BenchSettings.over_suite(suite, None, None, {"sources": [source]})
        train = load_experiments(arguments.data, settings)[0].train
        tuning = tune(train, out=arguments.work / source, minutes=arguments.minutes)
        line = {
            "suite": suite,
            "source": source,
            "minutes": arguments.minutes,
            "seconds": tuning.measured.seconds,
            "chosen": tuning.chosen,
            "candidates": tuning.menu.candidates,
            "destroyed": [name for name, check in tuning.measured.checks.items() if check.destroys],
        }
        with arguments.results.open("a", encoding="utf-8") as file:
            print(json.dumps(line), file=file)


if __name__ == "__main__":
    main()
