"""The base of the transforms that change how a sample looks or sounds, and move nothing.

A call takes four steps: `forward` finds the images or clips, `make_params` samples their random
parameters, `_computed` runs the network, and `Batch.restore` converts back to the input's type.
"""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdg_transforms.integrations.seeding import private_generator
from sdg_transforms.nn.ops.devices import no_autocast, send
from sdg_transforms.samples.call import Call, is_lone_sample
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds import check_option
from sdg_transforms.samples.kinds.base import Batch, InputOptions, Tensors
from sdg_transforms.samples.roles import Role
from sdg_transforms.transforms.base import FrozenTransform, Params, is_plain


class AppearanceTransform(FrozenTransform):
    """The base of transforms that change how an image looks or a clip sounds, and move nothing.

    Each sample gets its own random parameters. `make_params` returns them as a dict of CPU tensors
    with a row for each sample, in which the booleans `"apply"` mark the samples to change.
    """

    #: How many values a CPU thread processes at a time. Larger temporaries overflow its cache, and
    #: must be allocated from the system again on every call.
    _chunk = 3 * 2**17

    def _sample_params(self, count: int) -> dict[str, Tensor]:
        """Draw the subclass's random parameters, as named CPU tensors with `count` rows each."""
        raise NotImplementedError

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        """Augment `samples`, and return a tensor of the same shape, dtype and value range.

        `samples` are some or all of the rows of `batch.samples`, and `params` holds the random
        parameters of just those rows.
        """
        raise NotImplementedError

    def _given_labels(self, count: int) -> Params:
        """Return parameters to add when the `count` samples come with masks, boxes or keypoints.

        A subclass uses them to turn off effects that would not suit those labels.
        """
        return {}

    def forward(self, *inputs: Any, lengths: Any = None, sample_rate: int | None = None) -> Any:
        """Augment the images or clips among `inputs`, and return all inputs in the same structure.

        For audio, `lengths` gives each clip's number of time steps before padding, and
        `sample_rate` is in Hz. In a dict input, the items `attention_mask` and `sampling_rate` can
        replace them.
        """
        if lengths is sample_rate is None:
            if torch.compiler.is_compiling() and is_plain(inputs):
                return self._traced(inputs[0])
            if len(inputs) == 1 and is_lone_sample(inputs[0]):
                return self.transform(inputs[0], self.make_params([inputs[0]]))
        for name, value in {"lengths": lengths, "sample_rate": sample_rate}.items():
            if value is not None:
                check_option(self._sample_kind, name)
        call = self._call(inputs)
        params = self._call_params(call, lengths, sample_rate)
        return call.map(lambda x, role: self.transform(x, params) if role is Role.SAMPLE else x)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        if len(flat_inputs) == 1 and is_lone_sample(flat_inputs[0]):
            return self._params(self._sample_kind.count(flat_inputs[0], self._input_options))
        return self._call_params(self._flat_call(flat_inputs), None, None)

    def _params(self, count: int) -> Params:
        applied = torch.rand(count, dtype=torch.float32) < self.p
        return {"apply": applied} | self._sample_params(count)

    def _call_params(self, call: Call, lengths: Any, sample_rate: int | None) -> Params:
        """Draw the random parameters for the inputs in `call`, with a row for each image or clip.

        For audio, add the sample "rate" and each clip's unpadded "length", where they are known. If
        the inputs include masks, boxes or keypoints, add the result of `_given_labels`.
        """
        sample = call.having(Role.SAMPLE)[0]
        metadata = self._sample_kind.metadata(call.under, sample, lengths, sample_rate)
        if "length" in metadata:
            params = self._params(len(metadata["length"]))
        else:
            params = self.make_params([sample])
        count = len(params["apply"])
        params |= {name: x.expand(count) for name, x in metadata.items()}
        return params | self._given_labels(count) if call.has_labels() else params

    def transform(self, inpt: Any, params: Params) -> Any:
        if declared_role(inpt) in (Role.MASK, Role.COORDINATES):
            return inpt
        batch = self._sample_kind.batch(inpt, self._options_for(params))
        samples, count = batch.samples, params["apply"].shape[0]
        if samples.shape[0] != count:
            raise ValueError(
                f"The parameters are for {count} sample(s), and this input has {len(samples)}. The "
                "inputs of one call share their random parameters, so pass these separately."
            )
        self._check(batch)
        groups = self._groups(params, samples) if self.strength and samples.numel() else []
        if not groups:
            skipped = batch.skipped()
            return container_of(inpt).copy(inpt) if skipped is samples else batch.restore(skipped)
        if len(groups[0]) == count:
            views = self._transformed(batch, samples, params)
            # A tensor from inference mode can neither be changed in place nor saved for backward.
            return batch.restore(views.clone() if views.is_inference() else views)
        return batch.restore(self._group_by_group(batch, params, groups))

    def _transformed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        # Inference mode makes the many small operations cheaper.
        mode = nullcontext() if samples.requires_grad else torch.inference_mode()
        with mode, no_autocast(samples.device):
            return self._computed(batch, samples, params)

    def _groups(self, params: Params, samples: Tensor) -> list[list[int]]:
        """Split the row numbers of the samples to augment into groups that each run as one batch.

        Rows whose `params["apply"]` is false are left out. A CPU's groups are sized for its cache.
        """
        if samples.shape[0] == 1:
            return [[0]] if params["apply"].item() else []
        groups, keys = defaultdict(list), self._group_keys(params, samples)
        for row, applied in enumerate(params["apply"].tolist()):
            if applied:
                groups[keys and keys[row]].append(row)
        size = max(torch.get_num_threads() * self._chunk * samples.shape[0] / samples.numel(), 1)
        chunks = []
        for rows in groups.values():
            parts = round(len(rows) / size) if samples.is_cpu else 1
            chunks += [x.tolist() for x in np.array_split(rows, parts)] if parts > 1 else [rows]
        return chunks

    def _group_keys(self, params: Params, samples: Tensor) -> list[Any] | None:
        """Return a key for each sample, such that samples with equal keys can run as one batch.

        Here the key is a clip's unpadded length. None means that all samples can run together.
        """
        return params["length"].tolist() if "length" in params else None

    def _group_by_group(self, batch: Batch, params: Params, groups: list[list[int]]) -> Tensor:
        samples = batch.samples
        all_chosen = sum(map(len, groups)) == len(samples)
        result = torch.empty_like(samples) if all_chosen else batch.skipped().clone()
        for rows in groups:
            if rows[-1] - rows[0] + 1 == len(rows):  # A range needs no gathering.
                span = slice(rows[0], rows[-1] + 1)
                own = {name: x[span] for name, x in params.items()}
                result[span] = self._transformed(batch, samples[span], own)
            else:
                indices = torch.tensor(rows)
                own = {name: x.index_select(0, indices.to(x.device)) for name, x in params.items()}
                indices = send(indices, samples.device)
                views = self._transformed(batch, samples.index_select(0, indices), own)
                _bits(result).index_copy_(0, indices, _bits(views))
        return result

    def _traced(self, tensor: Tensor) -> Tensor:
        """Augment a plain tensor as `forward` does, but with static shapes for `torch.compile`.

        All samples are augmented, and those that the probability `p` skips are then put back.
        """
        torch._dynamo.mark_static(tensor)
        batch = self._sample_kind.batch(tensor, self._options_for({}))
        samples, params = batch.samples, self._params(len(batch.samples))
        if not (self.strength and samples.numel()):
            return batch.restore(batch.skipped().clone())
        applied = send(params["apply"], samples.device).view(-1, *[1] * (samples.ndim - 1))
        with no_autocast(samples.device):
            views = self._computed(batch, samples, params)
        return batch.restore(views.where(applied, batch.skipped()))

    def _seeded(self, sample: Any, seed: int, labelled: bool = False) -> Any:
        with private_generator(seed):  # Only the parameters are random.
            params = self.make_params([sample])
        if labelled:
            params |= self._given_labels(len(params["apply"]))
        return self.transform(sample, params)

    def _options_for(self, params: Params) -> InputOptions:
        batched = "length" in params and len(params["length"]) > 1
        return replace(self._input_options, batched=True) if batched else self._input_options

    def _unpadded(self, batch: Batch, augment: Tensors, samples: Tensor, params: Params) -> Tensor:
        """Apply `augment` to the audio clips `samples`, (N, C, T), and leave their padding alone.

        All clips must have the same unpadded length, `params["length"]`. Without that entry, they
        are augmented whole.
        """
        length = int(params["length"][0]) if "length" in params else samples.shape[2]
        if length >= samples.shape[2]:
            return batch.map(augment, samples)
        clips, padding = samples[..., :length], samples[..., length:]
        return torch.cat([batch.map(augment, clips) if length else clips, padding], dim=2)


def _bits(tensor: Tensor) -> Tensor:
    """View uint16, uint32 and uint64 as signed, since `index_copy_` does not support them."""
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    return tensor.view(signed[tensor.dtype]) if tensor.dtype in signed else tensor
