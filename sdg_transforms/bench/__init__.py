"""Seeing and measuring what the transforms do."""

from sdg_transforms.bench.harness import run_bench
from sdg_transforms.bench.report.render import Report

__all__ = ["Report", "run_bench"]
