"""The base of transforms that change how a sample looks or sounds, and move nothing."""

import math
from contextlib import nullcontext
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from sdg_transforms.transforms.base import FrozenTransform, Params
from sdg_transforms.transforms.image_batch import ImageBatch, no_autocast
from sdg_transforms.transforms.image_inputs import is_annotation, sample_shape
from sdg_transforms.transforms.waveform_batch import WaveformBatch


class AppearanceTransform(FrozenTransform):
    """Parameters are CPU tensors with one row for each sample; `apply` says which are computed."""

    #: A CPU thread takes about this many values at a time. Larger temporaries leave its cache, and
    #: go back to the system between calls.
    _chunk = 3 * 2**17

    def _draw(self, count: int) -> dict[str, Tensor]:
        raise NotImplementedError

    def _augment(self, samples: Tensor, params: dict[str, Tensor]) -> Tensor:
        """Float32 samples of one kind, (N, frames, 3, H, W) in [0, 1] or (N, C, T)."""
        raise NotImplementedError

    def _kinds(self, params: Params, device: torch.device) -> Tensor:
        """A number for each sample. Only samples with equal numbers are computed together."""
        return torch.zeros(len(params["apply"]))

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
        samples = batch.samples
        if not (self.strength and samples.numel() and params["apply"].any()):
            return inpt.copy() if isinstance(inpt, PIL.Image.Image) else inpt.clone()
        groups = self._groups(params, samples) if len(samples) > 1 else []
        if not groups or len(groups[0]) == len(samples):
            return batch.wrapped(_ordinary(self._computed(batch, samples, params)))

        result = torch.empty_like(samples) if params["apply"].all() else samples.clone()
        for rows in groups:
            drawn = {name: values.index_select(0, rows) for name, values in params.items()}
            first, last = int(rows[0]), int(rows[-1])
            if last - first + 1 == len(rows):  # A range needs no gathering.
                result[first : last + 1] = self._computed(batch, samples[first : last + 1], drawn)
            else:
                chosen = rows.to(samples.device, non_blocking=True)
                views = self._computed(batch, samples.index_select(0, chosen), drawn)
                _bits(result).index_copy_(0, chosen, _bits(views))
        return batch.wrapped(result)

    def _groups(self, params: Params, samples: Tensor) -> list[Tensor]:
        """The rows to transform, in the sets that are computed together."""
        kinds = self._kinds(params, samples.device).where(params["apply"], -1)
        groups = [(kinds == kind).nonzero()[:, 0] for kind in kinds.unique().tolist() if kind >= 0]
        if not samples.is_cpu:
            return groups
        size = max(torch.get_num_threads() * self._chunk / samples[0].numel(), 1)
        return [x for rows in groups for x in rows.tensor_split(max(round(len(rows) / size), 1))]

    def _computed(
        self, batch: ImageBatch | WaveformBatch, samples: Tensor, params: Params
    ) -> Tensor:
        """Some of the batch's samples, transformed, in their own dtype and range."""
        # Inference mode makes the many small operations cheaper.
        mode = nullcontext() if samples.requires_grad else torch.inference_mode()
        with mode, no_autocast(samples.device):
            unit = batch.unit(samples)
            if isinstance(batch, WaveformBatch):
                return batch.native(self._augment(unit, params))
            unit = unit.clamp(0, 1) if samples.is_floating_point() else unit
            result = self._augment(unit.expand(-1, -1, 3, -1, -1), params)
            # Grey takes one channel and not the luminance, in which channels could cancel.
            return batch.native(result if unit.shape[2] == 3 else result[:, :, 1:2])


def _bits(tensor: Tensor) -> Tensor:
    """index_copy has no kernel for uint16."""
    return tensor.view(torch.int16) if tensor.dtype == torch.uint16 else tensor


def _ordinary(tensor: Tensor) -> Tensor:
    """One made in inference mode could neither be changed in place nor saved for backward."""
    return tensor.clone() if tensor.is_inference() else tensor
