"""The manual's tables of time and memory."""

from benchmarks import RESULTS
from benchmarks.manual.records import read
from sdg_transforms._core.messages import markdown_table, plain


def _spread(quartiles: list[float]) -> str:
    low, median, high = (f"{q:.3g}" if q < 1000 else f"{q:.0f}" for q in quartiles)
    return f"{median} ({low}–{high})"


def speed(device: str) -> str:
    if not (RESULTS / f"speed-{device}.json").exists():
        return "No timing has been recorded."
    record = read(f"speed-{device}")
    rows = [["work", "transform", "ms", "ratio"]]
    for name, work in record["milliseconds"].items():
        _, unit, _ = next(iter(work["peers"].values()))
        for place, (key, times) in enumerate((work["peers"] | work["ours"]).items()):
            cells = [key, _spread(times), f"{times[1] / unit:.2f}"]
            rows.append(["" if place else name, *cells])
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return (
        plain(f"{record['rounds']} rounds on {record['machine']}, with {versions}.")
        + f"\n\n{markdown_table(rows)}"
    )


def data_loader() -> str:
    rates = read("speed-cpu")["images_per_second"]
    unit = next(iter(rates.values()))
    return "; ".join(f"{name} {x} ({x / unit:.2f}×)" for name, x in rates.items()) + "."


def operations() -> str:
    counts = read("speed-cpu")["operations"]
    return "; ".join(f"{name} {x['on the device']}" for name, x in counts.items()) + "."


def scaling() -> str:
    """Summarise the start-up time, the growth with the input, and the fits' memory."""
    record, peaks = read("speed-cpu"), read("fit_memory")
    time, memory = (max(x[key] for x in record["growth"].values()) for key in ("time", "memory"))
    counts = " to ".join(f"{int(count):,}" for count in peaks["slnp"])
    fits = ", ".join(f"`fit {x}` {' to '.join(map(str, y.values()))}" for x, y in peaks.items())
    clip = record["growth"]["speech-v3: samples, from a minute"]
    return (
        f"After torchvision, importing the package and styling a first image takes "
        f"{record['start_seconds'][1]:.1f} s. Ten times the input takes at most {time:.1f}× the "
        f"time and {memory:.1f}× the memory. Ten minutes at 16 kHz need {clip['mebibytes']} MiB, "
        f"{clip['memory']:.1f}× a minute's. From {counts} images, a short fit's peak memory in "
        f"MiB goes: {fits}."
    )
