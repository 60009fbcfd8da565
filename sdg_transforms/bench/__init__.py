"""Benchmark augmentation methods, and choose one for a dataset."""

from sdg_transforms.bench.harness import run_bench
from sdg_transforms.bench.report.render import Report
from sdg_transforms.bench.tuning.page import Tuning
from sdg_transforms.bench.tuning.run import tune

__all__ = ["Report", "Tuning", "run_bench", "tune"]
