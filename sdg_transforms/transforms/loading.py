"""Load whichever transforms a checkpoint holds."""

from sdg_transforms._core.messages import unknown
from sdg_transforms.checkpoint.source import Source, open_checkpoint
from sdg_transforms.transforms.base import FrozenTransform
from sdg_transforms.transforms.slnp import SLNPAugment
from sdg_transforms.transforms.stylemod import StyleModAugment
from sdg_transforms.transforms.xcrop import XCrop

TRANSFORMS: dict[str, type[FrozenTransform]] = {
    cls.kind: cls for cls in (SLNPAugment, StyleModAugment, XCrop)
}


def load_transforms(
    source: Source, only: str | None = None, revision: str | None = None
) -> list[FrozenTransform]:
    """Load every transform in a checkpoint, or `only` one: "slnp", "stylemod" or "xcrop".

    `source` is the name of weights that come with the package, a folder, or a hub id, for which
    `revision` is a branch, tag or commit.
    """
    if only is not None and only not in TRANSFORMS:
        raise ValueError(unknown("transform", only, TRANSFORMS))
    kinds = [only] if only else [x.kind for x in open_checkpoint(source, revision).config.parts]
    classes = (cls for kind, cls in TRANSFORMS.items() if kind in kinds)
    return [cls.from_pretrained(source, revision=revision) for cls in classes]
