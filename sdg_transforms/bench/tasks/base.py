"""What a task provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import torch
from torch import Tensor, nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.preview.grid import Tile
from sdg_transforms.samples.kinds import check_format
from sdg_transforms.samples.kinds.base import Format

Site = Literal["style", "early", "spectrogram", "stages"]
#: The layers after which each site lies, with their channels.
Sites = dict[Site, dict[str, int]]


Augment = Callable[[Tensor], Tensor]


def unchanged(batch: Tensor) -> Tensor:
    return batch


class TrainingData(Protocol):
    def __len__(self) -> int: ...

    def held(self, device: torch.device) -> "TrainingData":
        """Ready for one run on the device."""

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        """Float inputs, and their targets."""


@dataclass(frozen=True)
class Score:
    #: In per cent.
    mean: float
    #: Where cases are scored one by one: each one's figure for each class.
    cases: dict[str, dict[str, float]] = field(default_factory=dict)
    #: The worst of them, as a preview's tiles.
    worst: list[Tile] = field(default_factory=list)


class Task(ABC):
    """What is learned from a kind of data: its loader, network, loss and metric."""

    #: The methods that are compared when none are named.
    methods: ClassVar[list[str]]
    #: The usual length of a run.
    epochs: ClassVar[int]
    metric: ClassVar[str] = "accuracy"
    #: Whether each pixel has a target, so that no method may move or mix pixels.
    dense: ClassVar[bool] = False

    @abstractmethod
    def accepts(self, samples: SampleSet) -> bool: ...

    @abstractmethod
    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        """Fill in the format, backbone and optimiser that nobody has set."""

    @abstractmethod
    def load(self, samples: SampleSet, settings: BenchSettings) -> TrainingData:
        """The samples, cached in the form that training and scoring take."""

    @abstractmethod
    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module: ...

    @abstractmethod
    def sites(self, model: nn.Module, backbone: str) -> Sites:
        """Where methods may insert their layers."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def batch_score(self, outputs: Tensor, targets: Tensor) -> float:
        """The metric in per cent, on one batch like those of training."""

    @abstractmethod
    def score(self, model: nn.Module, data: Any, augment: Augment = unchanged) -> Score:
        """The metric on what `load` returned. The model is in eval mode."""

    def settings_for(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        """Scale whatever nobody has set to the size and the number of the training samples."""
        check_format(train.kind, Format.of(settings), train.name)
        scaled = self.with_defaults(settings, train)
        epoch = len(train) / scaled.batch_size
        usual = min(max(round(self.epochs * epoch), 200), 5000)
        asked = settings.epochs and max(round(settings.epochs * epoch), 1)
        return scaled.model_copy(update={"steps": settings.steps or asked or usual, "epochs": None})
