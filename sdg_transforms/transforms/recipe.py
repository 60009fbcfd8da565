"""Load the recipe that `tune` chose as a single transform."""

from typing import Any

from torch import nn

from sdg_transforms._core.messages import import_extra, unknown
from sdg_transforms.checkpoint.recipe import RecipeConfig, Step, read_recipe
from sdg_transforms.checkpoint.source import Source, shipped_names
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import FrozenTransform, Keys
from sdg_transforms.transforms.loading import TRANSFORMS
from sdg_transforms.transforms.weightless import BASELINES, Weightless

_FITTED = [kind for kind, cls in TRANSFORMS.items() if issubclass(cls, AppearanceTransform)]
#: The options that describe a user's inputs. They are passed on to every step that takes them.
_INPUT_OPTIONS = {
    "image": {"mean", "std", "keys", "masks", "value_range", "spatial_dims", "keep_zeros"},
    "audio": {"keys", "sample_rate"},
}


class Recipe(nn.Module):
    """Apply, in order, the augmentations that the command `sdg-transforms tune` chose.

    If it chose none, the input is returned unchanged.
    """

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

    def to_monai(
        self, keys: Keys | None = None, masks: Keys | None = None, allow_missing_keys: bool = False
    ) -> Any:
        steps = [x.to_monai(keys, masks, allow_missing_keys) for x in self.transforms]
        return import_extra("monai.transforms", "integrations").Compose(steps)

    def to_audiomentations(self) -> Any:
        steps = [x.to_audiomentations() for x in self.transforms]
        return import_extra("audiomentations", "integrations").Compose(steps)

    def to_batchgenerators(self) -> Any:
        import_extra("batchgeneratorsv2", "nnunet")
        from sdg_transforms.integrations.batchgenerators import BatchgeneratorsAdapter

        return BatchgeneratorsAdapter(self)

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
    if step.transform in BASELINES:
        if step.weights or step.options.keys() - {"p"}:
            raise ValueError(f"The recipe's {step.transform} takes the option p, and no other.")
        shared = {name: x for name, x in options.items() if name != "sample_rate"}
        return Weightless(step.transform, step.options.get("p", 1.0), **shared)
    if step.transform not in _FITTED:
        raise ValueError(unknown("transform in the recipe", step.transform, [*_FITTED, *BASELINES]))
    if step.weights is None or step.weights not in shipped_names():
        raise ValueError(unknown("weights in the recipe", str(step.weights), shipped_names()))
    own: dict[str, Any] = {str(name): x for name, x in step.options.items()}
    return TRANSFORMS[step.transform].from_pretrained(step.weights, **own | options)
