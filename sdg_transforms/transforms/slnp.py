"""Stochastic latent noise perturbation of images and waveforms."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.messages import unknown, warn
from sdg_transforms._core.options import PerChannel, integer, number
from sdg_transforms.checkpoint.config import SLNPArchitecture
from sdg_transforms.nn.ops.devices import send
from sdg_transforms.nn.ops.triples import ByTriples, for_each_image, rgb_shape
from sdg_transforms.nn.slnp.channel import ChannelPerturbation
from sdg_transforms.nn.slnp.earlier.envelope import EnvelopePerturbation
from sdg_transforms.nn.slnp.perturbation import (
    ImagePerturbation,
    Perturbation,
    WaveformPerturbation,
)
from sdg_transforms.nn.slnp.pyramid import PyramidPerturbation
from sdg_transforms.nn.slnp.stacked import LevelTable, SampleLevels
from sdg_transforms.samples.kinds import KINDS, check_option
from sdg_transforms.samples.kinds.base import Batch, InputOptions, SampleKind
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import Keys, Params, ValueRange
from sdg_transforms.transforms.weights import Weights

#: For each modality: the paper's perturbation class, our multi-scale one, and the architecture
#: fields that only the multi-scale one takes.
_LEVELS: dict[str, tuple[Any, Any, set[str]]] = {
    "image": (ImagePerturbation, PyramidPerturbation, {"size"}),
    "audio": (WaveformPerturbation, EnvelopePerturbation, {"sample_rate", "level_spread"}),
}


_CLIPPING = ("allow", "clip", "rescale")


def build_level(architecture: SLNPArchitecture) -> Perturbation | ChannelPerturbation:
    if architecture.channel:
        fields = {"layers", "width", "max_log_scale", "sample_rate", "level_spread"}
        return ChannelPerturbation(**architecture.model_dump(include=fields))
    published, multiscale, own = _LEVELS[architecture.modality]
    shared = {"layers", "width", "max_log_scale", "alpha", "bound"}
    if architecture.multiscale:
        return multiscale(**architecture.model_dump(include=shared | own))
    shared |= {"soft_clamp"} | ({"alternate", "relative_level"} if "sample_rate" in own else set())
    return published(**architecture.model_dump(include=shared))


def sample_blend(least: float, count: int) -> Tensor:
    return torch.empty(count, dtype=torch.float32).uniform_(least, 1)


class SLNPAugment(AppearanceTransform):
    """Augment images or audio by adding noise in the latent space of a fitted invertible network.

    The weights hold several such networks, one for each level of noise, and are either for images
    or for audio. Each sample gets a random level and its own noise, and the result is blended with
    the input in a random proportion. Create the transform with `from_pretrained` or `fit_slnp`.

    Args:
        p: The probability that a sample is transformed.
        strength: Scales the latent noise: 0 changes nothing, and 1 is as fitted.
        mean, std: The arguments of a `Normalize` that comes before this transform, if any.
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own range. The default is the dtype's.
        spatial_dims: 3 for volumes.
        keep_zeros: Leave every value that is exactly zero in the input at zero.
        sample_rate: The waveforms' rate, if it is not the one that the weights were fitted at.
        gain_db: The largest change in loudness, in ± dB. The default comes from the weights.
        clipping: What to do if a clip exceeds full scale: "allow", "clip" or "rescale".
    """

    kind = "slnp"
    gain_db: float | None = None
    clipping: str | None = None
    _warned_of_rate = False
    #: The weights of all multi-scale image levels in one table, so that a GPU runs them at once.
    _table: Weights[SLNPArchitecture] | None = None

    def __init__(
        self,
        *,
        weights: Weights[SLNPArchitecture] | None = None,
        p: float = 1.0,
        strength: float = 1.0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        sample_rate: int | None = None,
        keys: Keys | None = None,
        masks: Keys | None = None,
        value_range: ValueRange | None = None,
        spatial_dims: int = 2,
        gain_db: float | None = None,
        clipping: str | None = None,
        keep_zeros: bool = False,
    ) -> None:
        super().__init__(weights, p, strength, mean, std, keys, masks, value_range, spatial_dims)
        if weights is None:
            raise self._needs_weights()
        given = {"mean": mean, "value_range": value_range, "gain_db": gain_db, "clipping": clipping}
        for name, value in (given | {"spatial_dims": spatial_dims == 3 or None}).items():
            if value is not None:
                check_option(self._sample_kind, name)
        if keep_zeros:
            check_option(self._sample_kind, "keep_zeros")
        self.keep_zeros = bool(keep_zeros)
        if clipping not in (None, *_CLIPPING):
            raise ValueError(unknown("clipping", str(clipping), _CLIPPING))
        self.gain_db = None if gain_db is None else number("gain_db", gain_db, 0, 60)
        self.clipping = clipping
        self.sample_rate = sample_rate
        if isinstance(weights.on(torch.device("cpu"))[0], PyramidPerturbation):
            table = LevelTable(list(weights.network.children()))
            self._table = Weights(table, weights.architecture, weights.origin)

    @staticmethod
    def build_network(architecture: SLNPArchitecture) -> nn.Module:
        return nn.ModuleList(build_level(architecture) for _ in range(architecture.levels))

    @property
    def modality(self) -> str:
        """Either "image" or "audio"."""
        return self.weights.architecture.modality

    @property
    def sample_rate(self) -> int | None:
        return self._sample_rate

    @sample_rate.setter
    def sample_rate(self, value: int | None) -> None:
        if value is not None:
            check_option(self._sample_kind, "sample_rate")
        self._sample_rate = None if value is None else integer("sample_rate", value, 4000, 192_000)

    @property
    def _sample_kind(self) -> SampleKind:
        return KINDS[self.modality]

    def _sample_params(self, count: int) -> dict[str, Tensor]:
        architecture = self.weights.architecture
        return {
            "level": torch.randint(architecture.levels, (count,)),  # 0 is the strongest.
            "blend": sample_blend(architecture.min_blend, count),
            "seed": torch.randint(2**62, (count,)),
        }

    def _options_for(self, params: Params) -> InputOptions:
        return replace(super()._options_for(params), clipping=self.clipping)

    def _group_keys(self, params: Params, samples: Tensor) -> list[Any] | None:
        if self._stacks_levels(samples):
            return None
        levels, lengths = params["level"].tolist(), super()._group_keys(params, samples)
        return list(zip(levels, lengths, strict=True)) if lengths else levels

    def _stacks_levels(self, samples: Tensor) -> bool:
        """Tell whether samples that drew different noise levels run together, in one batch.

        They do with multi-scale image weights, on a GPU or under `torch.compile`.
        """
        return self._table is not None and (torch.compiler.is_compiling() or not samples.is_cpu)

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        levels = self.weights.on(samples.device)
        if self._stacks_levels(samples):
            return self._at_level(levels[0], batch, samples, params)
        if not torch.compiler.is_compiling():
            return self._at_level(levels[int(params["level"][0])], batch, samples, params)
        # A compiled graph cannot branch on a level, so compute them all and select.
        chosen = send(params["level"], samples.device).view(-1, *[1] * (samples.ndim - 1))
        views = samples
        for index, level in enumerate(levels):
            views = self._at_level(level, batch, samples, params).where(chosen == index, views)
        return views

    def _at_level(self, level: Any, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        seeds, blend = params["seed"], send(params["blend"], samples.device)
        if not isinstance(batch, ImageBatch):
            augment = partial(
                level.augment,
                seeds=seeds,
                blend=blend,
                strength=self.strength,
                rate_ratio=self._rate(params) / self.weights.architecture.sample_rate,
                gain_db=self.gain_db,
            )
            return self._unpadded(batch, augment, samples, params)
        shape, stacked = rgb_shape(samples), []
        if self._table is not None and self._stacks_levels(samples):
            chosen = for_each_image(send(params["level"], samples.device), shape)
            stacked = [SampleLevels(self._table.on(samples.device), chosen)]
        seeds, blend = for_each_image(seeds, shape), for_each_image(blend, shape)
        styler = level.styler(shape, seeds, blend, self.strength, batch.slices, *stacked)
        return batch.map(ByTriples(styler, samples.shape), samples)

    def _rate(self, params: Params) -> int:
        """Return the clips' sample rate in Hz, as given in the call or else to the constructor.

        If neither gave it, assume the rate that the weights were fitted at, and warn once.
        """
        if rate := int(params["rate"][0]) if "rate" in params else self.sample_rate:
            return rate
        fitted = self.weights.architecture.sample_rate
        if not (self._warned_of_rate or torch.compiler.is_compiling()):
            warn(
                f"No sample rate was given, so the clips are assumed to be at {fitted} Hz, the "
                "rate of these weights. Give sample_rate= to from_pretrained, or in the call."
            )
            self._warned_of_rate = True
        return fitted
