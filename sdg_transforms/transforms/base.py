"""What every transform shares: options, the call, and loading and saving."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import torch
from torch import nn
from torchvision.transforms import v2

from sdg_transforms._core.messages import import_extra, unknown
from sdg_transforms._core.options import (
    PerChannel,
    integer,
    key_list,
    number,
    per_channel,
    range_or_auto,
)
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source, open_checkpoint
from sdg_transforms.checkpoint.tensors import load_network
from sdg_transforms.samples.call import Call
from sdg_transforms.samples.kinds import check_option
from sdg_transforms.samples.kinds.base import Batch, InputOptions, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.naming import Key
from sdg_transforms.transforms.publishing import Publishable
from sdg_transforms.transforms.weights import Weights

Params = dict[str, Any]
Keys = Key | Sequence[Key]
ValueRange = Sequence[float] | Literal["auto"]


class FrozenTransform(v2.Transform, Publishable):
    """A transform with fitted weights that stays active and frozen, and draws for each sample.

    A subclass names its `kind` of checkpoint part, and defines `build_network`, `make_params` and
    `transform`. Every random choice is made in `make_params`, from torch's global generator.
    """

    #: The part of a checkpoint that holds its weights.
    kind: ClassVar[str]

    # Options that the first release lacked. Its pickles get these, and a save leaves them out.
    keys: list[Key] | None = None
    masks: list[Key] | None = None
    value_range: tuple[float, float] | Literal["auto"] | None = None
    spatial_dims: int = 2
    keep_zeros: bool = False

    def __init__(
        self,
        weights: Weights[Any] | None,
        p: float,
        strength: float,
        mean: PerChannel | None,
        std: PerChannel | None,
        keys: Keys | None = None,
        masks: Keys | None = None,
        value_range: ValueRange | None = None,
        spatial_dims: int = 2,
    ) -> None:
        super().__init__()
        if (mean is None) != (std is None):
            raise ValueError("Give both mean= and std=, as Normalize got them, or neither.")
        self._weights = weights
        self._checked_devices: set[torch.device] = set()
        self.p = p
        self.strength = strength
        self.mean = per_channel("mean", mean, low=-1e6)
        self.std = per_channel("std", std, low=1e-6)
        self.keys, self.masks = key_list("keys", keys), key_list("masks", masks)
        self.value_range = range_or_auto("value_range", value_range)
        self.spatial_dims = integer("spatial_dims", spatial_dims, 2, 3)
        if mean is not None and value_range is not None:
            raise ValueError(
                "mean= and std= give the range already. Leave out value_range=, or them."
            )
        if both := set(self.keys or ()) & set(self.masks or ()):
            raise ValueError(f"{both.pop()!r} is in both keys= and masks=. Keep it in one.")

    @staticmethod
    def build_network(architecture: Any) -> nn.Module:
        """An untrained network of the given architecture."""
        raise NotImplementedError

    @classmethod
    def from_pretrained(
        cls, source: Source, *, revision: str | None = None, **options: Any
    ) -> Self:
        """Load a shipped name, a folder or a hub id. `options` replace the saved ones."""
        checkpoint = open_checkpoint(source, revision)
        part = checkpoint.part(cls.kind)
        names = cls._option_names()
        if strays := options.keys() - set(names):
            raise TypeError(unknown(f"{cls.__name__} option", min(strays), names))
        if strays := part.options.keys() - set(names):
            raise ValueError(f"{source} is invalid. {unknown('saved option', min(strays), names)}")
        options = part.options | options
        with torch.inference_mode(False):
            path = checkpoint.file(part.weights)
            network = load_network(lambda: cls.build_network(part.architecture), path)
        try:
            return cls(weights=Weights(network, part.architecture, part.origin), **options)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"Cannot load {source} with its saved and given options: {error}"
            ) from error

    @property
    def p(self) -> float:
        """The probability that a sample is transformed."""
        return self._p

    @p.setter
    def p(self, value: float) -> None:
        self._p = number("p", value, 0, 1)

    @property
    def strength(self) -> float:
        """0 changes nothing, 1 is as fitted, and up to 10 exaggerates."""
        return self._strength

    @strength.setter
    def strength(self, value: float) -> None:
        self._strength = number("strength", value, 0, 10)

    @property
    def weights(self) -> Weights[Any]:
        if self._weights is None:
            raise self._needs_weights()
        return self._weights

    def _needs_weights(self) -> ValueError:
        name = type(self).__name__
        return ValueError(f'This needs fitted weights: use {name}.from_pretrained("photos").')

    @property
    def origin(self) -> Origin:
        """The data, terms, settings and report of the fit."""
        return self.weights.origin

    def to_albumentations(self) -> Any:
        """This transform as a step of `albumentations.Compose`, whose seed repeats it."""
        import_extra("albumentations", "integrations")
        from sdg_transforms.integrations.albumentations import adapt

        return adapt(self)

    def to_monai(self, keys: Keys | None = None, masks: Keys | None = None) -> Any:
        """This transform as a MONAI dictionary transform, which `set_determinism` repeats.

        `keys` are the images: by default this transform's own, or else "image".
        """
        import_extra("monai", "integrations")
        from sdg_transforms.integrations.monai import MONAIAdapter

        transform = copy.copy(self)
        transform.keys = key_list("keys", keys) or self.keys or ["image"]
        transform.masks = key_list("masks", masks) or self.masks
        return MONAIAdapter(transform)

    def to_audiomentations(self) -> Any:
        """This transform as a step of `audiomentations.Compose`, at each call's sample rate."""
        import_extra("audiomentations", "integrations")
        from sdg_transforms.integrations.audiomentations import AudiomentationsAdapter

        check_option(self._sample_kind, "sample_rate")
        return AudiomentationsAdapter(self)

    def to_batchgenerators(self) -> Any:
        """Return this transform as a step of a batchgeneratorsv2 pipeline, as nnU-Net uses."""
        import_extra("batchgeneratorsv2", "nnunet")
        from sdg_transforms.integrations.batchgenerators import BatchgeneratorsAdapter

        return BatchgeneratorsAdapter(self)

    def views(self, sample: Any, count: int) -> list[Any]:
        """`count` independent results for one sample or batch, as for contrastive training."""
        return [self(sample) for _ in range(integer("count", count, 1))]

    @property
    def _sample_kind(self) -> SampleKind:
        return IMAGE

    @property
    def _input_options(self) -> InputOptions:
        return InputOptions(
            self.mean, self.std, self.value_range, self.spatial_dims, self.keep_zeros
        )

    def _call(self, inputs: tuple[Any, ...]) -> Call:
        """A call's arguments, under `keys` and `masks`."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        return Call(sample, self._sample_kind, self._input_options, self.keys, self.masks)

    def _flat_call(self, flat_inputs: list[Any]) -> Call:
        """What `make_params` gets, which has lost its keys and positions."""
        sample = flat_inputs[0] if len(flat_inputs) == 1 else flat_inputs
        return Call(sample, self._sample_kind, self._input_options)

    def _check(self, batch: Batch) -> None:
        """Check values on every CPU call, but once on an accelerator, where it forces a wait."""
        device = batch.samples.device
        if device.type == "cpu":
            batch.check()
        elif device not in self._checked_devices:
            batch.check()
            self._checked_devices.add(device)

    @classmethod
    def _option_names(cls) -> list[str]:
        """Those of the constructor, and of the ones to which it passes `**kwargs` on."""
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
        """As JSON holds them. One that equals its class's own default attribute is left out."""
        values = {name: getattr(self, name) for name in self._option_names() if hasattr(self, name)}
        return {
            name: list(x) if isinstance(x, tuple) else x
            for name, x in values.items()
            if not (hasattr(type(self), name) and getattr(type(self), name) == x)
        }

    def _parts(self) -> list[SavedNetwork]:
        from sdg_transforms.preview.rows import card_preview  # Keeps drawing code unloaded.

        weights = self.weights
        preview = card_preview(self)
        return [
            SavedNetwork(
                weights.network, weights.architecture, self.origin, self._options(), preview
            )
        ]

    def extra_repr(self) -> str:
        return ", ".join(f"{k}={v}" for k, v in self._options().items() if v is not None)


def is_plain(inputs: tuple[Any, ...]) -> bool:
    """Whether a call's arguments are one ordinary tensor."""
    return len(inputs) == 1 and type(inputs[0]) is torch.Tensor
