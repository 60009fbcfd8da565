"""Read the committed results, and name their methods as a reader knows them."""

import json
import re
from functools import cache
from typing import Any

from benchmarks import RESULTS
from sdg_transforms._core.messages import markdown_table
from sdg_transforms.bench import Report
from sdg_transforms.bench.results import RESULTS_FILE, Result

_NAMES = {
    "none": "no augmentation",
    "nnunet": "nnU-Net's augmentations",
    "gin-one-view": "GIN, one view",
    "slaug-published": "SLAug as published (2 views)",
    "trivialaugment": "TrivialAugment",
    "randconv": "RandConv",
    "prorandconv": "Pro-RandConv (2 views)",
    "audiomentations-voice": "audiomentations with pitch and tempo",
    "albumentations": "albumentations chain",
    "untrained-copy": "untrained",
    "slnp": "SLNP",
    "geada": "GEADA (5 views)",
    "destylization": "destylization",
    "local-normalize": "LocalNormalize",
    "rfn": "RFN",
}


def name_of(method: str) -> str:
    """Turn a row such as `affine+stylemod:weights=general` into words."""
    names = []
    for part in method.split("+"):
        name, *options = part.split(":")
        weights = [f"`{x.removeprefix('weights=')}`" for x in options if x.startswith("weights=")]
        is_shipped = weights and name != "untrained-copy"
        names.append(" ".join(weights if is_shipped else [_NAMES[name], *weights]))
    return " + ".join(names)


@cache
def report(suite: str) -> Report:
    return Report.read(RESULTS / suite)


def results_of(suite: str) -> list[Result]:
    """List a suite's runs under its latest protocol. A suite that was never run has none."""
    if not (RESULTS / suite / RESULTS_FILE).exists():
        return []
    runs = (x for table in report(suite).tables for row in table.rows for x in row.results)
    return list({x.key: x for x in runs}.values())


def read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def with_code(rows: list[list[str]]) -> str:
    """Make a table whose backticks stay Markdown, since its cells are our own words."""
    return re.sub(r"\\([`_])", r"\1", markdown_table(rows))
