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
from sdg_transforms.checkpoint.weights import Publishable
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.manifests import Columns
from sdg_transforms.pretrain.batches import worker_count
from sdg_transforms.pretrain.processes import ProcessGroup
from sdg_transforms.pretrain.progress import Progress
from sdg_transforms.pretrain.resuming import FitFolder, FitReport, State
from sdg_transforms.pretrain.settings import Settings

S = TypeVar("S", bound=Settings)
Result = TypeVar("Result", bound=Publishable)


class Objective(ABC, Generic[S, Result]):
    """The base class of the fitting methods, which reads the data, resumes and saves for them.

    Subclasses fill in the hooks, which `fit` calls in the order of their definition. Training runs
    in stages, such as epochs, and is saved after each.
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
        """Identify what the fit uses besides its data and settings. A resumed fit must match it."""
        return None

    @abstractmethod
    def load(self, folder: Path) -> Result:
        """Load the result of an identical fit that has already finished."""

    @abstractmethod
    def prepare(self, saved: State) -> None:
        """Split the data and build the networks. `saved` is empty unless the fit resumes."""

    @abstractmethod
    def train(self, saved: State) -> Iterator[tuple[State, str]]:
        """Train the remaining stages. After each, extend `report`, and yield its state and a line."""

    @abstractmethod
    def result(self) -> Result:
        """Turn the trained networks into transforms."""

    def origin(self, **metadata: Any) -> Origin:
        """Build the checkpoint's record of the fit, with the further fields `metadata`."""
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
        """Run the whole fit, or load it if `out` holds it. `fit_slnp` describes the arguments."""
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
                display.say(
                    f"Already done: {output.folder} holds a fit of these data and settings."
                )
                return self.load(output.folder)
            self.prepare(saved)
        for state, line in self.train(saved):
            output.save_stage(state, self.report)
            display.say(line)
        result = self.result()
        output.finish(result)
        return result
