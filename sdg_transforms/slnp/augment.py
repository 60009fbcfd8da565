"""Stochastic latent noise perturbation of images and waveforms, as a transform."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.messages import unknown, warn
from sdg_transforms._core.tensors import send
from sdg_transforms.checkpoint.config import SLNPArchitecture
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.slnp import perturbation
from sdg_transforms.slnp.perturbation import Perturbation, Recording
from sdg_transforms.slnp.pyramid import PyramidPerturbation
from sdg_transforms.slnp.speech.channel import ChannelPerturbation
from sdg_transforms.slnp.speech.voice import VoicePerturbation
from sdg_transforms.transform import AppearanceTransform, Batch, Params

_CLIPPING = ("allow", "clip", "rescale")
_ONLY_FOR = {
    "image": ("mean", "value_range", "spatial_dims", "keep_zeros"),
    "audio": ("sample_rate", "gain_db", "clipping"),
}
Level = Perturbation | ChannelPerturbation


def build_level(architecture: SLNPArchitecture) -> Level:
    shared, audio = {"layers", "width", "max_log_scale"}, {"sample_rate", "level_spread"}
    level: Any
    if architecture.channel:
        level, own = VoicePerturbation if architecture.voice else ChannelPerturbation, audio
    elif architecture.modality == "image" and architecture.multiscale:
        level, own = PyramidPerturbation, {"size"}
    elif architecture.modality == "image":
        level, own = perturbation.ImagePerturbation, {"soft_clamp"}
    elif architecture.multiscale:
        from sdg_transforms.checkpoint.earlier.envelope import EnvelopePerturbation

        level, own = EnvelopePerturbation, audio
    else:
        level, own = (
            perturbation.WaveformPerturbation,
            {"soft_clamp", "alternate", "relative_level"},
        )
    flow = set() if architecture.channel else {"alpha", "bound"}
    return level(**architecture.model_dump(include=shared | own | flow))


class SLNPAugment(AppearanceTransform):
    """Augment images or audio by decoding random noise in a fitted latent space.

    `speech-v3` decodes it into another voice, room and microphone. Image weights hold an invertible
    network for each level of noise, and a sample gets a random one. Create the transform with
    `from_pretrained` or `fit_slnp`.

    Args:
        sample_rate: The waveforms' rate in Hz. `speech-v3` requires it.
        gain_db: The largest change in loudness, in ± dB. The default comes from the weights.
        clipping: What to do if a clip exceeds full scale: "allow", "clip" or "rescale".
        effects: Factors from 0 to 1 on "voice", "room", "microphone" and "noise".
        **options: `p`, `strength` and, for images, the input options of `StyleModAugment`.
    """

    kind = "slnp"

    def __init__(
        self,
        *,
        sample_rate: int | None = None,
        gain_db: float | None = None,
        clipping: str | None = None,
        effects: Mapping[str, float] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        architecture = self.weights.architecture
        self.modality, self.sample_rate = architecture.modality, sample_rate
        self.gain_db, self.clipping = gain_db, clipping
        other = "audio" if self.modality == "image" else "image"
        if given := [x for x in _ONLY_FOR[other] if getattr(self, x) != SLNPAugment._defaults()[x]]:
            raise ValueError(f"{given[0]}= is for {other} weights, and these are {self.modality}.")
        if clipping not in (None, *_CLIPPING):
            raise ValueError(unknown("clipping", str(clipping), _CLIPPING))
        if sample_rate is None and architecture.voice:
            raise ValueError("Give your clips' rate in Hz, as in sample_rate=16000.")
        self._effects = getattr(self.weights.network.get_submodule("0"), "effects", ())
        self.effects = effects

    @staticmethod
    def build_network(architecture: SLNPArchitecture) -> nn.Module:
        return nn.ModuleList(build_level(architecture) for _ in range(architecture.levels))

    def _sample_params(self, count: int) -> Params:
        architecture = self.weights.architecture
        return {
            "level": torch.randint(architecture.levels, (count,)),  # 0 is the paper's strongest.
            "blend": perturbation.sample_blend(architecture.min_blend, count),
            "seed": torch.randint(2**62, (count,)),
        }

    def _augment(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        level = self.weights.on(samples.device)[int(params["level"][0])]
        seeds, blend = params["seed"], send(params["blend"], samples.device)
        if isinstance(batch, ImageBatch):
            seeds, blend = batch.for_each_image(seeds), batch.for_each_image(blend)
            styler = level.styler(samples.shape[-2:], seeds, blend, self.strength, batch.slices)
            return batch.map(styler, samples)
        fitted = self.weights.architecture.sample_rate
        rate = int(params["rate"][0]) if "rate" in params else self.sample_rate
        if rate is None and not torch.compiler.is_compiling():
            warn(f"The clips are taken to be at the weights' own {fitted} Hz. Give sample_rate=.")
        recording = Recording(self.strength, (rate or fitted) / fitted, self.gain_db, self.effects)
        augment = partial(level.augment, seeds=seeds, blend=blend, recording=recording)
        return batch.map(augment, samples, params.get("span"))

    def _examples(self, sample: Tensor) -> dict[str, Tensor]:
        count = self.weights.architecture.levels
        if count == 1:
            return {f"draw {draw}": self(sample[None])[0] for draw in range(1, 8)}
        views = {}
        for level in torch.linspace(count - 1, 0, min(count, 7)).round().long():
            params = self.make_params([sample[None]]) | {"level": level[None]}
            views[f"level {count - level} of {count}"] = self.transform(sample[None], params)[0]
        return views
