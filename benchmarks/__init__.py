"""The project's measurements. Run each from the repository's root, as `python -m benchmarks.…`.

`suites/` holds the protocols that `sdg-transforms bench` runs, and `results/` recorded figures.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks/results"
