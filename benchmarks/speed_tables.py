"""The manual's tables of time and memory."""

import json
from pathlib import Path
from typing import Any

from sdg_transforms._core.markdown import plain, table

RESULTS = Path(__file__).parent / "results"


def _read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def _spread(quartiles: list[float]) -> str:
    low, median, high = (f"{q:.3g}" if q < 1000 else f"{q:.0f}" for q in quartiles)
    return f"{median} ({low}–{high})"


def speed(device: str) -> str:
    if not (RESULTS / f"speed-{device}.json").exists():
        names = "SLNPAugment", "StyleModAugment", "XCrop"
        rows = [["128 float images of 224 px", name, "not measured"] for name in names]
        return table([["work", "transform", "share of a ResNet-18 training step"], *rows])
    record = _read(f"speed-{device}")
    rows = [["work", "transform", "ms", "ratio"]]
    for name, work in record["milliseconds"].items():
        _, unit, _ = next(iter(work["peers"].values()))
        for place, (key, times) in enumerate((work["peers"] | work["ours"]).items()):
            cells = [key, _spread(times), f"{times[1] / unit:.2f}"]
            rows.append(["" if place else name, *cells])
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return (
        plain(f"{record['rounds']} rounds on {record['machine']}, with {versions}.")
        + f"\n\n{table(rows)}"
    )


def data_loader() -> str:
    rates = _read("speed-cpu")["images_per_second"]
    unit = next(iter(rates.values()))
    rows = [[name, str(rate), f"{rate / unit:.2f}"] for name, rate in rates.items()]
    return table([["augmentation", "images a second", "ratio"], *rows])


def operations() -> str:
    counts = _read("speed-cpu")["operations"]
    rows = [[name, *map(str, x.values())] for name, x in counts.items()]
    return table([["transform", "operations", "of which make a tensor on the device"], *rows])


def growth() -> str:
    lines = _read("speed-cpu")["growth"].items()
    rows = [[*name.split(": "), f"{x['time']:.1f}×", f"{x['memory']:.1f}×"] for name, x in lines]
    return table([["transform", "ten times the", "time", "memory"], *rows])


def start() -> str:
    return f"{_spread(_read('speed-cpu')['start_seconds'])} s."


def fit_memory() -> str:
    peaks = _read("fit_memory")
    head = ["fit", *(f"{int(count):,} images, MiB" for count in peaks["slnp"])]
    return table([head, *([name, *map(str, x.values())] for name, x in peaks.items())])
