"""Tables of what views and crops keep of an image."""

from benchmarks.manual.records import read
from sdg_transforms._core.messages import markdown_table
from sdg_transforms.bench.report import figure


def crop_misses() -> str:
    rows = [
        [name, figure(dict(enumerate(x["misses"]))), f"{x['spread']:.2f}"]
        for name, x in read("crop_misses")["crops"].items()
    ]
    return markdown_table([["crop", "misses, %", "spread"], *rows])


def lost_structures() -> str:
    record = read("lost_structures")
    rows = [[name, *map(str, shares.values())] for name, shares in record.items()]
    return markdown_table([["views, %", *next(iter(record.values()))], *rows])


def words_kept() -> str:
    lines = (
        f"- {name}: {x['kept'] / x['words']:.1%} of {x['words']} words."
        for name, x in read("words_kept").items()
    )
    return "\n".join(lines)
