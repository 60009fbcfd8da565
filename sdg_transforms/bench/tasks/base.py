"""What a task provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.samples.kinds import check_format
from sdg_transforms.samples.kinds.base import Format

Site = Literal["style", "early", "spectrogram", "stages"]
#: The layers after which each site lies, with their channels.
Sites = dict[Site, dict[str, int]]


class Task(ABC):
    """What is learned from a kind of data: its loader, network, loss and metric."""

    #: The methods that are compared when none are named.
    methods: ClassVar[list[str]]
    #: The usual length of a run.
    epochs: ClassVar[int]

    @abstractmethod
    def accepts(self, samples: SampleSet) -> bool: ...

    @abstractmethod
    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        """Fill in the format, backbone and optimiser that nobody has set."""

    @abstractmethod
    def example(self, samples: SampleSet, index: int, form: Format) -> tuple[Tensor, Tensor]:
        """One input and its target, as they are cached."""

    @abstractmethod
    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module: ...

    @abstractmethod
    def sites(self, model: nn.Module, backbone: str) -> Sites:
        """Where methods may insert their layers."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The metric of each sample, from 0 to 1: (B,)."""

    def settings_for(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        """Scale whatever nobody has set to the size and the number of the training samples."""
        check_format(train.kind, Format.of(settings), train.name)
        scaled = self.with_defaults(settings, train)
        epoch = len(train) / scaled.batch_size
        usual = min(max(round(self.epochs * epoch), 200), 5000)
        asked = settings.epochs and max(round(settings.epochs * epoch), 1)
        return scaled.model_copy(update={"steps": settings.steps or asked or usual, "epochs": None})


class Classification(Task):
    """One class for each sample: cross-entropy, and accuracy."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets)

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs.argmax(1) == targets).float()
