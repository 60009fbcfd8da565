"""One source domain with its targets, ready to train and test on."""

import tempfile
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sdg_transforms._messages import unknown
from sdg_transforms._random import seeded
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import Labelled
from sdg_transforms.data.audio import mono_clip
from sdg_transforms.data.folders import name_some
from sdg_transforms.data.images import square
from sdg_transforms.data.layouts import LAYOUTS
from sdg_transforms.data.layouts.domains import Domains, Loader
from sdg_transforms.data.samples import Samples

_MOST_VALIDATION = 1000
_HALVES = {"development": slice(0, None, 2), "kept": slice(1, None, 2), "all": slice(None)}


@dataclass(frozen=True)
class Task:
    source: str
    #: With the defaults that depend on the data filled in.
    settings: BenchSettings
    train: Samples
    validation: Samples
    targets: dict[str, Samples]
    responses: list[Path]

    @cached_property
    def source_tensors(self) -> tuple[Labelled, Labelled]:
        return self._tensors(self.train), self._tensors(self.validation)

    @cached_property
    def target_tensors(self) -> dict[str, Labelled]:
        return {name: self._tensors(self._scored(x)) for name, x in self.targets.items()}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        targets = {f"target {name}": x.fingerprint for name, x in self.targets.items()}
        return {
            "train": self.train.fingerprint,
            "validation": self.validation.fingerprint,
        } | targets

    def _scored(self, target: Samples) -> Samples:
        """The chosen half of a target, thinned evenly to at most `test_samples`."""
        rows = torch.arange(len(target))[_HALVES[self.settings.half]]
        count = min(self.settings.test_samples or len(rows), len(rows))
        return target.subset(rows[torch.arange(count) * len(rows) // count])

    def _tensors(self, samples: Samples) -> Labelled:
        """Backed by a temporary file, so that a set may be larger than memory."""
        first = self._input(samples, 0).numpy()
        with tempfile.TemporaryFile() as file:
            # Writing through the map would meet a full disk with a crash, and not an error.
            file.writelines(self._input(samples, n).numpy().tobytes() for n in range(len(samples)))
            file.flush()
            store = np.memmap(file, first.dtype, "r+", shape=(len(samples), *first.shape))
        return Labelled(torch.from_numpy(store), samples.labels)

    def _input(self, samples: Samples, index: int) -> Tensor:
        size, rate = self.settings.size, self.settings.sample_rate
        content, native = samples.read(index, size)
        if size:
            return (255 * square(content, size)).round().byte()
        assert native and rate and self.settings.clip_seconds
        return mono_clip(content, native, rate, round(self.settings.clip_seconds * rate), 0.5)


def load_tasks(root: Path, settings: BenchSettings) -> list[Task]:
    if settings.layout not in LAYOUTS:
        raise ValueError(unknown("layout", settings.layout, LAYOUTS))
    domains = LAYOUTS[settings.layout](root)
    if not settings.sources:
        raise ValueError(
            f"Name the domain to train on with --source: {name_some(domains.sources)}."
        )
    targets = {name for group in (domains.targets, *domains.targets_of.values()) for name in group}
    for names, known in ((settings.sources, set(domains.sources)), (settings.targets, targets)):
        if strays := [name for name in names if name not in known]:
            hint = " For several, repeat --source." if "," in strays[0] else ""
            raise ValueError(unknown("domain", strays[0], known) + hint)
    return [_task(name, domains, settings) for name in dict.fromkeys(settings.sources)]


def _task(name: str, domains: Domains, settings: BenchSettings) -> Task:
    if settings.leave_one_out:
        sources = {key: load for key, load in domains.sources.items() if key != name}
        targets, name = {name: domains.sources[name]}, f"all but {name}"
    else:
        sources = {name: domains.sources[name]}
        known = domains.targets_of.get(name, domains.targets)
        chosen = {key: known[key] for key in settings.targets if key in known} or known
        targets = {key: load for key, load in chosen.items() if load is not sources[name]}
    if not targets:
        raise ValueError(f"{name} is the source, so it cannot be the only target. Name another.")
    parts, tests = _load(sources), _load({} if settings.drift else targets)
    _check_alike([*parts.items(), *tests.items()])
    source = reduce(Samples.joined, parts.values())
    source.check_size()
    with seeded("validation split"):
        train, validation = (source.subset(x.sort().values) for x in source.split(_MOST_VALIDATION))
    return Task(name, settings.for_data(train), train, validation, tests, domains.responses)


def _load(loaders: dict[str, Loader]) -> dict[str, Samples]:
    return {name: replace(load(), name=name) for name, load in loaders.items()}


def _check_alike(domains: list[tuple[str, Samples]]) -> None:
    (first, model), *others = domains
    for name, samples in others:
        if (samples.rate is None) != (model.rate is None):
            raise ValueError(
                f"Of {first} and {name}, one holds images and one audio. Keep one kind."
            )
        lacking = {name: set(model.classes) - set(samples.classes)}
        lacking[first] = set(samples.classes) - set(model.classes)
        faults = [f"{x} lacks {name_some(map(repr, sorted(y)))}" for x, y in lacking.items() if y]
        if faults:
            raise ValueError(
                f"The domains {first} and {name} have different classes: {'; '.join(faults)}. "
                "Give every domain the same class folders."
            )
