"""The model card, generated from the config alone."""

from sdg_transforms._core.markdown import plain, table
from sdg_transforms.checkpoint.config import Config, PartConfig

CARD_FILE = "README.md"
#: Stands for the checkpoint in usage snippets until a push knows its repository.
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

_CLASSES = {"slnp": "SLNPAugment", "stylemod": "StyleModAugment", "xcrop": "XCrop"}


def model_card(config: Config) -> str:
    return "\n".join([_HEADER, *map(_section, config.parts)])


def _section(part: PartConfig) -> str:
    origin = part.origin
    facts = {
        "Source data": f"{origin.data} ({origin.samples:,} samples)",
        "Terms": origin.terms,
        "Fitted at": f"{origin.sample_rate} Hz" if origin.sample_rate else f"{origin.size} px",
        "Outside network used in the fit": origin.pretrained_network or "none",
        "Fit settings": ", ".join(f"{key}={value}" for key, value in origin.settings.items()),
        "Fitted with": f"sdg-transforms {origin.package_version}",
    }
    blocks = [f"## {_CLASSES.get(part.kind, 'Classifier')}", f"```python\n{_usage(part)}\n```"]
    if part.preview:
        blocks.append(f"![An input, then augmented draws]({part.preview})")
    blocks.append("\n".join(f"- **{name}:** {plain(value)}" for name, value in facts.items()))
    if origin.report:
        rows = [[f"{value:.4g}" for value in line.values()] for line in origin.report]
        blocks += ["Measured on held-out source samples:", table([origin.report[0], *rows])]
    return "\n\n".join(blocks) + "\n"


def _usage(part: PartConfig) -> str:
    if part.kind == "classifier":
        return (
            "from sdg_transforms.pretrain import load_classifier\n\n"
            f'classifier = load_classifier("{FOLDER_PLACEHOLDER}")'
        )
    name = _CLASSES[part.kind]
    rate = part.origin.sample_rate
    option = f", sample_rate={rate}" if rate else ""
    return (
        f"from sdg_transforms import {name}\n\n"
        f'transform = {name}.from_pretrained("{FOLDER_PLACEHOLDER}"{option})\n'
        f"augmented = transform({part.origin.modality})"
    )
