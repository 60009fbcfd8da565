"""Load and check a benchmark's experiments: each is a source domain with its target domains."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import torch

from sdg_transforms._core.messages import name_some, unknown, warn_of_fit
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks import task_for
from sdg_transforms.bench.tasks.base import Task, TrainingData
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts import LAYOUTS, Domains, Loader, own
from sdg_transforms.data.loading import Tracker, settle_labels
from sdg_transforms.data.manifests import Columns

_MOST_VALIDATION = 1000
_HALVES = {"development": slice(0, None, 2), "kept": slice(1, None, 2), "all": slice(None)}


@dataclass(frozen=True)
class Experiment:
    source: str
    task: Task
    #: The settings, with the data-dependent defaults filled in.
    settings: BenchSettings
    train: SampleSet
    validation: SampleSet
    targets: dict[str, SampleSet]

    @cached_property
    def source_tensors(self) -> tuple[TrainingData, TrainingData]:
        return self.task.load_training(self.train, self.settings), self._loaded(self.validation)

    @cached_property
    def target_tensors(self) -> dict[str, TrainingData]:
        return {name: self._loaded(self._scored(x)) for name, x in self.targets.items()}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        targets = {f"target {name}": x.fingerprint for name, x in self.targets.items()}
        source = {"train": self.train.fingerprint, "validation": self.validation.fingerprint}
        return source | targets | self.task.feeding(self.train, self.settings)

    def _scored(self, target: SampleSet) -> SampleSet:
        """Select the samples of a target domain that will be scored."""
        groups = target.groups("patient")[_HALVES[self.settings.half]]
        if not groups:
            raise ValueError(f"{target.name} is too small to have two halves. Set half to all.")
        count = min(self.settings.test_samples or len(groups), len(groups))
        return target.subset(torch.cat([groups[n * len(groups) // count] for n in range(count)]))

    def _loaded(self, samples: SampleSet) -> TrainingData:
        return self.task.load(samples, self.settings)


def load_experiments(
    root: Path,
    settings: BenchSettings,
    columns: Columns | None = None,
    display: Tracker | None = None,
) -> list[Experiment]:
    if settings.layout not in LAYOUTS:
        raise ValueError(unknown("layout", settings.layout, LAYOUTS))
    domains = own(root, columns) if columns else LAYOUTS[settings.layout](root)
    if not settings.sources:
        raise ValueError(
            f"Name the domain to train on with --source: {name_some(domains.sources)}."
        )
    targets = {name for group in (domains.targets, *domains.targets_of.values()) for name in group}
    for names, known in ((settings.sources, set(domains.sources)), (settings.targets, targets)):
        if invalid := [name for name in names if name not in known]:
            hint = " For several, repeat --source." if "," in invalid[0] else ""
            raise ValueError(unknown("domain", invalid[0], known) + hint)
    return [
        _experiment(x, domains, settings, display or Tracker())
        for x in dict.fromkeys(settings.sources)
    ]


def _experiment(
    name: str, domains: Domains, settings: BenchSettings, display: Tracker
) -> Experiment:
    if settings.leave_one_out:
        sources = {key: load for key, load in domains.sources.items() if key != name}
        targets, name = {name: domains.targets[name]}, f"all but {name}"
    else:
        sources = {name: domains.sources[name]}
        known = domains.targets_of.get(name, domains.targets)
        targets = {key: known[key] for key in settings.targets or known if key in known}
    if not targets:
        raise ValueError(f"{name} is the source, so it cannot be the only target. Name another.")
    parts, tests = _load(sources), _load({} if settings.drift else targets)
    given = {key: x for key in parts if (x := domains.validation(key)) is not None}
    given = {key: replace(x, name=f"{key} (validation)") for key, x in given.items()}
    sets = [*parts.values(), *tests.values(), *given.values()]
    sets = settle_labels(sets, settings.ignore_index)
    for samples in sets:
        display.report(samples)
    _check_alike([(x.name, x) for x in sets])
    _check_labels(sets)
    settled = iter(sets)
    parts, tests, given = ({key: next(settled) for key in x} for x in (parts, tests, given))
    source = reduce(SampleSet.joined, parts.values())
    source.check_size()
    if source.masks and len(given) < len(parts) and len(source.groups("patient")) < 2:
        raise ValueError(f"{name} has one patient, and validation needs another.")
    if len(given) == len(parts):
        train, validation = source, reduce(SampleSet.joined, given.values())
    else:
        with seeded("validation split"):
            split = source.split(_MOST_VALIDATION)
        train, validation = (source.subset(rows.sort().values) for rows in split)
    task = task_for(train)
    return Experiment(name, task, task.settings_for(settings, train), train, validation, tests)


def _load(loaders: dict[str, Loader]) -> dict[str, SampleSet]:
    return {name: replace(load(), name=name) for name, load in loaders.items()}


def _check_alike(domains: list[tuple[str, SampleSet]]) -> None:
    (first, model), *others = domains
    if unlabelled := [name for name, samples in domains if not (samples.classes or samples.masks)]:
        raise ValueError(
            f"A benchmark needs labels, and {name_some(unlabelled)} has none. Give "
            "it class folders, masks, or a manifest with either."
        )
    for name, samples in others:
        if samples.modality != model.modality:
            raise ValueError(
                f"Of {first} and {name}, one holds images and one audio. Keep one kind."
            )
        if bool(samples.masks) != bool(model.masks):
            raise ValueError(
                f"Of {first} and {name}, one has masks and one classes. Keep one kind."
            )
        if samples.masks and samples.channels != model.channels:
            raise ValueError(
                f"{first} has {len(model.ranges)} channel(s), and {name} has "
                f"{len(samples.ranges)}. Give every domain the same channels."
            )
        lacking = {name: set(model.classes) - set(samples.classes)}
        lacking[first] = set(samples.classes) - set(model.classes)
        faults = [f"{x} lacks {name_some(map(repr, sorted(y)))}" for x, y in lacking.items() if y]
        if faults:
            raise ValueError(
                f"The domains {first} and {name} have different classes: {'; '.join(faults)}. "
                "Give every domain the same class folders."
            )


def _check_labels(domains: list[SampleSet]) -> None:
    """Check that the masks of each domain have the same labels as those of the first, the source.

    Raise an error for a label that the source lacks, and warn of one that another domain lacks.
    """
    source, *others = domains
    for samples in others:
        extra, lacking = (
            [
                f"{label} is in {file} and not in {y.name}"
                for label, file in x.mask_classes.items()
                if file and not y.mask_classes[label]
            ]
            for x, y in ((samples, source), (source, samples))
        )
        message = (
            f"The masks of {source.name} and {samples.name} have different labels: "
            f"{name_some(extra + lacking, 6)}. Give each structure the same value everywhere."
        )
        if extra:
            raise ValueError(message)
        if lacking:
            warn_of_fit(message)
