"""Benchmark augmentation methods, and choose one for a dataset."""

from sdg_transforms.bench.harness import run_bench
from sdg_transforms.bench.report import Report
from sdg_transforms.bench.tuning import Tuning, tune

__all__ = ["Report", "Tuning", "run_bench", "tune"]
