"""The peak memory of each fit on a folder, and on one of ten times as many images."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torchvision.transforms.v2 import functional as tvf

from benchmarks import RESULTS
from sdg_transforms._core import previews

RECORD = RESULTS / "fit_memory.json"
COUNTS = 1200, 12_000
SIDE = 64
CONFIGS = {
    "slnp": "levels = 1\nsteps = 5\n",
    "geada": "size = 32\nepochs = 1\nviews = 1\nscorer_steps = 5\ntrain_generator = false\n",
}


def write_images(root: Path, count: int) -> None:
    images, labels = previews.mnist_sample()
    for number in range(count):
        folder = root / str(int(labels[number % len(labels)]))
        folder.mkdir(parents=True, exist_ok=True)
        image = tvf.resize(images[number % len(images)], [SIDE]) * torch.rand(3, 1, 1)
        tvf.to_pil_image(image.byte()).save(folder / f"{number}.bmp")


def peak_mebibytes(method: str, data: Path, work: Path) -> int:
    config = work / f"{method}.toml"
    config.write_text(CONFIGS[method])
    flags = ["--out", work / f"{method}-{data.name}", "--config", config, "--device", "cpu"]
    command = [sys.executable, "-m", "sdg_transforms", "fit", method, data, *flags]
    _, status, usage = os.wait4(subprocess.Popen(list(map(str, command))).pid, 0)
    if status:
        sys.exit(f"fit {method} failed.")
    return usage.ru_maxrss // 1024  # Linux counts it in KiB.


def main() -> None:
    torch.manual_seed(0)
    peaks: dict[str, dict[int, int]] = {method: {} for method in CONFIGS}
    with tempfile.TemporaryDirectory() as work:
        for count in COUNTS:
            write_images(data := Path(work, str(count)), count)
            for method in CONFIGS:
                peaks[method][count] = peak_mebibytes(method, data, Path(work))
    RECORD.write_text(json.dumps(peaks, indent=2) + "\n")


if __name__ == "__main__":
    main()
