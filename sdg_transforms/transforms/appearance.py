"""The base of transforms that change how a sample looks or sounds, and move nothing."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.precision import no_autocast
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds.base import Batch
from sdg_transforms.samples.roles import Role
from sdg_transforms.transforms.base import FrozenTransform, Params


class AppearanceTransform(FrozenTransform):
    """Parameters are CPU tensors with one row for each sample; `apply` says which are computed."""

    #: A CPU thread takes about this many values at a time. Larger temporaries leave its cache, and
    #: go back to the system between calls.
    _chunk = 3 * 2**17

    def _draw(self, count: int) -> dict[str, Tensor]:
        raise NotImplementedError

    def _augment(self, samples: Tensor, params: dict[str, Tensor]) -> Tensor:
        """Float32 samples of one group, (N, frames, 3, H, W) in [0, 1] or (N, C, T)."""
        raise NotImplementedError

    def _group_numbers(self, params: Params) -> Tensor:
        """A number for each sample. Only samples with equal numbers are computed together."""
        return torch.zeros(len(params["apply"]))

    def make_params(self, flat_inputs: list[Any]) -> Params:
        count = self._sample_kind.count(self._call(flat_inputs).having(Role.SAMPLE)[0])
        return {"apply": torch.rand(count) < self.p} | self._draw(count)

    def transform(self, inpt: Any, params: Params) -> Any:
        if declared_role(inpt) in (Role.MASK, Role.COORDINATES):
            return inpt
        batch = self._sample_kind.batch(inpt, self._input_options)
        if len(batch.samples) != len(params["apply"]):
            raise ValueError(
                f"The draw is for {len(params['apply'])} sample(s), and this input has "
                f"{len(batch.samples)}. Inputs of one call share a draw: pass these separately."
            )
        self._check(batch)
        samples = batch.samples
        if not (self.strength and samples.numel() and params["apply"].any()):
            return container_of(inpt).copy(inpt)
        groups = self._groups(params, samples) if len(samples) > 1 else []
        if not groups or len(groups[0]) == len(samples):
            return batch.restore(_ordinary(self._computed(batch, samples, params)))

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
        return batch.restore(result)

    def _groups(self, params: Params, samples: Tensor) -> list[Tensor]:
        """The rows to transform, in the sets that are computed together."""
        numbers = self._group_numbers(params).where(params["apply"], -1)
        groups = [(numbers == n).nonzero()[:, 0] for n in numbers.unique().tolist() if n >= 0]
        if not samples.is_cpu:
            return groups
        size = max(torch.get_num_threads() * self._chunk / samples[0].numel(), 1)
        return [x for rows in groups for x in rows.tensor_split(max(round(len(rows) / size), 1))]

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        """Some of the batch's samples, transformed, in their own dtype and range."""
        # Inference mode makes the many small operations cheaper.
        mode = nullcontext() if samples.requires_grad else torch.inference_mode()
        with mode, no_autocast(samples.device):
            return batch.map(lambda floats: self._augment(floats, params), samples)


def _bits(tensor: Tensor) -> Tensor:
    """index_copy has no kernel for uint16."""
    return tensor.view(torch.int16) if tensor.dtype == torch.uint16 else tensor


def _ordinary(tensor: Tensor) -> Tensor:
    """One made in inference mode could neither be changed in place nor saved for backward."""
    return tensor.clone() if tensor.is_inference() else tensor
