"""The script that measures `tune`, and its table."""

import json
import sys

import torch
from torch.utils.data import TensorDataset

from benchmarks.accuracy import tuning as script
from benchmarks.manual.tuning import regret
from sdg_transforms.data.loading import load_samples


def test_the_skewed_task_gives_one_class_four_fifths():
    samples = load_samples(TensorDataset(torch.rand(160, 3, 4, 4), torch.arange(160) % 5))
    assert script.skewed(samples).labels.bincount().tolist() == [32, 2, 2, 2, 2]


def test_finished_tasks_are_skipped_and_the_table_names_those_not_run(tmp_path, monkeypatch):
    path = tmp_path / "tuning.jsonl"
    assert regret(path).count("not run") == 8
    kept = {"default": "gin", "chosen": "gin", "destroyed": [], "seconds": 60, "stopped": ""}
    left = kept | {"chosen": "none", "targets": {"gin": [80, 82], "none": [90, 91]}}
    path.write_text(json.dumps({"task": "drive"} | kept) + "\n")
    monkeypatch.setattr(script, "measure", lambda *_: left)
    monkeypatch.setattr(sys, "argv", ["", ".", "--results", str(path), "--only", "drive", "inks"])
    script.main()
    table = regret(path)
    assert table.count("not run") == 6 and "0 by construction" in table
    assert "+9.5 (90.5 against 81.0, 2 seeds)" in table
