"""Getting a fit's batches to its device."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sdg_transforms._core.options import integer
from sdg_transforms._core.seeding import seeded
from sdg_transforms.training.processes import ProcessGroup

#: A set of up to this size stays on an accelerator.
MOST_HELD_BYTES = 2**30
_MOST_WORKERS = 8


def worker_count(asked: int | None, processes: ProcessGroup) -> int:
    """By default none beside a CPU fit, which needs the cores itself."""
    if asked is None:
        spare = min((os.cpu_count() or 1) // processes.size - 1, _MOST_WORKERS)
        asked = 0 if processes.device.type == "cpu" else max(spare, 0)
    count = integer("workers", asked, 0, 256)
    return count if sys.platform == "linux" else 0  # They inherit the samples, so they must fork.


class BatchLoader:
    """Batches by their samples' indices. The number of workers changes none of them."""

    def __init__(
        self, read: Callable[[Tensor], Tensor], device: torch.device, workers: int
    ) -> None:
        self._read = read
        self._device = device
        self._workers = workers
        self._held: Tensor | None = None

    def hold(self, count: int) -> None:
        """Keep all `count` samples on the device, if it is an accelerator and they fit."""
        if self._device.type == "cpu":
            return
        first = self.load(torch.arange(1))
        if count * first.nbytes <= MOST_HELD_BYTES:
            held, batches = first.new_empty(count, *first.shape[1:]), torch.arange(count).split(64)
            for rows, batch in zip(held.split(64), self.stream(batches), strict=True):
                rows.copy_(batch)
            self._held = held

    def load(self, indices: Tensor) -> Tensor:
        return next(self.stream([indices]))

    def stream(self, batches: Sequence[Tensor]) -> Iterator[Tensor]:
        if self._held is not None:
            return (self._held[rows.to(self._device, non_blocking=True)] for rows in batches)
        workers = min(self._workers, len(batches) - 1)
        loader: DataLoader[Any] = DataLoader(
            _Batches(self._read, batches),
            batch_size=None,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            pin_memory=self._device.type == "cuda",
            generator=torch.Generator(),
        )
        return (batch.to(self._device, non_blocking=True) for batch in loader)


class _Batches(Dataset[Tensor]):
    def __init__(self, read: Callable[[Tensor], Tensor], batches: Sequence[Tensor]) -> None:
        self._read = read
        self._batches = batches
        self._seed = torch.initial_seed()

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Tensor:
        rows = self._batches[index]
        with seeded(self._seed, rows.tolist()):  # Excerpts, and users' data sets, draw at random.
            return self._read(rows)
