"""The baselines that a recipe may hold, with the calls and containers of the fitted transforms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import v2

from sdg_transforms.integrations.seeding import drawing_from
from sdg_transforms.nn.ops import weightless
from sdg_transforms.nn.ops.strips import Plan
from sdg_transforms.nn.ops.warping import random_affine
from sdg_transforms.samples.call import Call
from sdg_transforms.samples.kinds.base import Batch, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.kinds.waveform import WAVEFORM
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import Params


@dataclass(frozen=True)
class Baseline:
    #: On a float batch, with its own draw for each sample.
    augment: Callable[[Tensor], Tensor]
    kind: SampleKind = IMAGE
    moves: bool = False


def _on_bytes(transform: v2.Transform) -> Callable[[Tensor], Tensor]:
    return lambda batch: torch.stack([transform(x) for x in (255 * batch).round().byte()]) / 255


_JITTER = v2.ColorJitter(0.4, 0.4, 0.4, 0.1)
#: By their names in a benchmark, and at their defaults there.
BASELINES = {
    "noise": Baseline(lambda batch: batch + 0.1 * torch.randn(batch.shape)),
    "colorjitter": Baseline(lambda batch: torch.stack([_JITTER(x) for x in batch])),
    "randconv": Baseline(weightless.random_convolution),
    "gin": Baseline(weightless.two_random_networks),
    "affine": Baseline(random_affine, moves=True),
    "trivialaugment": Baseline(_on_bytes(v2.TrivialAugmentWide()), moves=True),
    "gain-noise": Baseline(weightless.gain_and_noise, WAVEFORM),
}


class Weightless(AppearanceTransform):
    """One of `BASELINES`. Views are clamped to the input's range."""

    kind = "weightless"

    def __init__(
        self,
        name: str,
        p: float = 1.0,
        mean: Any = None,
        std: Any = None,
        keys: Any = None,
        masks: Any = None,
        value_range: Any = None,
        spatial_dims: int = 2,
        keep_zeros: bool = False,
    ) -> None:
        super().__init__(None, p, 1.0, mean, std, keys, masks, value_range, spatial_dims)
        self.name = name
        self.keep_zeros = keep_zeros and not BASELINES[name].moves

    @property
    def _sample_kind(self) -> SampleKind:
        return BASELINES[self.name].kind

    def _draw(self, count: int) -> dict[str, Tensor]:
        return {"seed": torch.randint(2**31, (count,))}

    def _context(self, call: Call, count: int) -> Params:
        if BASELINES[self.name].moves and call.has_labels():
            raise ValueError(
                f"This recipe's {self.name} moves pixels, and the call has masks, boxes or "
                "keypoints. Tune on data with masks, or with --keep geometry."
            )
        return {}

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        def augment(x: Tensor) -> Tensor:
            with drawing_from(int(params["seed"][0])):
                return BASELINES[self.name].augment(x.cpu().contiguous()).to(x.device)

        def plan(shape: Sequence[int], slices: int) -> Plan:
            def views(x: Tensor) -> Tensor:
                """Under one seed, the frames or slices of a sample get one style."""
                frames = x.unflatten(0, (len(samples), -1)).unbind(1)
                return torch.stack([augment(y) for y in frames], dim=1).flatten(0, 1).clamp(0, 1)

            return Plan((shape[-2], shape[-1]), lambda x: lambda *_: views(x))

        if isinstance(batch, ImageBatch):
            return batch.map(plan, samples)
        return self._unpadded(batch, augment, samples, params)
