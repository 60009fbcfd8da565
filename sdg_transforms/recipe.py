"""Load the recipe that `tune` chose as a single transform, or all transforms of a checkpoint."""

from typing import Any

from torch import nn

from sdg_transforms._core.messages import import_extra, unknown
from sdg_transforms.checkpoint.config import RecipeConfig, Step
from sdg_transforms.checkpoint.source import Source, open_checkpoint, read_recipe, shipped_names
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.slnp.augment import SLNPAugment
from sdg_transforms.transform import FrozenTransform

TRANSFORMS: dict[str, Any] = {cls.kind: cls for cls in (SLNPAugment, StyleModAugment, XCrop)}
#: The options that describe a user's inputs. They are passed on to every step that takes them.
_INPUT_OPTIONS = {
    "image": {"mean", "std", "keys", "masks", "value_range", "spatial_dims", "keep_zeros"},
    "audio": {"keys", "sample_rate"},
}


class Recipe(nn.Module):
    """Apply, in order, the augmentations that `sdg-transforms tune` chose, which may be none."""

    def __init__(self, config: RecipeConfig, **options: Any) -> None:
        super().__init__()
        if strays := options.keys() - _INPUT_OPTIONS[config.modality]:
            raise TypeError(unknown("recipe option", min(strays), _INPUT_OPTIONS[config.modality]))
        if config.sample_rate:
            options.setdefault("sample_rate", config.sample_rate)
        self.config = config
        self.transforms = [_built(step, options) for step in config.steps]

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Apply each transform in turn. For audio, `options` may be `lengths` or `sample_rate`."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        for transform in self.transforms:
            sample = transform(sample, **options)
        return sample

    def to_albumentations(self) -> Any:
        steps = [x.to_albumentations() for x in self.transforms]
        library = import_extra("albumentations", "integrations")
        return library.Sequential(steps or [library.NoOp()], p=1)

    def to_monai(self, *keys: Any, **options: Any) -> Any:
        steps = [x.to_monai(*keys, **options) for x in self.transforms]
        return import_extra("monai.transforms", "integrations").Compose(steps)

    def to_audiomentations(self) -> Any:
        steps = [x.to_audiomentations() for x in self.transforms]
        return import_extra("audiomentations", "integrations").Compose(steps)

    def to_batchgenerators(self) -> Any:
        module = import_extra("sdg_transforms.integrations.batchgenerators", "nnunet")
        return module.BatchgeneratorsAdapter(self)

    def extra_repr(self) -> str:
        return ", ".join(map(repr, self.transforms)) or "no augmentation"


def load_recipe(source: Source, *, revision: str | None = None, **options: Any) -> Recipe:
    """Load the transform that `sdg-transforms tune` chose, from its folder or a hub id.

    Args:
        source: The folder, or a hub id to which it was pushed.
        revision: A hub branch, tag or commit.
        **options: Options that describe the inputs: `keys`, `masks`, `mean`, `std`,
            `value_range`, `spatial_dims`, `keep_zeros` or `sample_rate`.
    """
    return Recipe(read_recipe(source, revision), **options)


def _built(step: Step, options: dict[str, Any]) -> FrozenTransform:
    if step.transform not in ("slnp", "stylemod"):
        from sdg_transforms.checkpoint.earlier.recipe_steps import weightless_step

        return weightless_step(step, options)
    if step.weights is None or step.weights not in shipped_names():
        raise ValueError(unknown("weights in the recipe", str(step.weights), shipped_names()))
    own: Any = {"effects": step.effects or None, **step.options}
    return TRANSFORMS[step.transform].from_pretrained(step.weights, **own | options)


def load_transforms(source: Source, only: str | None, revision: str | None) -> list[Any]:
    if only is not None and only not in TRANSFORMS:
        raise ValueError(unknown("transform", only, TRANSFORMS))
    checkpoint = open_checkpoint(source, revision)
    parts = [checkpoint.part(only)] if only else checkpoint.config.parts
    rates = {part.kind: part.origin.sample_rate for part in parts}
    options = {x: {"sample_rate": rates[x]} if rates[x] else {} for x in TRANSFORMS if x in rates}
    return [TRANSFORMS[x].from_pretrained(source, revision=revision, **options[x]) for x in options]
