"""Do what all fits share: read the data, resume, save after each stage, and write the result."""

import hashlib
import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.files import remove_partial_files, write_atomically
from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.folder import check_destination
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.batches import BatchLoader, worker_count
from sdg_transforms.pretrain.processes import ProcessGroup
from sdg_transforms.pretrain.settings import Settings

S = TypeVar("S", bound=Settings)
EPOCHS_FOLDER = "epochs"
_START_AGAIN = "choose another folder, or start again with --overwrite (overwrite=True in Python)."


class Run(Generic[S]):
    """Hold one fit's data, settings, processes and output folder, of which only one process writes.

    A fit calls `read` and `resume`, then `save_stage` after each epoch or level, and last `finish`.
    `method` is the command's name, as in `fit slnp`. `fit_slnp` describes the other arguments.
    """

    def __init__(
        self,
        method: str,
        settings: S,
        device: str | torch.device | None,
        workers: int | None,
        distributed: bool,
        out: Source | None,
        overwrite: bool,
        progress: bool,
    ) -> None:
        self.settings, self.overwrite = settings, overwrite
        self.processes = ProcessGroup.join(pick_device(device), distributed)
        self.device = self.processes.device
        self.workers = worker_count(workers, self.processes)
        self.display = Progress(progress and self.processes.is_main)
        self.folder = None if out is None else Path(out).expanduser()
        self._state_file = self.folder and self.folder / f"unfinished-{method}.state"
        #: The measurements of each finished stage, and the tensors that an interrupted run saved.
        self.report: list[dict[str, float]] = []
        self.saved: dict[str, Any] = {}
        #: The digests of the finished fits in the folder, which this one must not replace.
        self._finished: set[str] = set()
        # An unfinished fit was already allowed to write here.
        allowed = overwrite or bool(self._state_file and self._state_file.exists())
        if self.folder:
            existing = check_destination(self.folder, overwrite=True)
            if existing and not allowed:
                kind = "slnp" if method == "slnp" else "stylemod"
                self._finished = {x.origin.fit_digest for x in existing.parts if x.kind == kind}
            check_destination(self.folder, allowed or any(self._finished))

    def seeded(self, *stage: object) -> AbstractContextManager[None]:
        """Give a stage its own random numbers, so that resuming does not change them."""
        return seeded_stage(self.device, self.settings.seed, *stage)

    def read(self, data: Data, **options: Any) -> None:
        """Load the `samples`, and fill in the settings that depend on them."""
        with self.seeded("reading"):
            samples = load_samples(data, display=self.display, **options)
        self.samples = self.settings.visible(samples)
        self.settings = self.settings.for_data(self.samples)

    def resume(self, other_inputs: object = "") -> Path | None:
        """Return the folder if it holds this fit's result, and else load any `saved` state.

        Two fits are the same if their settings, their samples and their `other_inputs` are.
        """
        inputs = f"{self.samples.fingerprint}{other_inputs}"
        self._digest = _sha256(self.settings.model_dump_json() + inputs)[:16]
        training = self.settings.model_dump_json(exclude={"data_name", "terms"})
        self._identity = _sha256(training + inputs + __version__)
        if self.folder and self._finished and self._digest not in self._finished:
            check_destination(self.folder, overwrite=False)
        if self._state_file and self._state_file.exists():
            fault = self._load_state(self._state_file.read_bytes())
            if fault and not self.overwrite:
                raise FileExistsError(f"{self.folder} holds an unfinished fit {fault}")
        self.processes.barrier()
        if self._digest not in self._finished:
            return None
        self.display.say(f"Already done: {self.folder} holds a fit of these data and settings.")
        return self.folder

    def _load_state(self, content: bytes) -> str | None:
        """Load a state file's `content`, which starts with its checksum, or say what is wrong."""
        if content[:32] != hashlib.sha256(content[32:]).digest():
            return f"whose state is damaged, so it cannot resume. Either {_START_AGAIN}"
        identity, saved, report = torch.load(io.BytesIO(content[32:]), "cpu", weights_only=True)
        if identity != self._identity:
            other = "with other data, settings or package version"
            return f"{other}. Repeat its command to resume it, {_START_AGAIN}"
        self.saved, self.report = saved, report
        return None

    def loader(self, read: Callable[[Tensor], Tensor]) -> BatchLoader:
        return BatchLoader(read, self.device, self.workers)

    def save_stage(self, state: dict[str, Any], summary: str) -> None:
        """Save the `report` and the tensors `state`, to resume from, and show the `summary`."""
        if self._state_file and self.processes.is_main:
            torch.save((self._identity, state, self.report), buffer := io.BytesIO())
            content = buffer.getvalue()
            self._state_file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._state_file, hashlib.sha256(content).digest() + content)
        self.display.say(summary)

    def origin(self, **fields: Any) -> Origin:
        """Build the checkpoint's record of this fit, with the further `fields`."""
        fields = {"report": self.report, "fit_digest": self._digest} | fields
        return self.settings.origin(self.samples, **fields)

    def finish(self, result: Publishable) -> None:
        if self.folder and self._state_file and self.processes.is_main:
            result.save_pretrained(self.folder, overwrite=True)
            for folder in (self.folder, self.folder / EPOCHS_FOLDER):
                remove_partial_files(folder)
            self._state_file.unlink(missing_ok=True)
        self.processes.barrier()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
