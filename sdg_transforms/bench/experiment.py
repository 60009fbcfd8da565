"""Load and check a benchmark's experiments: each is a source domain with its target domains."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import torch
from torch import nn

from sdg_transforms._core.messages import name_some, unknown, warn_of_fit
from sdg_transforms._core.randomness import seeded
from sdg_transforms.bench.classification import AudioClassification, ImageClassification
from sdg_transforms.bench.segmentation import Segmentation, UNet
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import Insertion, Task, TrainingData
from sdg_transforms.data.dataset import Columns, SampleSet
from sdg_transforms.data.layouts import LAYOUTS, Domains, own
from sdg_transforms.data.loading import settle_labels
from sdg_transforms.data.progress import QUIET, Progress
from sdg_transforms.pretrain.networks import ImageNetwork, mixes_precision
from sdg_transforms.slnp.norms import insert_after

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
        training = self.task.load(self.train, self.task.stored(self.train, self.settings))
        return training, self.task.load(self.validation, self.settings)

    @cached_property
    def target_tensors(self) -> dict[str, TrainingData]:
        return {x: self.task.load(self._scored(y), self.settings) for x, y in self.targets.items()}

    def _scored(self, target: SampleSet) -> SampleSet:
        if not (groups := target.groups("patient")[_HALVES[self.settings.half]]):
            raise ValueError(f"{target.name} is too small to have two halves. Set half to all.")
        count = min(self.settings.test_samples or len(groups), len(groups))
        return target.subset(torch.cat([groups[n * len(groups) // count] for n in range(count)]))

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        targets = {f"target {name}": x.fingerprint for name, x in self.targets.items()}
        source = {"train": self.train.fingerprint, "validation": self.validation.fingerprint}
        if (size := self.task.stored(self.train, self.settings).size) != self.settings.size:
            source["cropped from"] = f"{size} px"
        return source | targets | self.task.feeding

    def network(
        self, device: torch.device, insertions: Sequence[Insertion] = (), pretrained: bool = True
    ) -> nn.Module:
        settings, classes = self.settings, len(self.train.classes or self.train.mask_classes)
        model = self.task.network(settings, classes, pretrained and settings.pretrained)
        layers: dict[str, nn.Sequential] = defaultdict(nn.Sequential)
        for site, make in insertions:
            for name, channels in self.task.sites(model, settings.backbone)[site].items():
                layers[name].append(make(channels))
        for name, inserted in layers.items():
            insert_after(model, name, inserted)
        if isinstance(model, ImageNetwork | UNet):
            # A CPU without these instructions emulates bfloat16, many times slower than float32.
            emulated = device.type == "cpu" and not torch.cpu._is_avx512_bf16_supported()
            model.mixed = mixes_precision(settings.mixed_precision, device) and not emulated
        return model.to(device)


def load_experiments(
    root: Path, settings: BenchSettings, columns: Columns | None = None, display: Progress = QUIET
) -> list[Experiment]:
    if settings.layout not in LAYOUTS:
        raise ValueError(unknown("layout", settings.layout, LAYOUTS))
    domains = own(root, columns) if columns else LAYOUTS[settings.layout](root)
    if not settings.sources:
        raise ValueError(f"Name the training domain with --source: {name_some(domains.sources)}.")
    targets = {name for group in (domains.targets, *domains.targets_of.values()) for name in group}
    for names, known in ((settings.sources, set(domains.sources)), (settings.targets, targets)):
        if invalid := [name for name in names if name not in known]:
            hint = " For several, repeat --source." if "," in invalid[0] else ""
            raise ValueError(unknown("domain", invalid[0], known) + hint)
    return [_load(name, domains, settings, display) for name in dict.fromkeys(settings.sources)]


def _load(name: str, domains: Domains, settings: BenchSettings, display: Progress) -> Experiment:
    if settings.leave_one_out:
        sources = {key: load for key, load in domains.sources.items() if key != name}
        targets, name = {name: domains.targets[name]}, f"all but {name}"
    else:
        sources = {name: domains.sources[name]}
        known = domains.targets_of.get(name, domains.targets)
        targets = {key: known[key] for key in settings.targets or known if key in known}
    if not targets:
        raise ValueError(f"{name} is the source, so it cannot be the only target. Name another.")
    parts = {key: replace(load(), name=key) for key, load in sources.items()}
    tests = {key: replace(load(), name=key) for key, load in targets.items() if not settings.drift}
    given = {key: x for key in parts if (x := domains.validation(key)) is not None}
    given = {key: replace(x, name=f"{key} (validation)") for key, x in given.items()}
    sets = settle_labels([*parts.values(), *tests.values(), *given.values()], settings.ignore_index)
    for samples in sets:
        display.report(samples)
    task, *_ = map(task_for, sets)  # This refuses any set without labels.
    for samples in sets[1:]:
        _check_alike(sets[0], samples)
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
    return Experiment(name, task, task.settings_for(settings, train), train, validation, tests)


def task_for(samples: SampleSet) -> Task:
    if samples.masks:
        return Segmentation()
    if not samples.classes:
        fix = "Give it class folders, masks, or a manifest with either."
        raise ValueError(f"Training needs labels, and {samples.name} has none. {fix}")
    return AudioClassification() if samples.rate else ImageClassification()


def _check_alike(source: SampleSet, other: SampleSet) -> None:
    """Check that a domain has the same kind of samples as the source, and the same labels."""
    both = f"{source.name} and {other.name}"
    if other.modality != source.modality:
        raise ValueError(f"Of {both}, one holds images and one audio. Keep one kind.")
    if bool(other.masks) != bool(source.masks):
        raise ValueError(f"Of {both}, one has masks and one classes. Keep one kind.")
    if other.masks and other.channels != source.channels:
        counts = f"{len(source.ranges)} and {len(other.ranges)}"
        raise ValueError(f"{both} have {counts} channel(s). Give every domain the same channels.")
    lacking = {other.name: set(source.classes) - set(other.classes)}
    lacking[source.name] = set(other.classes) - set(source.classes)
    if faults := [f"{x} lacks {name_some(map(repr, sorted(y)))}" for x, y in lacking.items() if y]:
        fix = "Give every domain the same class folders."
        raise ValueError(f"The domains {both} have different classes: {'; '.join(faults)}. {fix}")
    for first, second in ((other, source), (source, other)):
        held = [(x, file) for x, file in first.mask_classes.items() if not second.mask_classes[x]]
        if only := name_some((f"{x} is in {y} and not in {second.name}" for x, y in held if y), 6):
            fault = f"The masks of {both} have different labels: {only}."
            if first is other:
                raise ValueError(f"{fault} Give each structure the same value everywhere.")
            warn_of_fit(f"{fault} Check that each structure has the same value everywhere.")
