"""Baseline augmentations for recipes, which accept the same inputs as the fitted transforms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.integrations.seeding import private_generator
from sdg_transforms.nn.ops import weightless
from sdg_transforms.nn.ops.resizing import size_within
from sdg_transforms.nn.ops.strips import Rows
from sdg_transforms.nn.ops.triples import ByTriples, RGBStyler
from sdg_transforms.nn.ops.warping import random_affine
from sdg_transforms.samples.kinds.base import Batch, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.kinds.waveform import WAVEFORM
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import Params


@dataclass(frozen=True)
class Baseline:
    #: Augments a float batch, with separate random parameters for each sample.
    augment: Callable[[Tensor], Tensor]
    #: The same for a strip of a large image, given that image's thumbnail and the strip's rows.
    on_strip: Callable[[Tensor, Tensor, Rows], Tensor] | None = None
    kind: SampleKind = IMAGE
    moves: bool = False


_JITTER = v2.ColorJitter(0.4, 0.4, 0.4, 0.1)
_TRIVIAL = v2.TrivialAugmentWide()


def _noise(batch: Tensor) -> Tensor:
    return batch + 0.1 * torch.randn(batch.shape)


def _noise_on_strip(strip: Tensor, thumbnail: Tensor, rows: Rows) -> Tensor:
    with private_generator(int(torch.randint(2**31, ())) + rows.top):
        return _noise(strip)


def _jitter(batch: Tensor) -> Tensor:
    return torch.stack([_JITTER(x) for x in batch])


def _jitter_on_strip(strip: Tensor, thumbnail: Tensor, rows: Rows) -> Tensor:
    """Apply `ColorJitter` to a horizontal strip of each large image in a batch.

    The contrast step needs the whole image's mean grey, which is taken from `thumbnail`.
    """
    views = []
    for pixels, small in zip(strip, thumbnail, strict=True):
        params = _JITTER.make_params([pixels])
        for step in params["fn_idx"].split(1):
            if step == 1:  # Contrast blends with the mean grey.
                mean = tvf.rgb_to_grayscale(small).mean()
                pixels = mean.lerp(pixels, params["contrast_factor"]).clamp(0, 1)
            else:
                pixels = _JITTER.transform(pixels, params | {"fn_idx": step})
            small = _JITTER.transform(small, params | {"fn_idx": step})
        views.append(pixels)
    return torch.stack(views)


def _trivial_augment(batch: Tensor) -> Tensor:
    return torch.stack([_TRIVIAL(x) for x in (255 * batch).round().byte()]) / 255


#: Keyed by their benchmark names, with the benchmark's default settings.
BASELINES = {
    "noise": Baseline(_noise, _noise_on_strip),
    "colorjitter": Baseline(_jitter, _jitter_on_strip),
    "randconv": Baseline(
        weightless.random_convolution, lambda strip, *_: weightless.random_convolution(strip)
    ),
    "gin": Baseline(weightless.two_random_networks, weightless.two_random_networks),
    "affine": Baseline(random_affine, moves=True),
    "trivialaugment": Baseline(_trivial_augment, moves=True),
    "gain-noise": Baseline(weightless.gain_and_noise, kind=WAVEFORM),
}


class Weightless(AppearanceTransform):
    """Apply a standard augmentation that needs no fitted weights, such as "colorjitter" or "gin".

    `name` is a key of `BASELINES`. Augmented images are clamped to their value range.
    """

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

    def _sample_params(self, count: int) -> dict[str, Tensor]:
        return {"seed": torch.randint(2**31, (count,))}

    def _given_labels(self, count: int) -> Params:
        if BASELINES[self.name].moves:
            raise ValueError(
                f"This recipe's {self.name} moves pixels, and the call has masks, boxes or "
                "keypoints. Tune on data with masks, or with --keep geometry."
            )
        return {}

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        baseline, seed = BASELINES[self.name], int(params["seed"][0])
        if isinstance(batch, ImageBatch):
            styler = _BaselineStyler(baseline, seed, samples.shape)
            return batch.map(ByTriples(styler, samples.shape), samples)
        return self._unpadded(batch, partial(_seeded, baseline.augment, seed), samples, params)


@dataclass
class _BaselineStyler(RGBStyler):
    """Apply a standard augmentation, such as colour jitter, to whole images or strip by strip.

    Every frame of a video or slice of a volume gets the same seed, so that they change alike.
    """

    baseline: Baseline
    seed: int
    #: (N, frames, C, H, W).
    shape: Sequence[int]
    margin = 4

    def __call__(self, images: Tensor) -> Tensor:
        views = [_seeded(self.baseline.augment, self.seed, x) for x in self._frames(images)]
        return torch.stack(views, dim=1).flatten(0, 1).clamp(0, 1)

    def thumbnail_size(self) -> tuple[int, int]:
        whole = self.shape[-2], self.shape[-1]
        return size_within(whole, 256) if self.baseline.on_strip else whole

    def prepare(self, thumbnail: Tensor) -> None:
        self._thumbnails = self._frames(thumbnail.cpu())

    def render(self, strip: Tensor, rows: Rows) -> Tensor:
        assert self.baseline.on_strip
        pairs = zip(self._frames(strip), self._thumbnails, strict=True)
        views = [_seeded(self.baseline.on_strip, self.seed, *pair, rows) for pair in pairs]
        return torch.stack(views, dim=1).flatten(0, 1).clamp(0, 1)

    def _frames(self, images: Tensor) -> Sequence[Tensor]:
        return images.unflatten(0, (self.shape[0], -1)).unbind(1)


def _seeded(augment: Callable[..., Tensor], seed: int, batch: Tensor, *others: Any) -> Tensor:
    with private_generator(seed):
        return augment(batch.cpu().contiguous(), *others).to(batch.device)
