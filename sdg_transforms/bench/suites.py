"""Read the suites (benchmark protocols in TOML), and the published figures that they cite."""

import csv
from pathlib import Path
from typing import Any

from sdg_transforms._core.messages import unknown
from sdg_transforms.pretrain.settings import read_toml

# The wheel has a copy of the repository's benchmarks/suites.
_PACKAGED = Path(__file__).parent / "suite_files"
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "benchmarks/suites"


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def read_suite(name: str) -> dict[str, Any]:
    """Read the settings of a suite (a bundled protocol), over those of any suite it `extends`."""
    if name not in names():
        raise ValueError(unknown("suite", name, names()))
    values = read_toml(FOLDER / f"{name}.toml")
    parent = values.pop("extends", None)
    return (read_suite(parent) if parent else {}) | values


def read_published(name: str) -> tuple[str, list[list[str]]]:
    """Read a bundled table of a paper's results, and return its title and rows, header first."""
    tables = {path.stem: path for path in FOLDER.glob("published/*.csv")}
    if name not in tables:
        raise ValueError(unknown("published table", name, tables))
    (title,), *rows = csv.reader(tables[name].read_text(encoding="utf-8").splitlines())
    return title, rows
