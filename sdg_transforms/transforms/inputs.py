"""The base of every transform: the options that describe its inputs, and its adapters."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any, Literal

from torchvision.transforms import v2

from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.options import integer, key_list, range_or_auto
from sdg_transforms.integrations.describing import CLASSES
from sdg_transforms.integrations.seeding import private_generator
from sdg_transforms.samples.call import Call
from sdg_transforms.samples.kinds import check_option
from sdg_transforms.samples.kinds.base import InputOptions, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.naming import Key

Params = dict[str, Any]
Keys = Key | Sequence[Key]
ValueRange = Sequence[float] | Literal["auto"]


class SampleTransform(v2.Transform):
    """The base of every transform: it tells the images or audio in its inputs from their labels.

    Its `to_…` methods wrap the transform for other augmentation libraries.
    """

    # Options added after the first release. Old pickles get these defaults, and saves omit them.
    keys: list[Key] | None = None
    masks: list[Key] | None = None
    value_range: tuple[float, float] | Literal["auto"] | None = None
    spatial_dims: int = 2
    keep_zeros: bool = False

    mean: list[float] | None
    std: list[float] | None
    # An adapter sets these where its library fixes the layout.
    _slice_axis: int | None = None
    _channels_last = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        CLASSES[f"{cls.__module__}.{cls.__qualname__}"] = cls

    def __init__(
        self,
        keys: Keys | None,
        masks: Keys | None,
        value_range: ValueRange | None,
        spatial_dims: int,
    ) -> None:
        super().__init__()
        self.mean = self.std = None
        self.keys, self.masks = key_list("keys", keys), key_list("masks", masks)
        self.value_range = range_or_auto("value_range", value_range)
        self.spatial_dims = integer("spatial_dims", spatial_dims, 2, 3)
        if both := set(self.keys or ()) & set(self.masks or ()):
            raise ValueError(f"{both.pop()!r} is in both keys= and masks=. Keep it in one.")

    def to_albumentations(self) -> Any:
        """Return this transform as a step of `albumentations.Compose`."""
        import_extra("albumentations", "integrations")
        from sdg_transforms.integrations.albumentations import adapt

        return adapt(self)

    def to_monai(
        self, keys: Keys | None = None, masks: Keys | None = None, allow_missing_keys: bool = False
    ) -> Any:
        """Return this transform as a MONAI dictionary transform.

        `keys` are the dict keys of the images: by default this transform's own, or else "image".
        `masks` are those of their masks: by default this transform's own. With
        `allow_missing_keys`, a dict may lack any of these keys.
        """
        import_extra("monai", "integrations")
        from sdg_transforms.integrations.monai import MONAIAdapter

        transform = copy.copy(self)
        transform.keys = key_list("keys", keys) or self.keys or ["image"]
        transform.masks = key_list("masks", masks) or self.masks
        return MONAIAdapter(transform, allow_missing_keys)

    def to_audiomentations(self) -> Any:
        """Return this transform as a step of `audiomentations.Compose`."""
        import_extra("audiomentations", "integrations")
        from sdg_transforms.integrations.audiomentations import AudiomentationsAdapter

        check_option(self._sample_kind, "sample_rate")
        return AudiomentationsAdapter(self)

    def to_batchgenerators(self) -> Any:
        """Return this transform as a step of a batchgeneratorsv2 pipeline, as nnU-Net uses."""
        import_extra("batchgeneratorsv2", "nnunet")
        from sdg_transforms.integrations.batchgenerators import BatchgeneratorsAdapter

        return BatchgeneratorsAdapter(self)

    @property
    def _sample_kind(self) -> SampleKind:
        return IMAGE

    @property
    def _input_options(self) -> InputOptions:
        return InputOptions(
            self.mean,
            self.std,
            self.value_range,
            self.spatial_dims,
            self.keep_zeros,
            self._slice_axis,
            self._channels_last,
        )

    def _call(self, inputs: tuple[Any, ...]) -> Call:
        """Flatten the arguments of `forward`, and find which are samples, masks or other items."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        return Call(sample, self._sample_kind, self._input_options, self.keys, self.masks)

    def _flat_call(self, flat_inputs: list[Any]) -> Call:
        """Find which of the `flat_inputs` of `make_params` are samples, masks or other items.

        The options `keys` and `masks` are ignored, since flattening has lost what they refer to.
        """
        sample = flat_inputs[0] if len(flat_inputs) == 1 else flat_inputs
        return Call(sample, self._sample_kind, self._input_options)

    def _seeded(self, sample: Any, seed: int, labelled: bool = False) -> Any:
        """Transform `sample` reproducibly from `seed`. `labelled` says it has masks or boxes."""
        with private_generator(seed):
            return self(sample)

    @classmethod
    def _option_names(cls) -> list[str]:
        """List the names of the constructor's parameters, except `weights`.

        If a constructor takes `**kwargs`, the parameters of its base class are listed too.
        """
        names: dict[str, None] = {}
        for parent in (x for x in cls.__mro__ if "__init__" in vars(x)):
            _, *parameters = inspect.signature(vars(parent)["__init__"]).parameters.values()
            names |= {
                x.name: None for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
            }
            if all(x.kind is not x.VAR_KEYWORD for x in parameters):
                break
        return [name for name in names if name != "weights"]

    def _options(self) -> dict[str, Any]:
        """Return the options as JSON values, omitting those that equal a class-level default."""
        values = {name: getattr(self, name) for name in self._option_names() if hasattr(self, name)}
        return {
            name: list(x) if isinstance(x, tuple) else x
            for name, x in values.items()
            if not (hasattr(type(self), name) and getattr(type(self), name) == x)
        }

    def extra_repr(self) -> str:
        return ", ".join(f"{k}={v}" for k, v in self._options().items() if v is not None)
