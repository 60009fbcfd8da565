"""Fit a method's weights on the source's training split, and cache them in the output folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sdg_transforms._core.files import write_atomically
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.pretrain.processes import ProcessGroup
from sdg_transforms.pretrain.settings import Settings

#: Holds how long the fit took. It is written last, so it also marks the fit as finished.
_RECORD = "seconds.txt"


@dataclass(frozen=True)
class Fit:
    function: Callable[..., object]
    settings: Settings
    train: SampleSet
    folder: Path

    @property
    def seconds(self) -> float:
        return float((self.folder / _RECORD).read_text())

    def ensure(self, processes: ProcessGroup, progress: bool) -> None:
        """Run the fit on all processes, unless its folder already holds a finished one."""
        if (self.folder / _RECORD).exists():
            return
        start, shared = time.monotonic(), processes.size > 1
        device = processes.device.type if shared else processes.device
        options = self.settings.model_dump() | {"device": device, "distributed": shared}
        self.function(self.train, out=self.folder, overwrite=True, progress=progress, **options)
        if processes.is_main:
            write_atomically(self.folder / _RECORD, f"{time.monotonic() - start:.1f}".encode())
        processes.barrier()
