"""Load batches and move them to the training device."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sdg_transforms._core.devices import send
from sdg_transforms._core.options import integer
from sdg_transforms._core.seeding import seeded
from sdg_transforms.pretrain.processes import ProcessGroup

#: The most bytes of a data set that are cached, on an accelerator or in memory.
MOST_HELD_BYTES = 2**30
_MOST_WORKERS = 8


def worker_count(asked: int | None, processes: ProcessGroup) -> int:
    """Return the number of DataLoader workers: `asked`, or if None, 0 on a CPU and else up to 8.

    It is always 0 outside Linux.
    """
    if asked is None:
        spare = min((os.cpu_count() or 1) // processes.size - 1, _MOST_WORKERS)
        asked = 0 if processes.device.type == "cpu" else max(spare, 0)
    count = integer("workers", asked, 0, 256)
    return count if sys.platform == "linux" else 0  # Workers must fork to inherit the samples.


class BatchLoader:
    """Load batches onto `device`, where `read` maps a tensor of sample indices to a batch.

    `workers` is the number of loading processes, and has no effect on what the batches contain.
    """

    def __init__(
        self, read: Callable[[Tensor], Tensor], device: torch.device, workers: int
    ) -> None:
        self._batches = SeededBatches(read)
        self._jobs: list[tuple[int, list[int]]] = []
        self._loader: DataLoader[Any] | None = None
        self._device = device
        self._workers = workers
        self._held: Tensor | None = None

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

    def stream(self, batches: Sequence[Tensor]) -> Iterator[Tensor]:
        """Yield the batch for each tensor of indices.

        Starting a new stream ends the previous one, since they share their workers.
        """
        if self._held is not None:
            return (self._held[send(rows, self._device)] for rows in batches)
        jobs = [(torch.initial_seed(), rows.tolist()) for rows in batches]
        if not self._workers or len(jobs) < 2:
            return (send(self._batches[job], self._device) for job in jobs)
        self._jobs[:] = jobs
        self._loader = self._loader or worker_loader(
            self._batches, self._jobs, self._workers, self._device
        )
        return (send(batch, self._device) for batch in self._loader)


def worker_loader(
    batches: Dataset[Any], jobs: Sequence[Any], workers: int, device: torch.device
) -> DataLoader[Any]:
    """Make a DataLoader with persistent workers that yields `batches[key]` for each key in `jobs`.

    Each item of `batches` is already a whole batch.
    """
    return DataLoader(
        batches,
        batch_size=None,
        sampler=jobs,
        num_workers=workers,
        multiprocessing_context="fork",
        persistent_workers=True,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )


class SeededBatches(Dataset[Any]):
    """A `Dataset` whose item at the key (seed, indices) is `read(indices)` under that seed."""

    def __init__(self, read: Callable[[Tensor], Any]) -> None:
        self._read = read

    def __getitem__(self, job: tuple[int, list[int]]) -> Any:
        with seeded(*job):
            return self._read(torch.tensor(job[1]))
