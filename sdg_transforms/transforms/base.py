"""The base of the transforms that have fitted weights: their options, loading and saving."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import nn

from sdg_transforms._core.messages import unknown
from sdg_transforms._core.options import PerChannel, integer, number, per_channel
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source, open_checkpoint, shipped_names
from sdg_transforms.checkpoint.tensors import load_network
from sdg_transforms.samples.call import Call
from sdg_transforms.samples.kinds.base import Batch
from sdg_transforms.transforms.inputs import Keys, Params, SampleTransform, ValueRange
from sdg_transforms.transforms.publishing import Publishable
from sdg_transforms.transforms.weights import Weights

__all__ = ["FrozenTransform", "Keys", "Params", "ValueRange", "is_plain"]


class FrozenTransform(SampleTransform, Publishable):
    """The base of transforms that run a fitted, frozen network. They also augment in eval mode.

    A subclass sets `kind`, the name under which a checkpoint stores its weights, such as "slnp". It
    defines `build_network`, `make_params` and `transform`. Every random choice is made in
    `make_params`, from torch's global generator.
    """

    #: The part of a checkpoint that holds its weights.
    kind: ClassVar[str]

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
        super().__init__(keys, masks, value_range, spatial_dims)
        if (mean is None) != (std is None):
            raise ValueError("Give both mean= and std=, as Normalize got them, or neither.")
        self._weights = weights
        self._checked_devices: set[torch.device] = set()
        self.p = p
        self.strength = strength
        self.mean = per_channel("mean", mean, low=-1e6)
        self.std = per_channel("std", std, low=1e-6)
        if mean is not None and value_range is not None:
            raise ValueError(
                "mean= and std= give the range already. Leave out value_range=, or them."
            )

    @staticmethod
    def build_network(architecture: Any) -> nn.Module:
        """Build an untrained network of the given architecture."""
        raise NotImplementedError

    @classmethod
    def from_pretrained(
        cls, source: Source, *, revision: str | None = None, **options: Any
    ) -> Self:
        """Load a transform with its fitted weights.

        `source` is the name of weights that come with the package, a folder, or a Hugging Face Hub
        id, for which `revision` is a branch, tag or commit. `options` are constructor arguments,
        and override the saved ones.
        """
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
        weights = Weights(network, part.architecture, part.origin)
        is_folder = source not in shipped_names() and Path(source).expanduser().is_dir()
        weights.source = str(Path(source).expanduser().resolve() if is_folder else source)
        weights.revision = revision
        try:
            return cls(weights=weights, **options)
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
        """The size of the change, from 0 to 10: 0 is none, 1 is as fitted, and more exaggerates."""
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
        """The record of how the weights were fitted: data, licence, settings and results."""
        return self.weights.origin

    def views(self, sample: Any, count: int) -> list[Any]:
        """Return `count` independently augmented copies of one sample or batch."""
        return [self(sample) for _ in range(integer("count", count, 1))]

    def _call(self, inputs: tuple[Any, ...]) -> Call:
        call = super()._call(inputs)
        call.warn_of_shared_parameters()
        return call

    def _check(self, batch: Batch) -> None:
        """Raise ValueError if `batch` holds invalid values, such as NaN.

        Every CPU input is checked, but only the first input on each GPU, as the check synchronises.
        """
        device = batch.samples.device
        if device.type == "cpu":
            batch.check()
        elif device not in self._checked_devices:
            batch.check()
            self._checked_devices.add(device)

    def _parts(self) -> list[SavedNetwork]:
        from sdg_transforms.preview.rows import card_preview  # Keeps drawing code unloaded.

        weights = self.weights
        preview = card_preview(self)
        return [
            SavedNetwork(
                weights.network, weights.architecture, self.origin, self._options(), preview
            )
        ]


def is_plain(inputs: tuple[Any, ...]) -> bool:
    """Tell whether `inputs` is exactly one `torch.Tensor`, and not a subclass of it."""
    return len(inputs) == 1 and type(inputs[0]) is torch.Tensor
