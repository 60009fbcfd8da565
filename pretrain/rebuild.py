"""Rebuild the shipped weights from the recipes beside this file, and publish them if asked.

DATA holds the class folders digits/mnist, pacs/photo and fsdd/<speaker>, the responses in micirp,
and open-photos with its images/ and credits.csv. A killed run resumes. Weights of the earlier
designs have no recipe: their cards list their settings. `general-v2` comes from
benchmarks/accuracy/search_mixture.py.
"""

import argparse
import csv
from pathlib import Path

from phantoms import write_phantoms

from sdg_transforms._core.messages import markdown_table
from sdg_transforms.checkpoint.card import CARD_FILE, FOLDER_PLACEHOLDER
from sdg_transforms.checkpoint.hub import push
from sdg_transforms.checkpoint.source import SHIPPED, shipped_names
from sdg_transforms.pretrain import fit_geada, fit_slnp
from sdg_transforms.transform import FrozenTransform

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
SOURCES = {
    "digits": "digits/mnist",
    "natural-images": "pacs/photo",
    "photos": "open-photos",
    "scans": "phantoms",
    "speech-v3": "fsdd/jackson",
}
#: XCrop's default size and scale. A small part of a digit is no longer that digit.
CROPS = {"digits": ((32, 32), (0.7, 1.0)), "natural-images": ((224, 224), (0.08, 1.0))}


def rebuild(recipe: str, data: Path, work: Path) -> None:
    name, method = recipe.rsplit("-", 1)
    source, config, out = data / SOURCES[name], RECIPES[recipe], work / recipe
    if name == "scans":
        source = write_phantoms(work / SOURCES[name])
    transforms: list[FrozenTransform]
    if method == "slnp":
        responses = data / "micirp" if name == "speech-v3" else None
        slnp = fit_slnp(source, responses=responses, config=config, out=out, overwrite=True)
        slnp.sample_rate = None  # Users must state their own.
        transforms = [slnp]
    else:
        fit = fit_geada(source, config=config, out=out, overwrite=True)
        transforms = [fit.augment]  # The classifier is too large to ship.
        if name in CROPS:
            fit.crop.size, fit.crop.scale = CROPS[name]
            transforms.append(fit.crop)
    for transform in transforms:
        transform.save_pretrained(SHIPPED / name, overwrite=True)
    card = SHIPPED / name / CARD_FILE
    card.write_bytes(card.read_bytes().replace(FOLDER_PLACEHOLDER.encode(), name.encode()))
    if (source / "credits.csv").exists():
        (SHIPPED / name / "CREDITS.md").write_text(photo_credits(source), encoding="utf-8")


def photo_credits(source: Path) -> str:
    with (source / "credits.csv").open(encoding="utf-8", newline="") as file:
        rows = [[line["author"], line["page"]] for line in csv.DictReader(file)]
    licence = "[CC BY 2.0](https://creativecommons.org/licenses/by/2.0/)"
    note = f"These weights were fitted on reduced copies of these photos, each under {licence}."
    return f"# Credits\n\n{note}\n\n{markdown_table([['author', 'photo'], *sorted(rows)])}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="*", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--work", type=Path, default=Path("runs/pretrain"))
    parser.add_argument("--publish", metavar="OWNER", help="push each set to OWNER/sdg-<name>")
    arguments = parser.parse_args()
    for recipe in arguments.only:
        rebuild(recipe, arguments.data, arguments.work)
    if arguments.publish:
        for name in shipped_names():
            print(push(SHIPPED / name, f"{arguments.publish}/sdg-{name}"))


if __name__ == "__main__":
    main()
