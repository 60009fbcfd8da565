"""Do what all fits share: read the data, resume, take steps, save stages, and write the result."""

import io
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from hashlib import sha256
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from sdg_transforms._core.files import remove_partial_files, write_atomically
from sdg_transforms._core.messages import name_some
from sdg_transforms._core.randomness import seeded_stage
from sdg_transforms._core.tensors import pick_device
from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable, check_destination
from sdg_transforms.data.dataset import Columns, SampleSet
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.batches import BatchLoader, ProcessGroup, worker_count
from sdg_transforms.pretrain.settings import Settings

S = TypeVar("S", bound=Settings)
EPOCHS_FOLDER = "epochs"
_RESTART = "choose another folder, or start again with --overwrite (overwrite=True in Python)."


class Run(Generic[S]):
    """Hold one fit's data, settings, processes and output folder, of which only one process writes.

    A fit calls `read` and `resume`, then `save_stage` after each epoch or level, and last `finish`.
    `method` is the command's name, as in `fit slnp`. The package's docstring has the keywords.
    """

    def __init__(
        self,
        method: str,
        schema: type[S],
        /,
        preset: str | None = None,
        config: Source | None = None,
        columns: Columns | None = None,
        device: str | torch.device | None = None,
        workers: int | None = None,
        distributed: bool = True,
        out: Source | None = None,
        overwrite: bool = False,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        self.settings = schema.resolve(preset, config, settings)
        self.columns, self.overwrite = columns, overwrite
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
            samples = load_samples(data, display=self.display, columns=self.columns, **options)
        self.samples = self.settings.visible(samples)
        self.settings = self.settings.for_data(self.samples)

    def resume(self, other_inputs: object = "") -> Path | None:
        """Return the folder if it holds a fit of the same inputs, or else load `saved` state."""
        inputs = f"{self.samples.fingerprint}{other_inputs}"
        everything = self.settings.model_dump_json()
        self._digest = sha256(f"{everything}{inputs}".encode()).hexdigest()[:16]
        training = self.settings.model_dump_json(exclude={"data_name", "terms"})
        self._identity = sha256(f"{training}{inputs}{__version__}".encode()).hexdigest()
        if self.folder and self._finished and self._digest not in self._finished:
            check_destination(self.folder, overwrite=False)
        if self._state_file and self._state_file.exists():
            fault = self._load_state(self._state_file.read_bytes())
            if fault and not self.overwrite:
                raise FileExistsError(f"{self.folder} holds an unfinished fit {fault} {_RESTART}")
        self.processes.barrier()
        if self._digest not in self._finished:
            return None
        self.display.say(f"Already done: {self.folder} holds a fit of these data and settings.")
        return self.folder

    def _load_state(self, content: bytes) -> str | None:
        """Load a state file's `content`, which starts with its checksum, or say what is wrong."""
        if content[:32] != sha256(content[32:]).digest():
            return "whose state is damaged, so it cannot resume. Either"
        identity, saved, report = torch.load(io.BytesIO(content[32:]), "cpu", weights_only=True)
        if identity != self._identity:
            return "with other data, settings or package version. Repeat its command to resume it,"
        self.saved, self.report = saved, report
        return None

    def announce(self, what: str, samples: SampleSet, held_out: Tensor) -> None:
        classes = f" of {len(samples.classes)} classes ({name_some(samples.classes, 4)})"
        data = f"{len(samples):,} samples{classes * bool(samples.classes)}, {len(held_out)}"
        self.display.say(f"Fitting {what} on {self.processes.describe()}: {data} held out")
        if self.report:
            self.display.say(f"Resuming with {len(self.report)} stage(s) done")

    def loader(self, read: Callable[[Tensor], Any]) -> BatchLoader:
        return BatchLoader(read, self.device, self.workers)

    def save_stage(self, state: dict[str, Any], summary: str) -> None:
        """Save the `report` and the tensors `state`, to resume from, and show the `summary`."""
        if self._state_file and self.processes.is_main:
            torch.save((self._identity, state, self.report), buffer := io.BytesIO())
            content = buffer.getvalue()
            write_atomically(self._state_file, sha256(content).digest() + content)
        self.display.say(summary)

    def origin(self, **fields: Any) -> Origin:
        fields = {"report": self.report, "fit_digest": self._digest} | fields
        return self.settings.origin(self.samples, **fields)

    def finish(self, result: Publishable) -> None:
        if self.folder and self._state_file and self.processes.is_main:
            result.save_pretrained(self.folder, overwrite=True)
            for folder in (self.folder, self.folder / EPOCHS_FOLDER):
                remove_partial_files(folder)
            self._state_file.unlink(missing_ok=True)
        self.processes.barrier()


def optimizer_step(
    loss: Tensor,
    optimiser: torch.optim.Optimizer,
    clip: float,
    what: str,
    processes: ProcessGroup | None = None,
) -> None:
    """Backpropagate `loss` to the optimiser's weights alone, average over `processes`, and step.

    `clip` bounds the gradient's norm, unless it is 0. A non-finite loss or gradient raises a
    ValueError that names `what`, before any weight changes.
    """
    optimiser.zero_grad()
    parameters = [x for group in optimiser.param_groups for x in group["params"] if x.requires_grad]
    loss.backward(inputs=parameters)
    if processes:
        processes.average(weight.grad for weight in parameters)
    norm = nn.utils.clip_grad_norm_(parameters, clip or math.inf)
    if not (loss.isfinite() & norm.isfinite()):
        raise ValueError(
            f"The fit diverged: {what} has a non-finite loss or gradient. Its weights were not "
            "saved. Lower the learning rate, or go back to the default settings."
        )
    optimiser.step()


def cosine_schedule(
    optimiser: torch.optim.Optimizer, steps: int, warm_up: float, first_step: int = 0
) -> LambdaLR:
    """Warm up over the fraction `warm_up` of the `steps`, and decay to zero along a cosine."""

    def factor(step: int) -> float:
        progress = (first_step + step + 0.5) / steps
        return min(progress / warm_up, 1) * (1 + math.cos(math.pi * progress)) / 2

    return LambdaLR(optimiser, factor)
