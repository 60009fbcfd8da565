"""Write a checkpoint's model card from its config, and draw its previews."""

import re
from collections.abc import Callable

from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core import bundled
from sdg_transforms._core.markdown import plain, table
from sdg_transforms._core.pictures import grid_png, picture_row
from sdg_transforms._core.seeding import seeded
from sdg_transforms.checkpoint.config import ClassifierArchitecture, Config, Origin, PartConfig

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
CLASSES = {"slnp": "SLNPAugment", "stylemod": "StyleModAugment", "xcrop": "XCrop"}


def model_card(config: Config) -> str:
    return "\n".join([_HEADER, *map(_section, config.parts)])


def merged_card(
    published: str, old: Config | None, local: str, own: Config, config: Config, repo: str
) -> str:
    """Build the README (model card) for a push to `repo`, keeping any hand-written text."""

    def named(card: str) -> str:
        return card.replace(FOLDER_PLACEHOLDER, repo).replace("\r\n", "\n")

    theirs = _written(named(published), named(model_card(old)) if old else "")
    mine = [x for x in _written(named(local), named(model_card(own))) if x not in theirs]
    front, body = _split(named(model_card(config)))
    fronts = (_split(named(card))[0] for card in (published, local))
    front = next((x for x in fronts if x and x != front), front)
    return "\n\n".join([front + body.rstrip(), *theirs, *mine]) + "\n"


def _split(card: str) -> tuple[str, str]:
    """Split a model card into its YAML front matter ("" if it has none) and its body."""
    front = re.match(r"---\n.*?\n---\n", card, re.DOTALL)
    return (front[0], card[front.end() :]) if front else ("", card)


def _written(card: str, generated: str) -> list[str]:
    """Return a model card's hand-written paragraphs: those that the `generated` card lacks."""
    known = {x.strip() for x in _split(generated)[1].split("\n\n")}
    return [
        x.strip("\n") for x in _split(card)[1].split("\n\n") if x.strip() and x.strip() not in known
    ]


def _section(part: PartConfig) -> str:
    origin = part.origin
    metadata = {
        "Source data": f"{origin.data} ({origin.samples:,} samples)",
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
        head = list(origin.report[0])

        blocks += ["Measured on held-out source samples:", table([head, *rows])]
    return "\n\n".join(blocks) + "\n"


def _usage(part: PartConfig) -> str:
    if isinstance(part.architecture, ClassifierArchitecture):
        own = ", backbone=my_module" if part.architecture.backbone == "custom" else ""
        return (
            "from sdg_transforms.pretrain import load_classifier\n\n"
            f'classifier = load_classifier("{FOLDER_PLACEHOLDER}"{own})'
        )
    name = CLASSES[part.kind]
    rate = part.origin.sample_rate
    option = f", sample_rate={rate}" if rate else ""
    return (
        f"from sdg_transforms import {name}\n\n"
        f'transform = {name}.from_pretrained("{FOLDER_PLACEHOLDER}"{option})\n'
        f"augmented = transform({part.origin.modality})"
    )


def card_preview(
    name: str, origin: Origin, preview: Callable[[Tensor, int | None], dict[str, Tensor]]
) -> bytes:
    """Render the views that `preview` makes of bundled samples, so no training data is published."""
    rate = origin.sample_rate
    examples = (
        {"synthetic vowel": bundled.vowel(rate)}
        if rate
        else {"photo (CC0)": tvf.resize(bundled.photo(), [128])}
    )
    if not rate and (origin.size or 0) <= 48:
        digit = tvf.resize(bundled.mnist_sample()[0][0], [32])
        examples["MNIST digit (CC BY-SA 3.0)"] = digit.expand(3, -1, -1)
    with seeded("card"):
        return grid_png(
            [picture_row(f"{name}: {x}", preview(y, rate), rate) for x, y in examples.items()]
        )
