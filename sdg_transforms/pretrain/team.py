"""The processes that `torchrun` or `accelerate launch` started, or else this one alone."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, reduce
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """Every process calls the same methods in the same order."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device, distributed: bool = True) -> Self:
        """Under a launcher each process gets its own GPU, unless `device` is the CPU."""
        if not distributed or int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(device)
        if device.index is not None or device.type not in ("cpu", "cuda"):
            raise ValueError(f"Several processes cannot share {device}. Choose cpu or cuda.")
        # A process can wait for as long as another's level or run takes.
        state = PartialState(cpu=device.type == "cpu", timeout=timedelta(days=7))
        own = device if device.type == "cpu" else state.device
        return cls(own, state.process_index, state.num_processes)

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes and prints."""
        return self.rank == 0

    def describe(self) -> str:
        return f"{self.device.type} in {self.size} processes" if self.size > 1 else str(self.device)

    def wait(self) -> None:
        self.gather([])

    def gather(self, own: list[T]) -> list[T]:
        """Every process's list, in order of rank."""
        return gather_object(own) if self.size > 1 else own

    def rounds(self, jobs: Sequence[T]) -> list[Sequence[T]]:
        """The jobs in order, as many at a time as there are processes."""
        return [jobs[first : first + self.size] for first in range(0, len(jobs), self.size)]

    def own(self, round_: Sequence[T]) -> Sequence[T]:
        """This process's job of a round, if it has one."""
        return round_[self.rank : self.rank + 1]

    def share(self, count: int) -> slice:
        """This process's rows of a batch. A batch too small to share is computed by all."""
        if count < self.size:
            return slice(None)
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def joined(self, own: Tensor, count: int) -> Tensor:
        """All `count` rows, from each process's `share`.

        The gradient of a loss on them, once averaged, is that of one process with the whole batch.
        """
        if len(own) == count:
            return own
        rows = self.share(count)
        whole = own.new_zeros(count, *own.shape[1:])
        whole[rows] = own.detach()
        whole = reduce(whole, "sum")
        whole[rows] = own.detach() + self.size * (own - own.detach())
        return whole

    @torch.no_grad()
    def average(self, tensors: Iterable[Tensor | None]) -> None:
        """Set each float tensor to its mean over the processes."""
        floats = [x for x in tensors if x is not None and x.is_floating_point()]
        if self.size > 1 and floats:
            means = reduce(torch.cat([x.flatten() for x in floats]), "mean")
            for tensor, mean in zip(floats, means.split([x.numel() for x in floats]), strict=True):
                tensor.copy_(mean.view(tensor.shape))
