"""Commands killed at random moments, and then repeated. KILLS=20 tries twenty for each."""

import multiprocessing
import os
import random
import sys
import time

import pytest
import torch

from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms.bench.results import read_results
from sdg_transforms.cli.app import main
from tests.bench.conftest import shifted_copy
from tests.helpers import image_folder

KILLS = int(os.environ.get("KILLS", 1))
COMMANDS = {
    "slnp": "fit slnp {data}/plain --levels 3 --steps 2 --overwrite",
    "geada": "fit geada {data}/plain --epochs 4 --size 16 --overwrite",
    "bench": "bench {data} --source plain --methods none,slnp:steps=2:levels=2 --seeds 2 "
    "--steps 8 --size 16",
}


def command(line):
    torch.set_num_threads(1)
    sys.argv = ["sdg-transforms", *line.split(), "--device", "cpu"]
    main()


@pytest.fixture(scope="module")
def start():
    """Children of a server that has the imports done, so that the kills land in the work."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "matplotlib.figure", "scipy.stats", "torch._dynamo"])

    def started(line):
        process = context.Process(target=command, args=(line,))
        process.start()
        return process

    return started


def finished(process):
    process.join()
    return process.exitcode == 0


def outcome(name, out):
    if name == "bench":
        return [(x.key, x.source_accuracy, x.targets, x.kept_step) for x in read_results(out)]
    return {x.relative_to(out): x.read_bytes() for x in out.rglob("*") if x.is_file()}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_command_resumes_to_the_unbroken_result(start, tmp_path, name):
    data = tmp_path / "data"
    shifted_copy(image_folder(data / "plain", per_class=8), data / "inverted")
    earlier = SLNPAugment if name == "slnp" else StyleModAugment

    def begin(out):
        if name != "bench" and not out.exists():
            earlier.from_pretrained("digits").save_pretrained(out)
        return start(f"{COMMANDS[name].format(data=data)} --out {out}")

    process, began = begin(tmp_path / "unbroken"), time.monotonic()
    assert finished(process)
    seconds, expected = time.monotonic() - began, outcome(name, tmp_path / "unbroken")
    moments, kills = random.Random(name), 0
    for attempt in range(10 * KILLS):
        out = tmp_path / f"killed-{attempt}"
        process = begin(out)
        process.join(moments.uniform(0, seconds))
        process.kill()
        if finished(process):
            continue
        if name == "bench":
            assert outcome(name, out) == expected[: len(read_results(out))]
        else:
            assert earlier.from_pretrained(out).origin.samples in (10_000, 16)
        assert finished(begin(out)) and outcome(name, out) == expected
        if (kills := kills + 1) == KILLS:
            break
    assert kills == KILLS
