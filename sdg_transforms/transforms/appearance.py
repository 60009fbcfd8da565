"""The base of transforms that change how a sample looks or sounds, and move nothing."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.precision import no_autocast
from sdg_transforms.nn.ops.transfers import send
from sdg_transforms.samples.call import Call
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds import check_option
from sdg_transforms.samples.kinds.base import Batch, InputOptions, Tensors
from sdg_transforms.samples.roles import Role
from sdg_transforms.transforms.base import FrozenTransform, Params, is_plain


class AppearanceTransform(FrozenTransform):
    """Parameters are CPU tensors with one row for each sample; `apply` says which are computed."""

    #: A CPU thread takes about this many values at a time. Larger temporaries leave its cache, and
    #: go back to the system between calls.
    _chunk = 3 * 2**17

    def _draw(self, count: int) -> dict[str, Tensor]:
        raise NotImplementedError

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        """One group of the batch's samples, transformed, in their own dtype and range."""
        raise NotImplementedError

    def _context(self, call: Call, count: int) -> Params:
        """Parameters that come from the call's other items."""
        return {}

    def _options_for(self, params: Params) -> InputOptions:
        batched = "length" in params and len(params["length"]) > 1
        return replace(self._input_options, batched=True) if batched else self._input_options

    def _group_numbers(self, params: Params) -> Tensor:
        """A number for each sample. Only samples with equal numbers are computed together."""
        return params["length"] if "length" in params else torch.zeros(len(params["apply"]))

    def forward(self, *inputs: Any, lengths: Any = None, sample_rate: int | None = None) -> Any:
        """For audio, `lengths` has the samples of each clip before its padding, and `sample_rate`
        is this call's rate. A dict's `attention_mask` or `sampling_rate` serves too.
        """
        if torch.compiler.is_compiling() and lengths is sample_rate is None and is_plain(inputs):
            return self._traced(inputs[0])
        for name, value in {"lengths": lengths, "sample_rate": sample_rate}.items():
            if value is not None:
                check_option(self._sample_kind, name)
        call = self._call(inputs)
        sample = call.having(Role.SAMPLE)[0]
        facts = self._sample_kind.facts(call.under, sample, lengths, sample_rate)
        params = (
            self._params(len(facts["length"])) if "length" in facts else self.make_params([sample])
        )
        count = len(params["apply"])
        facts = {name: x.expand(count) for name, x in facts.items()}
        return self._applied(call, params | facts | self._context(call, count))

    def _traced(self, tensor: Tensor) -> Tensor:
        """For `torch.compile`: every sample is computed, so that no shape depends on the draw."""
        torch._dynamo.mark_static(tensor)
        batch = self._sample_kind.batch(tensor, self._options_for({}))
        samples, params = batch.samples, self._params(len(batch.samples))
        if not (self.strength and samples.numel()):
            return tensor.clone()
        applied = send(params["apply"], samples.device).view(-1, *[1] * (samples.ndim - 1))
        with no_autocast(samples.device):
            return batch.restore(self._computed(batch, samples, params).where(applied, samples))

    def _unpadded(self, batch: Batch, augment: Tensors, samples: Tensor, params: Params) -> Tensor:
        """Clips of one length through `augment`, and their padding as it was."""
        length = int(params["length"][0]) if "length" in params else samples.shape[2]
        if length >= samples.shape[2]:
            return batch.map(augment, samples)
        clips, padding = samples[..., :length], samples[..., length:]
        return torch.cat([batch.map(augment, clips) if length else clips, padding], dim=2)

    def _applied(self, call: Call, params: Params) -> Any:
        return call.map(lambda x, role: self.transform(x, params) if role is Role.SAMPLE else x)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        call = self._flat_call(flat_inputs)
        count = self._sample_kind.count(call.having(Role.SAMPLE)[0], self._input_options)
        return self._params(count) | self._context(call, count)

    def _params(self, count: int) -> Params:
        return {"apply": torch.rand(count, dtype=torch.float32) < self.p} | self._draw(count)

    def transform(self, inpt: Any, params: Params) -> Any:
        if declared_role(inpt) in (Role.MASK, Role.COORDINATES):
            return inpt
        batch = self._sample_kind.batch(inpt, self._options_for(params))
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
            return batch.restore(_ordinary(self._transformed(batch, samples, params)))

        result = torch.empty_like(samples) if params["apply"].all() else samples.clone()
        for rows in groups:
            drawn = {name: x.index_select(0, rows.to(x.device)) for name, x in params.items()}
            first, last = int(rows[0]), int(rows[-1])
            if last - first + 1 == len(rows):  # A range needs no gathering.
                result[first : last + 1] = self._transformed(
                    batch, samples[first : last + 1], drawn
                )
            else:
                chosen = send(rows, samples.device)
                views = self._transformed(batch, samples.index_select(0, chosen), drawn)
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

    def _transformed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        # Inference mode makes the many small operations cheaper.
        mode = nullcontext() if samples.requires_grad else torch.inference_mode()
        with mode, no_autocast(samples.device):
            return self._computed(batch, samples, params)


def _bits(tensor: Tensor) -> Tensor:
    """index_copy has no kernel for the wider unsigned types."""
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    return tensor.view(signed[tensor.dtype]) if tensor.dtype in signed else tensor


def _ordinary(tensor: Tensor) -> Tensor:
    """One made in inference mode could neither be changed in place nor saved for backward."""
    return tensor.clone() if tensor.is_inference() else tensor
