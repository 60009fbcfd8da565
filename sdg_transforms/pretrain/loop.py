"""Run the loop that all fits share: read the data, resume, train stage by stage, and save."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.manifests import Columns
from sdg_transforms.training.batches import worker_count
from sdg_transforms.training.processes import ProcessGroup
from sdg_transforms.training.progress import Progress
from sdg_transforms.training.resuming import FitFolder, FitReport
from sdg_transforms.training.settings import Settings
from sdg_transforms.transforms.publishing import Publishable

S = TypeVar("S", bound=Settings)
Result = TypeVar("Result", bound=Publishable)
State = dict[str, Tensor]


class Objective(ABC, Generic[S, Result]):
    """The base class of fitting methods. `fit` calls the hooks below in their order.

    A stage is the training between two saves, such as an epoch.
    """

    #: The command's name, as in `fit slnp`.
    name: ClassVar[str]
    #: The kind of network whose presence in a checkpoint marks a finished fit of this method.
    part: ClassVar[str]

    def __init__(self, settings: S) -> None:
        self.settings = settings
        #: One line of measurements for each finished stage.
        self.report: FitReport = []

    def reading_options(self) -> dict[str, Any]:
        """Return further options for `load_samples`."""
        return {}

    def other_inputs(self) -> Tensor | None:
        """Return a tensor that identifies any input besides the data. It must match to resume."""
        return None

    @abstractmethod
    def load(self, folder: Path) -> Result:
        """Load the result of an identical fit that has already finished."""

    @abstractmethod
    def prepare(self, saved: State) -> None:
        """Split the data and build the networks. `saved` is the last stage's state, or empty."""

    @abstractmethod
    def train(self, saved: State) -> Iterator[tuple[State, str]]:
        """Run the stages that are not yet in `report`.

        After each, append to `report`, and yield the state to save and a line to print.
        """

    @abstractmethod
    def result(self) -> Result:
        """Turn the trained networks into transforms."""

    def origin(self, **metadata: Any) -> Origin:
        """Build the record of the fit's data, settings and report that its checkpoint stores."""
        metadata = {"report": self.report, "fit_digest": self.output.digest} | metadata
        return self.settings.origin(self.samples, **metadata)

    def fit(
        self,
        data: Data,
        columns: Columns | None,
        device: str | torch.device | None,
        workers: int | None,
        distributed: bool,
        out: Source | None,
        overwrite: bool,
        progress: bool,
    ) -> Result:
        """Train on `data`. `fit_slnp` describes the other arguments."""
        self.processes = processes = ProcessGroup.join(pick_device(device), distributed)
        self.workers = worker_count(workers, processes)
        self.output = output = FitFolder(out, self.name, self.part, overwrite, processes)
        self.display = display = Progress(progress and processes.is_main)
        with seeded_stage(processes.device, self.settings.seed, "data"):
            read = load_samples(data, display=display, columns=columns, **self.reading_options())
            self.samples = samples = self.settings.visible(read)
            self.settings = settings = self.settings.for_data(samples)
            saved, self.report = output.resume(settings, samples, self.other_inputs())
            if output.is_done and output.folder:
                display.say(f"Already done: {output.folder} holds this very fit.")
                return self.load(output.folder)
            self.prepare(saved)
        for state, line in self.train(saved):
            output.save_stage(state, self.report)
            display.say(line)
        result = self.result()
        output.finish(result)
        return result
