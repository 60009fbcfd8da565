"""The interface that every benchmark task implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import torch
from torch import Tensor, nn

from sdg_transforms._core.pictures import Tile
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import Format

Site = Literal["style", "early", "spectrogram", "stages"]
#: For each insertion site, the layers to insert after and their numbers of output channels.
Sites = dict[Site, dict[str, int]]
#: Where a layer goes, and how to make it for a number of channels.
Insertion = tuple[Site, Callable[[int], nn.Module]]
Augment = Callable[[Tensor], Tensor]
CPU = torch.device("cpu")


def unchanged(batch: Tensor) -> Tensor:
    return batch


class TrainingData(Protocol):
    def __len__(self) -> int: ...

    def held(self, device: torch.device) -> "TrainingData":
        """Return this data prepared for one training run, such as by caching it on `device`."""

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the float inputs and the labels or masks at the indices `rows`, on `device`."""


@dataclass(frozen=True)
class Score:
    #: In per cent.
    mean: float
    #: The score by case and class, for tasks that score each case separately.
    cases: dict[str, dict[str, float]] = field(default_factory=dict)
    #: The lowest-scoring cases, as preview tiles.
    worst: list[Tile] = field(default_factory=list)


class Task(ABC):
    """A learning problem, such as segmentation: its data loading, network, loss and metric."""

    #: The methods that are compared when none are named.
    methods: ClassVar[list[str]]
    #: The default number of epochs in a run.
    epochs: ClassVar[int]
    metric: ClassVar[str] = "accuracy"
    #: Whether each pixel has a target, so that no method may move or mix pixels.
    dense: ClassVar[bool] = False
    #: How inputs are prepared. Runs that were fed in different ways share no table.
    feeding: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        """Fill in defaults for the input format, backbone and optimiser."""

    @abstractmethod
    def load(self, samples: SampleSet, settings: BenchSettings) -> TrainingData:
        """Load and cache the samples in the form that training and scoring need."""

    def stored(self, train: SampleSet, settings: BenchSettings) -> BenchSettings:
        """Return the settings to `load` the training samples with, before any base augmentation."""
        return settings

    @abstractmethod
    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module: ...

    @abstractmethod
    def sites(self, model: nn.Module, backbone: str) -> Sites:
        """Return the places in the model where methods may insert layers."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def score(self, model: nn.Module, data: Any, augment: Augment = unchanged) -> Score:
        """Compute the model's accuracy or Dice on `data`, from `load`, after applying `augment`."""

    def settings_for(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        """Fill in defaults that suit the training data, and convert `epochs` to `steps`."""
        Format.of(settings).check(train.modality, train.name)
        scaled = self.with_defaults(settings, train)
        epoch = len(train) / scaled.batch_size
        usual = min(max(round(self.epochs * epoch), 200), 5000)
        asked = settings.epochs and max(round(settings.epochs * epoch), 1)
        return scaled.model_copy(update={"steps": settings.steps or asked or usual, "epochs": None})
