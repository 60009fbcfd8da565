"""TAU Urban Acoustic Scenes 2020 Mobile: the training and the test split of each device."""

import csv
from functools import cache, partial
from pathlib import Path

from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.data.loading import from_files

_NAME = "TAU Urban Acoustic Scenes 2020 Mobile"
_FOLDER = "TAU-urban-acoustic-scenes-2020-mobile-development"
_ORIGIN = "https://zenodo.org/records/3819968"
_LAYOUT = f"{_FOLDER}/{{audio/<file>.wav,evaluation_setup/fold1_{{train,evaluate}}.csv}}"


def mobile(root: Path) -> Domains:
    folder = root / _FOLDER
    train, test = (_by_device(folder, f"fold1_{split}.csv") for split in ("train", "evaluate"))
    require(folder / "audio", _NAME, _ORIGIN, _LAYOUT)
    # The paper's mean includes the source device's test split.
    return Domains(train, test)


def _by_device(folder: Path, table: str) -> dict[str, Loader]:
    path = require(folder / "evaluation_setup" / table, _NAME, _ORIGIN, _LAYOUT)
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = list(csv.DictReader((line.strip() for line in lines if line.strip()), delimiter="\t"))
    if not rows or not all(row.get("filename") and row.get("scene_label") for row in rows):
        raise ValueError(
            f"{path} must be tab-separated UTF-8 with the columns filename and scene_label, as "
            "published. A spreadsheet may have saved it with commas, or as UTF-16."
        )
    devices: dict[str, dict[str, list[Path]]] = {}
    for row in rows:
        file = folder / row["filename"].strip()
        device = file.stem.rpartition("-")[2]
        devices.setdefault(device, {}).setdefault(row["scene_label"].strip(), []).append(file)
    return {name: cache(partial(from_files, folder, devices[name])) for name in sorted(devices)}
