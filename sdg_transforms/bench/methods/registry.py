"""Define what a benchmark method is made of, and the decorator that registers one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.files import write_atomically
from sdg_transforms.bench.results import Kind
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import Augment, Insertion, Objective, Task
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.pretrain.batches import ProcessGroup
from sdg_transforms.pretrain.settings import Settings


@dataclass(frozen=True)
class Fit:
    """A fit of a method's own weights on the training split, which is cached in `folder`."""

    function: Callable[..., object]
    settings: Settings
    train: SampleSet
    folder: Path

    def ensure(self, processes: ProcessGroup, progress: bool) -> float:
        """Return the fit's time in seconds. It is written last, and so marks a finished fit."""
        if not (record := self.folder / "seconds.txt").exists():
            start, shared = time.monotonic(), processes.size > 1
            device = processes.device.type if shared else processes.device
            options = self.settings.model_dump() | {"device": device, "distributed": shared}
            self.function(self.train, out=self.folder, overwrite=True, progress=progress, **options)
            if processes.is_main:
                write_atomically(record, f"{time.monotonic() - start:.1f}".encode())
            processes.barrier()
        return float(record.read_text())


@dataclass(frozen=True)
class Context:
    """All that a method is built from. It has nothing from the target domains."""

    task: Task
    settings: BenchSettings
    train: SampleSet
    seed: int = 0
    #: The benchmark's output folder, where fits are cached.
    out: Path = Path()
    #: The names of all terms of the base augmentation and the method, such as "crop" and "flip".
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Component:
    """What one term of a method, such as `slnp:p=0.5` in `affine+slnp:p=0.5`, adds to training."""

    #: Maps a float batch, of images (B, C, H, W) or clips (B, 1, T), to another.
    augment: Callable[..., Tensor] | None = None
    #: Whether `augment` also takes the masks (B, H, W), which are None in classification.
    takes_masks: bool = False
    #: Whether `augment` loops over samples on the CPU, and so should run in a DataLoader worker.
    per_sample: bool = False
    #: Whether `augment` crops, and so replaces the base augmentation's crop.
    crops: bool = False
    insertions: list[Insertion] = field(default_factory=list)
    #: Modifies the newly built network in place, given a batch of source samples.
    prepare: Callable[[nn.Module, Tensor], object] | None = None
    objective: Objective | None = None
    #: A fit to run first. With `joint`, the fit's classifier is scored and no other is trained.
    fit: Fit | None = None
    joint: bool = False
    #: How any pretrained weights were fitted, and on what data.
    origins: list[Origin] = field(default_factory=list)
    #: A hash of anything besides the options that affects the result, such as a file's content.
    content: str = ""
    #: The term's name, kind and options, which `build_method` fills in.
    name: str = ""
    kind: Kind = "baseline"
    options: dict[str, Any] = field(default_factory=dict)

    def describe(self) -> dict[str, Any]:
        """Return a record of the term that tells whether two runs used the same version of it."""
        record: dict[str, Any] = {"name": self.name, "options": self.options}
        if self.fit:
            settings, left_out = self.fit.settings, {"seed", "data_name", "terms"}
            record["fit"] = settings.model_dump(mode="json", exclude=left_out, exclude_none=True)
        return record | {"content": self.content} if self.content else record


DEFINITIONS: dict[str, tuple[Callable[..., Component], str, Kind, bool | None]] = {}


def method(modality: str, kind: Kind = "baseline", dense: bool | None = None) -> Callable[..., Any]:
    """Register the decorated function as a method, under its name with hyphens for underscores.

    It takes a `Context`, then the options that `name:key=value` sets. `modality` is "image",
    "audio" or "any". `dense` is True if it needs masks, and False if it cannot work with them.
    """

    def register(build: Callable[..., Component]) -> Callable[..., Component]:
        DEFINITIONS[build.__name__.replace("_", "-")] = build, modality, kind, dense
        return build

    return register


def per_sample(transform: Callable[[Any], Tensor]) -> Augment:
    return lambda batch: torch.stack([transform(x) for x in batch.cpu()]).to(batch.device)
