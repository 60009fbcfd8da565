"""Write a checkpoint's model card from its config, and draw its previews."""

import re
from collections.abc import Callable

from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core import previews
from sdg_transforms._core.messages import markdown_table, plain
from sdg_transforms._core.previews import grid_png, picture_row
from sdg_transforms._core.randomness import seeded
from sdg_transforms.checkpoint.config import CLASSES, Config, Origin, PartConfig

CARD_FILE = "README.md"
#: The checkpoint's path in usage snippets. A push replaces it with the repository's id.
FOLDER_PLACEHOLDER = "path/to/this/folder"
_HEADER = """\
---
library_name: sdg-transforms
tags: [data-augmentation, domain-generalization]
---

# Frozen augmentations for sdg-transforms

Learned on one domain, to help a model trained there work on others. Add them to the training
pipeline only. Previews are drawn on samples that come with the package, never on the source data.
"""


def model_card(config: Config) -> str:
    return "\n".join([_HEADER, *map(_section, config.parts)])


def merged_card(config: Config, repo: str, cards: list[tuple[str, Config | None]]) -> str:
    """Write the card for `repo`, keeping what people added to `cards`, given with their configs."""
    usual_front, body = _paragraphs(model_card(config), repo)
    fronts, written = [], list[str]()
    for card, described in cards:
        front, paragraphs = _paragraphs(card, repo)
        known = _paragraphs(model_card(described) if described else "", repo)[1] + written
        written += [x for x in paragraphs if x not in known]
        fronts.append(front)
    front = next((x for x in fronts if x not in ("", usual_front)), usual_front)
    return front + "\n" + "\n\n".join(body + written) + "\n"


def _paragraphs(card: str, repo: str) -> tuple[str, list[str]]:
    """Split a card into its YAML front matter and its paragraphs, with `repo` as the path."""
    card = card.replace(FOLDER_PLACEHOLDER, repo)
    front = match[0] if (match := re.match(r"---\n.*?\n---\n", card, re.DOTALL)) else ""
    return front, [x.strip("\n") for x in card.removeprefix(front).split("\n\n") if x.strip()]


def _section(part: PartConfig) -> str:
    origin = part.origin
    metadata = {
        "Source data": origin.data + f" ({origin.samples:,} samples)" * bool(origin.samples),
        "Terms": origin.terms,
        "Fitted at": f"{origin.sample_rate} Hz" if origin.sample_rate else f"{origin.size} px",
        "Outside network used in the fit": origin.pretrained_network or "none",
        "Fit settings": ", ".join(f"{key}={value}" for key, value in origin.settings.items()),
        "Fitted with": f"sdg-transforms {origin.package_version}",
    }
    blocks = [f"## {CLASSES.get(part.kind, 'Classifier')}", f"```python\n{_usage(part)}\n```"]
    if part.preview:
        blocks.append(f"![An input, then augmented draws]({part.preview})")
    blocks.append("\n".join(f"- **{name}:** {plain(value)}" for name, value in metadata.items()))
    if origin.report:
        rows = [[f"{value:.4g}" for value in line.values()] for line in origin.report]
        blocks.append("Measured on held-out source samples:")
        blocks.append(markdown_table([origin.report[0], *rows]))
    return "\n\n".join(blocks) + "\n"


def _usage(part: PartConfig) -> str:
    if part.architecture.kind == "classifier":
        own = ", backbone=my_module" if part.architecture.backbone == "custom" else ""
        load = f'classifier = load_classifier("{FOLDER_PLACEHOLDER}"{own})'
        return f"from sdg_transforms.pretrain import load_classifier\n\n{load}"
    name, origin = CLASSES[part.kind], part.origin
    option = f", sample_rate={origin.sample_rate}" if origin.sample_rate else ""
    load = f'transform = {name}.from_pretrained("{FOLDER_PLACEHOLDER}"{option})'
    return f"from sdg_transforms import {name}\n\n{load}\naugmented = transform(sample)"


def card_preview(
    name: str, origin: Origin, preview: Callable[[Tensor, int | None], dict[str, Tensor]]
) -> bytes:
    """Render the views that `preview` makes of bundled samples, to publish no training data."""
    if rate := origin.sample_rate:
        examples = {"synthetic vowel": previews.vowel(rate)}
    else:
        examples = {"photo (CC0)": tvf.resize(previews.photo(), [128])}
        if (origin.size or 0) <= 48:
            digit = tvf.resize(previews.mnist_sample()[0][0], [32])
            examples["MNIST digit (CC BY-SA 3.0)"] = digit.expand(3, -1, -1)
    with seeded("card"):
        rows = [picture_row(f"{name}: {x}", preview(y, rate), rate) for x, y in examples.items()]
    return grid_png(rows)
