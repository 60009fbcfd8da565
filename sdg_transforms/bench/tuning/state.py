"""What a tuning run has measured so far, from which a killed one resumes."""

import shutil
from contextlib import suppress
from pathlib import Path

import safetensors.torch
from pydantic import BaseModel, ValidationError
from torch import nn

from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms.checkpoint.recipe import PAGE_FILE, PREVIEW_FILE, RECIPE_FILE, read_recipe
from sdg_transforms.checkpoint.tensors import encode

_UNFINISHED, _STATE = "unfinished-tuning", "state.json"


class Check(BaseModel):
    """The per cent of one family's views that keep their label, relative to the clean ones."""

    #: For the probe, which was trained on clean data.
    kept: float
    #: For a copy that was then trained on such views. None if there was no doubt.
    relearned: float | None = None
    destroys: bool = False
    #: Whether the probe knew enough to judge.
    judged: bool = True


class Round(BaseModel):
    steps: int
    candidates: list[str]
    scores: dict[str, dict[str, list[float]]] = {}


class Measurements(BaseModel):
    #: A digest of the data and of all that was asked.
    identity: str
    seconds: float = 0.0
    #: Validation samples in each chunk.
    chunk: int = 0
    #: How many of those samples differ. Too few are repeated, under other draws of each shift.
    distinct: int = 0
    probe_steps: int = 0
    checks: dict[str, Check] = {}
    #: The per cent of each candidate's views that keep their label for the probe.
    kept: dict[str, float] = {}
    rounds: list[Round] = []


class TuningFolder:
    def __init__(self, out: Path) -> None:
        check_writable(out)
        self.out, self.unfinished = out, out / _UNFINISHED

    def finished(self, identity: str) -> Measurements | None:
        """The measurements of this very run, if it has been completed here."""
        if not all((self.out / name).is_file() for name in (RECIPE_FILE, PAGE_FILE, PREVIEW_FILE)):
            return None
        with suppress(ValueError):
            found = Measurements.model_validate(read_recipe(self.out).tuning.get("measurements"))
            return found if found.identity == identity else None
        return None

    def resume(self, identity: str, overwrite: bool) -> Measurements:
        if (self.unfinished / _STATE).is_file():
            with suppress(ValidationError):
                found = Measurements.model_validate_json((self.unfinished / _STATE).read_bytes())
                if found.identity == identity:
                    return found
        names = [RECIPE_FILE, PAGE_FILE, PREVIEW_FILE, f"{_UNFINISHED}/{_STATE}"]
        refuse_existing([self.out / name for name in names], overwrite)
        return Measurements(identity=identity)

    def keep(self, measurements: Measurements, **models: nn.Module) -> None:
        self.unfinished.mkdir(parents=True, exist_ok=True)
        for name, model in models.items():
            write_atomically(self.unfinished / f"{name}.safetensors", encode(model.state_dict()))
        write_atomically(self.unfinished / _STATE, measurements.model_dump_json().encode())

    def load(self, name: str, model: nn.Module) -> nn.Module:
        model.load_state_dict(safetensors.torch.load_file(self.unfinished / f"{name}.safetensors"))
        return model

    def finish(self, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            write_atomically(self.out / name, content)
        shutil.rmtree(self.unfinished)
