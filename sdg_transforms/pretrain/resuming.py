"""Manage a fit's output folder, and the saved state from which an interrupted fit resumes."""

import hashlib
import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.files import remove_partial_files, write_atomically
from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.config import CONFIG_FILE, Config
from sdg_transforms.checkpoint.folder import check_destination
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.pretrain.processes import ProcessGroup
from sdg_transforms.pretrain.settings import Settings

EPOCHS_FOLDER = "epochs"
#: Tensors, and dicts and lists of them.
State = dict[str, Any]
FitReport = list[dict[str, float | int]]


class FitFolder:
    """Save a fit's progress and result in `folder`, and resume from it. None saves nothing.

    `method` names the file of unfinished state. `part` is the kind of network, such as "slnp",
    whose presence in the folder's checkpoint marks a finished fit. The constructor refuses an
    unusable folder. All processes read, and only the main one writes.
    """

    def __init__(
        self,
        folder: Source | None,
        method: str,
        part: str,
        overwrite: bool,
        processes: ProcessGroup,
    ) -> None:
        self.processes = processes
        self.folder = None if folder is None else Path(folder).expanduser()
        self.state = self.folder and self.folder / f"unfinished-{method}.state"
        self.overwrite = overwrite
        self.identity = self.digest = ""
        #: Whether the folder already holds the finished result of this fit. `resume` sets it.
        self.is_done = False
        self._finished: set[str] = set()
        if self.folder and self.state:
            # An unfinished fit was already allowed to write here.
            allowed = overwrite or self.state.exists()
            if not allowed and (self.folder / CONFIG_FILE).is_file():
                parts = Config.read(self.folder / CONFIG_FILE, self.folder).parts
                self._finished = {x.origin.fit_digest for x in parts if x.kind == part} - {""}
            if not self._finished:
                check_destination(self.folder, allowed)

    def resume(
        self, settings: Settings, samples: SampleSet, other: Tensor | None = None
    ) -> tuple[State, FitReport]:
        """Load the tensors and measurements that an interrupted run of this fit saved, if any.

        Both are empty for a new fit. A run is the same fit if its `settings`, `samples`, package
        version and `other` match. `other` identifies any further input, such as impulse responses.
        This also sets `is_done`, if the folder holds the finished fit.
        """
        described = settings.model_dump_json(exclude={"data_name", "terms"})
        learned_from = "" if other is None else str(other.tolist())
        described += samples.fingerprint + __version__ + learned_from
        self.identity = hashlib.sha256(described.encode()).hexdigest()
        whole = settings.model_dump_json() + samples.fingerprint + learned_from
        self.digest = hashlib.sha256(whole.encode()).hexdigest()[:16]
        self.is_done = self.digest in self._finished
        if self.folder and self._finished and not self.is_done:
            check_destination(self.folder, overwrite=False)
        found = self._read()
        self.processes.barrier()
        return found

    def _read(self) -> tuple[State, FitReport]:
        if not (self.state and self.state.exists()):
            return {}, []
        content, fault = self.state.read_bytes(), "an unfinished fit whose state is damaged"
        if content[:32] == hashlib.sha256(content[32:]).digest():
            identity, state, report = torch.load(io.BytesIO(content[32:]), "cpu", weights_only=True)
            if identity == self.identity:
                return state, report
            fault = "an unfinished fit with other data, settings or package version"
        if not self.overwrite:
            raise FileExistsError(
                f"{self.folder} holds {fault}. Repeat its command to resume it, choose another "
                "folder, or start again with --overwrite (overwrite=True in Python)."
            )
        return {}, []

    def save_stage(self, state: State, report: FitReport) -> None:
        if self.state and self.processes.is_main:
            self.state.parent.mkdir(parents=True, exist_ok=True)
            torch.save((self.identity, state, report), content := io.BytesIO())
            write_atomically(
                self.state, hashlib.sha256(content.getvalue()).digest() + content.getvalue()
            )

    def finish(self, result: Publishable) -> None:
        if self.folder and self.state and self.processes.is_main:
            result.save_pretrained(self.folder, overwrite=True)
            for folder in (self.folder, self.folder / EPOCHS_FOLDER):
                remove_partial_files(folder)
            self.state.unlink(missing_ok=True)
        self.processes.barrier()
