"""Load and check a benchmark's experiments: each is a source domain with its target domains."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import torch
from torch import nn

from sdg_transforms._core.messages import name_some, unknown, warn_of_fit
from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks import task_for
from sdg_transforms.bench.tasks.base import Insertion, Task, TrainingData
from sdg_transforms.bench.unet import UNet
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts import LAYOUTS, Domains, Loader, own
from sdg_transforms.data.loading import settle_labels
from sdg_transforms.data.manifests import Columns
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.backbones import ImageNetwork, mixes_precision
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
        scored = {name: self._scored(x) for name, x in self.targets.items()}
        return {name: self.task.load(x, self.settings) for name, x in scored.items()}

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
        """Build the task's network on `device`, with the layers that a method inserts."""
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

    def _scored(self, target: SampleSet) -> SampleSet:
        """Select the samples of a target domain that will be scored."""
        groups = target.groups("patient")[_HALVES[self.settings.half]]
        if not groups:
            raise ValueError(f"{target.name} is too small to have two halves. Set half to all.")
        count = min(self.settings.test_samples or len(groups), len(groups))
        return target.subset(torch.cat([groups[n * len(groups) // count] for n in range(count)]))


def load_experiments(
    root: Path,
    settings: BenchSettings,
    columns: Columns | None = None,
    display: Progress | None = None,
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
    names = list(dict.fromkeys(settings.sources))
    return [_load_one(name, domains, settings, display or Progress(False)) for name in names]


def _load_one(
    name: str, domains: Domains, settings: BenchSettings, display: Progress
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
    require_labels(*sets)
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
    task = task_for(train)
    return Experiment(name, task, task.settings_for(settings, train), train, validation, tests)


def _load(loaders: dict[str, Loader]) -> dict[str, SampleSet]:
    return {name: replace(load(), name=name) for name, load in loaders.items()}


def require_labels(*sets: SampleSet) -> None:
    if names := name_some(x.name for x in sets if not (x.classes or x.masks)):
        raise ValueError(
            f"Training needs labels, and {names} has none. Give it class folders, masks, or a "
            "manifest with either."
        )


def _check_alike(source: SampleSet, other: SampleSet) -> None:
    """Check that a domain has the same kind of samples as the source, and the same labels."""
    both = f"{source.name} and {other.name}"
    if other.modality != source.modality:
        raise ValueError(f"Of {both}, one holds images and one audio. Keep one kind.")
    if bool(other.masks) != bool(source.masks):
        raise ValueError(f"Of {both}, one has masks and one classes. Keep one kind.")
    if other.masks and other.channels != source.channels:
        raise ValueError(
            f"{source.name} has {len(source.ranges)} channel(s), and {other.name} has "
            f"{len(other.ranges)}. Give every domain the same channels."
        )
    lacking = {other.name: set(source.classes) - set(other.classes)}
    lacking[source.name] = set(other.classes) - set(source.classes)
    if faults := [f"{x} lacks {name_some(map(repr, sorted(y)))}" for x, y in lacking.items() if y]:
        raise ValueError(
            f"The domains {both} have different classes: {'; '.join(faults)}. Give every domain "
            "the same class folders."
        )
    extra, missing = _labels_only_in(other, source), _labels_only_in(source, other)
    message = (
        f"The masks of {both} have different labels: {name_some(extra + missing, 6)}. Give each "
        "structure the same value everywhere."
    )
    if extra:
        raise ValueError(message)
    if missing:
        warn_of_fit(message)


def _labels_only_in(first: SampleSet, second: SampleSet) -> list[str]:
    files = {x: file for x, file in first.mask_classes.items() if not second.mask_classes[x]}
    return [f"{x} is in {file} and not in {second.name}" for x, file in files.items() if file]
