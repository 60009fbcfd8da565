"""Time the shipped transforms beside their peers, and write results/speed-<device>.json.

The calls of one piece of work take turns, so that a busy machine slows them all alike.
"""

import argparse
import compileall
import itertools
import json
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from benchmarks import RESULTS, ROOT
from benchmarks.speed.pipelines import images_per_second, operations
from benchmarks.speed.works import Calls, Work, cpu_works, device_works, growths
from sdg_transforms._core.tensors import pick_device

_START = """
import time, torch, torchvision.transforms.v2
start = time.perf_counter()
from sdg_transforms import StyleModAugment
StyleModAugment.from_pretrained("general-v2", p=1)(torch.rand(3, 224, 224))
print(time.perf_counter() - start)
"""


def clock(device: torch.device) -> float:
    """This process's CPU time, or the time at which an accelerator has finished its work."""
    if device.type == "cpu":
        return time.process_time()
    torch.get_device_module(device).synchronize()
    return time.perf_counter()


def milliseconds(
    calls: Calls, count: int, rounds: int, device: torch.device
) -> dict[str, list[float]]:
    """The quartiles over the rounds of each one's mean time, after a round to warm up."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for number in range(1 + rounds):
        for name, call in calls.items():
            torch.manual_seed(number)
            start = clock(device)
            for _ in range(count):
                call()
            times[name].append(1000 * (clock(device) - start) / count)
    return {name: [round(q, 3) for q in statistics.quantiles(x[1:])] for name, x in times.items()}


def timed(work: Work, rounds: int, device: torch.device) -> dict[str, Any]:
    times = milliseconds(work.peers | work.ours, work.calls, rounds, device)
    peers, ours = ({name: times[name] for name in names} for names in (work.peers, work.ours))
    return {"peers": peers, "ours": ours}


def peak_bytes(call: Callable[[], object]) -> int:
    """The most memory that a call's tensors hold at once."""
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        call()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate(x.nbytes() for x in events if x.name() == "[memory]"))


def growth(small: Callable[[], object], large: Callable[[], object]) -> dict[str, float]:
    times = milliseconds({"small": small, "large": large}, 1, 3, torch.device("cpu"))
    peaks = []
    for call in (small, large):
        torch.manual_seed(0)
        peaks.append(peak_bytes(call))
    return {
        "time": round(times["large"][1] / times["small"][1], 2),
        "memory": round(peaks[1] / peaks[0], 2),
        "mebibytes": round(peaks[1] / 2**20),
    }


def start_seconds() -> list[float]:
    compileall.compile_dir(ROOT / "sdg_transforms", quiet=1)  # As pip does when it installs.
    runs = [float(subprocess.check_output([sys.executable, "-c", _START])) for _ in range(5)]
    return [round(q, 3) for q in statistics.quantiles(runs, method="inclusive")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the result")
    parser.add_argument("--dry-run", action="store_true", help="a device's work, at a tiny size")
    arguments = parser.parse_args()
    try:
        device = pick_device(arguments.device)
    except ValueError as error:
        parser.error(str(error))
    torch.manual_seed(0)
    packages = ["torch", "torchvision", "torchaudio"]
    record: dict[str, Any] = {"rounds": arguments.rounds}
    on_cpu = device.type == "cpu" and not arguments.dry_run
    if on_cpu:
        torch.set_num_threads(1)
        record["machine"] = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
        packages += ["numba", "albumentations", "audiomentations", "monai"]
        works = cpu_works()
    else:
        record["machine"] = (
            torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        )
        works = device_works(device, 2, 32, 1) if arguments.dry_run else device_works(device)
    record["versions"] = {name: version(name) for name in packages}
    record["milliseconds"] = {
        name: timed(work, arguments.rounds, device) for name, work in works.items()
    }
    if on_cpu:
        record["images_per_second"], record["operations"] = images_per_second(), operations()
        record["growth"] = {name: growth(*calls) for name, calls in growths().items()}
        record["start_seconds"] = start_seconds()
    path = arguments.out / f"speed-{device.type}.json"
    path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    print(f"Wrote {path}. `make tables` puts it in the manual.")


if __name__ == "__main__":
    main()
