"""The components of a benchmark method, and the decorator that registers one."""

from collections.abc import Callable
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Context:
    """What a benchmark method is built from: the task, the settings and the source domain's data.

    It has nothing from the target domains.
    """

    task: Task
    settings: BenchSettings
    fits: Fits

    #: The names of all terms of the base augmentation and the method, such as "crop" and "flip".
    names: list[str]


@dataclass(frozen=True)
class Component:
    """What a benchmark method adds to training: an augmentation, layers, a loss or fitted weights.

    The method "a+b" has the components of both a and b. Batches are floats: images (B, 3, H, W), or
    audio (B, 1, T).
    """

    augment: Augment | None = None
    #: Replaces `augment` in segmentation, and also receives the masks (B, H, W).
    with_masks: Callable[[Tensor, Tensor], Tensor] | None = None
    insertions: list[Insertion] = field(default_factory=list)
    #: Modifies the newly built network in place, given a batch of source samples.
    prepare: Callable[[nn.Module, Tensor], None] | None = None
    objective: Objective | None = None
    #: Whether `augment` loops over samples on the CPU, and so should run in a DataLoader worker.
    per_sample: bool = False
    #: Whether `augment` crops, and so replaces the base augmentation's crop.
    crops: bool = False
    #: A fit to run first. With `joint`, the fit's classifier is scored and no other is trained.
    fit: Fit | None = None
    joint: bool = False
    #: How pretrained weights were fitted, and on what data.
    origin: Origin | None = None
    #: A hash of anything besides the options that affects the result, such as a file's content.
    content: str | None = None


@dataclass(frozen=True)
class Definition:
    #: Takes a `Context`, then the options that `name:key=value` sets.
    build: Callable[..., Component]
    #: "image", "audio" or "any".
    modality: str
    kind: Kind
    #: True if it needs masks, and False if it moves pixels or needs one class for each sample.
    dense: bool | None


DEFINITIONS: dict[str, Definition] = {}
Build = TypeVar("Build", bound=Callable[..., Component])


def method(
    name: str, modality: str, kind: Kind = "baseline", dense: bool | None = None
) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        DEFINITIONS[name] = Definition(build, modality, kind, dense)
        return build

    return register


def per_sample(transform: Callable[[Any], Tensor]) -> Augment:
    """Return a batch function that applies `transform` to each sample separately, on the CPU."""
    return lambda batch: torch.stack([transform(x) for x in batch.cpu()]).to(batch.device)
