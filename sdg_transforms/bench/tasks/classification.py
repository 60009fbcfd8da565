"""The base of classification tasks, which train with cross-entropy and score accuracy."""

import tempfile
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Augment, Score, Task, unchanged
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.samples.values import to_float
from sdg_transforms.training.batches import MOST_HELD_BYTES


@dataclass(frozen=True)
class LabelledTensors:
    #: Images (N, 3, H, W), uint8 or in [0, 1], or clips (N, 1, T).
    inputs: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        return to_float(self.inputs[rows].to(device)), self.labels[rows].to(device)

    def held(self, device: torch.device) -> "LabelledTensors":
        """Move the tensors to the device, if they are small enough to stay there."""
        if self.inputs.nbytes > MOST_HELD_BYTES:
            return self
        return LabelledTensors(self.inputs.to(device), self.labels.to(device))


class Classification(Task):
    @abstractmethod
    def example(self, samples: SampleSet, index: int, form: Format) -> Tensor:
        """Read one sample as `load` stores it: a uint8 image (3, H, W), or a clip (1, T)."""

    def load(self, samples: SampleSet, settings: BenchSettings) -> LabelledTensors:
        """Load the samples into a memory-mapped temporary file, so they need not fit in memory."""
        form = Format.of(settings)
        with tempfile.TemporaryFile() as file:
            # On a full disk, `write` raises an error, whereas writing to a memory map would crash.
            for index in range(len(samples)):
                file.write((array := self.example(samples, index, form).numpy()).tobytes())
            file.flush()
            store = np.memmap(file, array.dtype, "r+", shape=(len(samples), *array.shape))
        return LabelledTensors(torch.from_numpy(store), samples.labels)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets)

    def batch_score(self, outputs: Tensor, targets: Tensor) -> float:
        return 100 * (outputs.argmax(1) == targets).float().mean().item()

    def score(self, model: nn.Module, data: LabelledTensors, augment: Augment = unchanged) -> Score:
        device = next(model.parameters()).device
        batches = (data.batch(rows, device) for rows in torch.arange(len(data)).split(64))
        correct = sum((model(augment(x)).argmax(1) == labels).sum() for x, labels in batches)
        return Score(100 * float(correct) / len(data))
