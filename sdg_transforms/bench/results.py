"""Read and append to `results.jsonl`, which has one line for each finished run."""

import hashlib
import json
import os
import statistics
from pathlib import Path
from typing import Annotated, Literal

from pydantic import JsonValue, ValidationError

from sdg_transforms._core.checks import ADDED, Record, explain
from sdg_transforms._core.files import naming_errors
from sdg_transforms._core.messages import warn_of_fit

RESULTS_FILE = "results.jsonl"
FORMAT_VERSION = 1
#: A method has the last of these kinds that any of its terms has.
Kind = Literal["baseline", "control", "ours"]


class Result(Record):
    format_version: int = FORMAT_VERSION
    source: str
    method: str
    seed: int
    kind: Kind
    #: Scores in per cent, on the source's validation split and on each target.
    source_accuracy: float
    targets: dict[str, float]
    #: How many samples were scored, over all the targets.
    test_samples: int
    #: Targets that the method's weights were fitted on.
    leaks: list[str]
    #: Pretrained networks that the method's fits used.
    outside_networks: list[str]
    kept_step: int | None
    seconds: float
    fit_seconds: float
    device: str
    versions: dict[str, str]
    description: str
    reduced: bool
    published: list[str]
    #: A hash of `settings` and the data. Runs with the same hash are comparable.
    protocol: str
    #: A digest of `parts`.
    variant: str
    settings: dict[str, JsonValue]
    #: Each part of the base augmentation and the method, with all its options and fit settings.
    parts: list[dict[str, JsonValue]]
    #: The training's CPU time. Other jobs on the machine affect it far less than `seconds`.
    cpu_seconds: Annotated[float | None, ADDED] = None
    #: The name of the metric. For Dice, `cases` holds the scores by target, case and class.
    metric: Annotated[str, ADDED] = "accuracy"
    cases: Annotated[dict[str, dict[str, dict[str, float]]], ADDED] = {}

    @property
    def mean(self) -> float:
        """Average the targets' scores, without the group that the setting `apart` names."""
        apart = self.settings.get("apart")
        counted = [x for name, x in self.targets.items() if name.partition("/")[0] != apart]
        return statistics.fmean(counted or self.targets.values())

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.protocol, self.method, self.variant, self.seed


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def read_results(folder: Path) -> list[Result]:
    path = folder / RESULTS_FILE
    results = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            raw = json.loads(line)
        except ValueError:
            if line.strip():
                warn_of_fit(f"Ignored line {number} of {path}, which is cut short or damaged.")
            continue
        version = raw.get("format_version") if isinstance(raw, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"{path} has results in format {version}. Upgrade sdg-transforms.")
        try:
            results.append(Result.model_validate(raw))
        except ValidationError as error:
            fault = f"Line {number} of {path} is no sdg-transforms result: {explain(error)}"
            raise ValueError(f"{fault} Choose another output folder.") from error
    return results


def append_result(folder: Path, result: Result) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with naming_errors(folder / RESULTS_FILE), (folder / RESULTS_FILE).open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        # A killed process can leave half a line, so start a new one if necessary.
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(start + result.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
