"""Every stage of `make gpu-check`, at a tiny size on the CPU."""

import json
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks.gpu import bundle, check
from sdg_transforms.bench.results import read_results
from tests.bench.conftest import shifted_copy
from tests.helpers import image_folder


def test_every_stage_runs_and_a_later_call_goes_on(tmp_path, monkeypatch):
    for name in ("art_painting", "cartoon", "sketch"):
        shifted_copy(image_folder(tmp_path / "pacs/photo"), tmp_path / "pacs" / name)
    bundle.write_data(tmp_path, tmp_path / "bundle/data", every=1)
    started, real = [], subprocess.run

    def run(command, **options):
        """In this process where it can be, since each new one takes seconds to import torch."""
        started.append(command)
        if len(started) == 3:
            raise subprocess.TimeoutExpired(command, 1)
        if "pytest" in command:
            return real(command, **options)
        module = command[1] == "-m"
        monkeypatch.setattr(sys, "argv", command[1 + module :])
        try:
            (runpy.run_module if module else runpy.run_path)(sys.argv[0], run_name="__main__")
        except SystemExit as stop:
            return subprocess.CompletedProcess(command, stop.code)
        return subprocess.CompletedProcess(command, 0)

    def call():
        folders = ["--bundle", str(tmp_path / "bundle"), "--out", str(out)]
        monkeypatch.setattr(sys, "argv", ["gpu_check", "--dry-run", "--device", "cpu", *folders])
        check.main()
        return {path.stem for path in out.glob("*.done")}

    out = tmp_path / "out"
    monkeypatch.setattr(check, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": run}))
    assert call() == {"tests", "speed"}
    assert call() == {"tests", "speed", "fit-slnp", "fit-stylemod", "fit-geada", "pacs"}
    assert len(started) == 7 and 'skipped="0"' in (out / "tests.xml").read_text()
    (work,) = json.loads((out / "speed-cpu.json").read_text())["milliseconds"].values()
    assert len(work["ours"]) == 4 and "kornia ColorJitter" in work["peers"]
    assert len(read_results(out / "pacs")) == 2


def test_without_a_bundle_it_says_how_to_make_one(tmp_path, monkeypatch):
    for name in ("tests", "speed"):
        (tmp_path / f"{name}.done").touch()
    monkeypatch.setattr(sys, "argv", ["", "--bundle", str(tmp_path), "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="make gpu-bundle"):
        check.main()
