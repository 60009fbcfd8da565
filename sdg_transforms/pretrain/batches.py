"""Load batches and move them to the training device."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader

from sdg_transforms._core.checks import integer
from sdg_transforms._core.randomness import seeded
from sdg_transforms._core.tensors import send
from sdg_transforms.pretrain.processes import ProcessGroup

#: The most bytes of a data set that are cached, on an accelerator or in memory.
MOST_HELD_BYTES = 2**30
_MOST_WORKERS = 8


def worker_count(asked: int | None, processes: ProcessGroup) -> int:
    """Return the number of DataLoader workers: `asked`, or if None, 0 on a CPU and else up to 8."""
    if asked is None:
        spare = min((os.cpu_count() or 1) // processes.size - 1, _MOST_WORKERS)
        asked = 0 if processes.device.type == "cpu" else max(spare, 0)
    count = integer("workers", asked, 0, 256)
    return count if sys.platform == "linux" else 0  # Workers must fork to inherit the samples.


class BatchLoader:
    """Load onto `device` the batches that `read` makes of indices. `workers` change no batch."""

    def __init__(self, read: Callable[[Tensor], Any], device: torch.device, workers: int) -> None:
        def read_job(job: list[int]) -> Any:
            with seeded(*job):
                return read(torch.tensor(job[1:]))

        self._jobs: list[list[int]] = []  # Each is a seed, and then the indices.
        self._device, self._held = device, torch.empty(0)
        self._loader: DataLoader[Any] = DataLoader(
            range(2**62),  # type: ignore[arg-type]
            batch_sampler=self._jobs,
            collate_fn=read_job,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            persistent_workers=workers > 0,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),
        )

    def hold(self, count: int) -> None:
        """Cache all `count` samples on the device, if it is an accelerator and they fit 1 GiB."""
        if self._device.type == "cpu":
            return
        first = next(self.stream([torch.arange(1)]))
        if count * first.nbytes <= MOST_HELD_BYTES:
            held, batches = first.new_empty(count, *first.shape[1:]), torch.arange(count).split(64)
            for rows, batch in zip(held.split(64), self.stream(batches), strict=True):
                rows.copy_(batch)
            self._held = held

    def stream(self, batches: Iterable[Tensor]) -> Iterator[Any]:
        """Yield the batch for each tensor of indices. Starting a stream ends the previous one."""
        if len(self._held):
            return (self._held[send(rows, self._device)] for rows in batches)
        seed = torch.initial_seed() % 2**32
        self._jobs[:] = [[seed + n, *rows.tolist()] for n, rows in enumerate(batches)]
        return (tree_map(lambda x: send(x, self._device), batch) for batch in self._loader)
