"""Write the manual's table of the nnU-Net runs."""

import json
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results/nnunet/results.jsonl"


def read_runs(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
