"""Save a tuning run's measurements as it goes, so that an interrupted run can resume."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import BaseModel, ValidationError
from torch import nn

from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms.checkpoint.recipe import PAGE_FILE, PREVIEW_FILE, RECIPE_FILE, read_recipe
from sdg_transforms.checkpoint.tensors import encode

_FILES = RECIPE_FILE, PAGE_FILE, PREVIEW_FILE


class Check(BaseModel):
    """Whether the labels can still be predicted under one simulated domain shift, such as blur.

    A network trained without the shift is tested under it, and may then be retrained on it.
    """

    #: The per cent of the network's score above chance that remains under the shift.
    kept: float
    #: `kept` after further training on the shift. None if the network was not retrained.
    relearned: float | None = None
    destroys: bool = False


class Round(BaseModel):
    steps: int
    candidates: list[str]
    scores: dict[str, dict[str, list[float]]] = {}


class Measurements(BaseModel):
    #: A hash of the data, the arguments and the version, which must match for a run to resume.
    identity: str
    seconds: float = 0.0
    has_probe: bool = False
    checks: dict[str, Check] = {}
    #: The comparison of the candidates. Only the records of earlier releases have more than one.
    rounds: list[Round] = []
    #: Why the comparison was skipped or cut short, or "" if it finished.
    stopped: str = ""
    chosen: str = ""
    reasons: list[str] = []
    #: The options of `load_recipe` that the images need.
    image_options: dict[str, str | int] = {}

    @property
    def scores(self) -> dict[str, dict[str, list[float]]]:
        return self.rounds[-1].scores if self.rounds else {}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Give the fields that an earlier release's pickle lacks their defaults."""
        defaults = vars(Measurements(identity=""))
        super().__setstate__(state | {"__dict__": defaults | state["__dict__"]})


class TuningFolder:
    def __init__(self, out: Path) -> None:
        check_writable(out)
        self.out, self.unfinished = out, out / "unfinished-tuning"
        self._state = self.unfinished / "state.json"
        self._probe = self.unfinished / "probe.safetensors"

    def finished(self, identity: str) -> Measurements | None:
        """Return the measurements of the finished tuning run in this folder, or None.

        `identity`, a hash of the data, arguments and package version, must match that run's.
        """
        if all((self.out / name).is_file() for name in _FILES):
            with suppress(ValueError):
                record = read_recipe(self.out).tuning.get("measurements")
                if (found := Measurements.model_validate(record)).identity == identity:
                    return found
        return None

    def resume(self, identity: str, overwrite: bool) -> Measurements:
        if self._state.is_file():
            with suppress(ValidationError):
                found = Measurements.model_validate_json(self._state.read_bytes())
                if found.identity == identity:
                    return found
            if not overwrite:
                raise FileExistsError(
                    f"{self.out} holds an unfinished run with other data, other options or another "
                    "version of sdg-transforms. Choose another output path, or start again with "
                    "--overwrite (overwrite=True in Python)."
                )
        refuse_existing([self.out / name for name in _FILES], overwrite)
        return Measurements(identity=identity)

    def save(self, measurements: Measurements, probe: nn.Module | None) -> None:
        self.unfinished.mkdir(parents=True, exist_ok=True)
        if probe is not None:
            write_atomically(self._probe, encode(probe.state_dict()))
        write_atomically(self._state, measurements.model_dump_json().encode())

    def load_probe(self, model: nn.Module) -> nn.Module:
        model.load_state_dict(safetensors.torch.load_file(self._probe))
        return model

    def finish(self, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            write_atomically(self.out / name, content)
        shutil.rmtree(self.unfinished)
