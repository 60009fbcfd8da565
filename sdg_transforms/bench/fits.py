"""Fit a method's weights on the source's training split, and cache them in the output folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sdg_transforms._core.files import write_atomically
from sdg_transforms.bench.results import digest
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import LARGEST_FITTED_SIDE
from sdg_transforms.pretrain.geada.fit import fit_geada
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.processes import ProcessGroup
from sdg_transforms.pretrain.settings import Settings
from sdg_transforms.pretrain.slnp.fit import fit_slnp
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.pretrain.stylemod.fit import StyleModSettings, fit_stylemod

_RECORD = "seconds.txt"


@dataclass(frozen=True)
class Fit:
    function: Callable[..., object]
    settings: Settings
    train: SampleSet
    folder: Path

    @property
    def seconds(self) -> float:
        """Return how long the finished fit took."""
        return float((self.folder / _RECORD).read_text())

    def ensure(self, processes: ProcessGroup, progress: bool) -> None:
        """Run the fit on all processes, unless its folder already holds a finished one."""
        if not (self.folder / _RECORD).exists():
            start = time.monotonic()
            self.function(
                self.train,
                out=self.folder,
                device=processes.device.type if processes.size > 1 else processes.device,
                distributed=processes.size > 1,
                overwrite=True,
                progress=progress,
                **self.settings.model_dump(),
            )
            if processes.is_main:
                write_atomically(self.folder / _RECORD, f"{time.monotonic() - start:.1f}".encode())
            processes.barrier()


@dataclass(frozen=True)
class Fits:
    """Plans the fits, which train an augmentation's own weights, that one benchmark run needs."""

    train: SampleSet
    settings: BenchSettings
    seed: int
    folder: Path

    def slnp(self, options: dict[str, Any]) -> Fit:
        given = SLNPSettings.resolve(None, None, self.settings.slnp | options)
        size = self.settings.size and min(self.settings.size, LARGEST_FITTED_SIDE)
        given = given.with_defaults(
            seed=self.seed, size=size, sample_rate=self.settings.sample_rate
        )
        return self._fit(fit_slnp, given.for_data(self.train))

    def geada(self, options: dict[str, Any]) -> Fit:
        given = GEADASettings.resolve(None, None, self.settings.geada | options)
        size = self.settings.size and min(self.settings.size, LARGEST_FITTED_SIDE)
        given = given.with_defaults(seed=self.seed, size=size, pretrained=self.settings.pretrained)
        return self._fit(fit_geada, given.for_data(self.train))

    def stylemod(self, options: dict[str, Any]) -> Fit:
        given = StyleModSettings.resolve(None, None, options).with_defaults(seed=self.seed)
        return self._fit(fit_stylemod, given.for_data(self.train))

    def joint(self, options: dict[str, Any]) -> Fit:
        """Plan a GEADA fit whose own classifier will be scored as the run's result."""
        shared = self.settings.model_dump(
            include={"backbone", "size", "pretrained", "mixed_precision"}
        )
        usual = self.geada(options | shared).settings
        assert isinstance(usual, GEADASettings) and self.settings.steps
        epochs = max(round(self.settings.steps * usual.batch_size / len(self.train)), 1)
        given = GEADASettings.resolve(None, None, self.settings.geada | options)
        # Each seed needs its own fit, since its classifier is the run's result.
        shared["seed"] = options.get("seed", self.seed)
        return self.geada(options | shared | {"epochs": given.with_defaults(epochs=epochs).epochs})

    def _fit(self, function: Callable[..., object], settings: Settings) -> Fit:
        name = digest(settings.model_dump(mode="json"), self.train.fingerprint)
        kind = function.__name__.removeprefix("fit_")
        return Fit(function, settings, self.train, self.folder / f"{kind}-{name}")
