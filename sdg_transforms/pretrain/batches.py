"""Spread a run's work over the processes that a launcher started, and over DataLoader workers."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather, gather_object, reduce
from torch import Tensor
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader

from sdg_transforms._core.checks import integer
from sdg_transforms._core.randomness import seeded
from sdg_transforms._core.tensors import send

T = TypeVar("T")
#: The most bytes of a data set that are cached, on an accelerator or in memory.
MOST_HELD_BYTES = 2**30
_MOST_WORKERS = 8


@dataclass(frozen=True)
class ProcessGroup:
    """One or several processes. All must call the same methods in order. The main one writes."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device, distributed: bool = True) -> Self:
        """Join the launcher's processes, each on its own GPU if `device` is CUDA."""
        if not distributed or int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(device)
        if device.index is not None or device.type not in ("cpu", "cuda"):
            raise ValueError(f"Several processes cannot share {device}. Choose cpu or cuda.")
        # A process may have to wait while another trains a whole level or run.
        state = PartialState(cpu=device.type == "cpu", timeout=timedelta(days=7))
        own = device if device.type == "cpu" else state.device
        return cls(own, state.process_index, state.num_processes)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def describe(self) -> str:
        return f"{self.device.type} in {self.size} processes" if self.size > 1 else str(self.device)

    def barrier(self) -> None:
        self.gather_objects([])

    def gather_objects(self, own: list[T]) -> list[T]:
        return gather_object(own) if self.size > 1 else own

    def rounds(self, jobs: Sequence[T]) -> list[Sequence[T]]:
        """Split `jobs`, in order, into groups that run at the same time, one job per process."""
        return [jobs[first : first + self.size] for first in range(0, len(jobs), self.size)]

    def own(self, round_: Sequence[T]) -> Sequence[T]:
        """Pick this process's job, if it has one, from one of the `rounds`."""
        return round_[self.rank : self.rank + 1]

    def shard(self, count: int, rank: int | None = None) -> slice:
        """Return a process's part of `count` rows, or all of them if there are too few to share."""
        if count < self.size:
            return slice(None)
        rank = self.rank if rank is None else rank
        return slice(count * rank // self.size, count * (rank + 1) // self.size)

    def all_gather(self, own: Tensor, count: int) -> Tensor:
        """Concatenate the `own` rows of every process into the whole batch of `count` rows.

        Gradients flow only to this process's rows. They are scaled so that their average over the
        processes equals the gradient of one process with the whole batch.
        """
        if len(own) == count:
            return own
        longest = -(-count // self.size)
        padded = torch.cat([own.detach(), own.new_zeros(longest - len(own), *own.shape[1:])])
        sizes = [len(range(count)[self.shard(count, rank)]) for rank in range(self.size)]
        shards = [x[:size] for x, size in zip(gather(padded).split(longest), sizes, strict=True)]
        # Accelerate's gather drops gradients. Restore ours, scaled to cancel the later averaging.
        shards[self.rank] = own.detach() + self.size * (own - own.detach())
        return torch.cat(shards)

    @torch.no_grad()
    def average(self, tensors: Iterable[Tensor | None]) -> None:
        """Set each float tensor to its mean over the processes."""
        for tensor in tensors if self.size > 1 else ():
            if tensor is not None and tensor.is_floating_point():
                tensor.copy_(reduce(tensor.contiguous(), "mean"))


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
