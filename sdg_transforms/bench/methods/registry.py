"""What a method is made of, and how one is defined."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from sdg_transforms.bench.fits import Fit, Fits
from sdg_transforms.bench.networks import Insertion
from sdg_transforms.bench.results import Kind
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Augment, Task
from sdg_transforms.bench.training import Objective
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.samples.kinds.base import SampleKind

#: The name of a kind of sample, or "any".
Modality = str


@dataclass(frozen=True)
class Context:
    """All that a method may know. It holds no target."""

    task: Task
    settings: BenchSettings
    fits: Fits
    responses: list[Path]
    #: The names of every part of the base augmentation and the method.
    names: list[str]

    @property
    def kind(self) -> SampleKind:
        return self.fits.train.kind


@dataclass(frozen=True)
class Component:
    """One term of `a+b`. Batches are float images (B, 3, H, W) or clips (B, 1, T)."""

    augment: Augment | None = None
    #: It takes the place of `augment` in a dense task, and gets the masks (B, H, W) too.
    with_masks: Callable[[Tensor, Tensor], Tensor] | None = None
    insertions: list[Insertion] = field(default_factory=list)
    #: Changes the new network in place, given a batch of source samples.
    prepare: Callable[[nn.Module, Tensor], None] | None = None
    objective: Objective | None = None
    #: It loops over the samples on the CPU, and so belongs in a worker if there are any.
    per_sample: bool = False
    #: It takes the place of the base augmentation's crop.
    crops: bool = False
    #: Made before the run. With `joint`, its classifier is the run's result.
    fit: Fit | None = None
    joint: bool = False
    #: Where given weights came from.
    origin: Origin | None = None
    #: A digest of whatever decides the result and is no option, such as a file's content.
    content: str | None = None


@dataclass(frozen=True)
class Definition:
    #: Takes a `Context`, then the options that `name:key=value` sets.
    build: Callable[..., Component]
    modality: Modality
    kind: Kind
    #: True if it needs masks, and False if it moves pixels or needs one class for each sample.
    dense: bool | None


DEFINITIONS: dict[str, Definition] = {}
Build = TypeVar("Build", bound=Callable[..., Component])


def method(
    name: str, modality: Modality, kind: Kind = "baseline", dense: bool | None = None
) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        DEFINITIONS[name] = Definition(build, modality, kind, dense)
        return build

    return register


def per_sample(transform: Callable[[Any], Tensor]) -> Augment:
    """One call for each sample, as in a `Dataset`: torchvision would draw once for a batch."""
    return lambda batch: torch.stack([transform(x) for x in batch.cpu()]).to(batch.device)
