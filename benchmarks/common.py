"""What the measuring scripts share: loading domains, and append-only result lines."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sdg_transforms import __version__
from sdg_transforms.data.folders import list_classes
from sdg_transforms.data.images import read_image, square

RESULTS = Path(__file__).parent / "results"


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, metavar="DATA")
    result.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    return result


def labelled_files(domain: Path, development_half: bool = False) -> tuple[list[Path], Tensor]:
    """The development half is every second file, from the first; the rest is never scored here."""
    classes = list_classes(domain).values()
    pairs = [(file, label) for label, files in enumerate(classes) for file in files]
    pairs = pairs[::2] if development_half else pairs
    return [file for file, _ in pairs], torch.tensor([label for _, label in pairs])


def images(files: list[Path], size: int) -> Tensor:
    return torch.stack([square(read_image(file), size) for file in files])


def read_results(name: str) -> list[dict[str, Any]]:
    path = RESULTS / f"{name}.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def record(name: str, measure: Callable[..., dict[str, float]], **run: Any) -> None:
    """Append `measure(**run)` to the results, unless that run is there already."""
    if any(line["run"] == run for line in read_results(name)):
        return
    start = time.monotonic()
    scores = {key: round(value, 2) for key, value in measure(**run).items()}
    line = {
        "run": run,
        "scores": scores,
        "seconds": round(time.monotonic() - start),
        "threads": torch.get_num_threads(),
        "versions": {"sdg-transforms": __version__, "torch": torch.__version__},
    }
    print(json.dumps(line), flush=True)
    with (RESULTS / f"{name}.jsonl").open("a") as file:
        file.write(json.dumps(line) + "\n")
