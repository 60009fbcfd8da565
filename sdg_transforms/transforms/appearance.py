"""The base of transforms that change how a sample looks or sounds, and move nothing."""

import math
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from sdg_transforms.transforms.base import FrozenTransform, Params
from sdg_transforms.transforms.image_batch import ImageBatch, is_annotation, sample_shape
from sdg_transforms.transforms.waveform_batch import WaveformBatch


class AppearanceTransform(FrozenTransform):
    """Parameters are CPU tensors with one row for each sample; `apply` says which are computed."""

    def _draw(self, count: int) -> dict[str, Tensor]:
        raise NotImplementedError

    def _augment(self, samples: Tensor, params: dict[str, Tensor]) -> Tensor:
        """Float32 samples, (N, frames, 3, H, W) in [0, 1] or (N, C, T), under their parameters."""
        raise NotImplementedError

    def _batch(self, inpt: Any) -> ImageBatch | WaveformBatch:
        return ImageBatch(inpt, self.mean, self.std)

    def _count(self, inpt: Any) -> int:
        return math.prod(sample_shape(inpt))

    def make_params(self, flat_inputs: list[Any]) -> Params:
        count = self._count(flat_inputs[self._targets(flat_inputs).index(True)])
        return {"apply": torch.rand(count) < self.p} | self._draw(count)

    def transform(self, inpt: Any, params: Params) -> Any:
        if is_annotation(inpt):
            return inpt
        batch = self._batch(inpt)
        if len(batch.samples) != len(params["apply"]):
            raise ValueError(
                f"The draw is for {len(params['apply'])} sample(s), and this input has "
                f"{len(batch.samples)}. Inputs of one call share a draw: pass these separately."
            )
        self._check(batch)
        rows = params["apply"].nonzero()[:, 0]
        if not (self.strength and len(rows) and batch.samples.numel()):
            return inpt.copy() if isinstance(inpt, PIL.Image.Image) else inpt.clone()
        device = batch.samples.device
        chosen = rows.to(device, non_blocking=True)
        drawn = {name: values[rows] for name, values in params.items()}
        with torch.autocast(device.type, enabled=False):
            unit = batch.unit(
                batch.samples if len(rows) == len(batch.samples) else batch.samples[chosen]
            )
            if isinstance(batch, WaveformBatch):
                return batch.replaced(chosen, self._augment(unit, drawn))
            unit = unit.clamp(0, 1) if batch.samples.is_floating_point() else unit
            result = self._augment(unit.expand(-1, -1, 3, -1, -1), drawn)
            # Grey takes one channel and not the luminance, in which channels could cancel.
            return batch.replaced(chosen, result if unit.shape[2] == 3 else result[:, :, 1:2])
