"""Run `tune`, which chooses an augmentation recipe from one domain's data."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.options import number
from sdg_transforms._core.seeding import seeded
from sdg_transforms._version import __version__
from sdg_transforms.bench.experiment import Experiment
from sdg_transforms.bench.results import digest
from sdg_transforms.bench.settings import BenchSettings, Model, Training
from sdg_transforms.bench.tasks import task_for
from sdg_transforms.bench.tuning import candidates
from sdg_transforms.bench.tuning.audio_shifts import AUDIO_FAMILIES
from sdg_transforms.bench.tuning.families import family_names, with_involved
from sdg_transforms.bench.tuning.image_shifts import IMAGE_FAMILIES
from sdg_transforms.bench.tuning.page import Tuning, preview
from sdg_transforms.bench.tuning.proxy import Proxy
from sdg_transforms.bench.tuning.search import Request, Search
from sdg_transforms.bench.tuning.state import TuningFolder
from sdg_transforms.bench.tuning.verdict import choose
from sdg_transforms.checkpoint.recipe import PAGE_FILE, PREVIEW_FILE, RECIPE_FILE
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.manifests import Columns
from sdg_transforms.samples.kinds.image import SMALL_SIDE
from sdg_transforms.training.backbones import TORCHVISION_RESNET
from sdg_transforms.training.progress import Progress

#: Larger data sets are subsampled, since the short training runs would not use all of them.
_MOST_TRAINING, _MOST_VALIDATION = 6000, 256
_PHOTO_PROXY = {
    "backbone": TORCHVISION_RESNET,
    "size": 64,
    "batch_size": 16,
    "learning_rate": 0.0002,
    "base": "crop",
}


def tune(
    data: Data,
    *,
    out: Source,
    expect: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    minutes: float = 10,
    max_source_drop: float = 2,
    columns: Columns | None = None,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Tuning:
    """Choose an augmentation for unseen domains, from one domain's data alone.

    It trains a small network with each candidate, and tests it under simulated shifts. The recipe
    that the manual recommends wins, unless it destroys the labels, changes something in `keep`,
    loses more than `max_source_drop`, or is beaten by more than the noise.

    Args:
        data: Images or audio, with classes or masks, in a folder, a manifest or a `Dataset`.
        out: The folder for the recipe, its report and its preview. The same call resumes.
        expect: Shifts that you foresee, such as "colour,blur". They make up two thirds of a score.
        keep: What the augmentation must not change, such as "colour". Names are as in `expect`.
        minutes: The time limit. The run ends sooner once every candidate has been tried.
        max_source_drop: The most points of accuracy or Dice to lose on your data, beyond noise.
        columns: A manifest's nonstandard column names, as in `{"label": "diagnosis"}`.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        overwrite: Replace another recipe, or another unfinished run, in `out`.
        progress: Show progress on standard error.
        **settings: Settings of `run_bench` for the small network, such as `backbone` or `size`.
    """
    start, display = time.monotonic(), Progress(progress)
    minutes = number("minutes", minutes, 0.01, 10_000)
    max_source_drop = number("max_source_drop", max_source_drop, 0, 100)
    valid = {"seed", *Model.model_fields, *Training.model_fields} - {"steps", "epochs"}
    if strays := settings.keys() - valid:
        raise ValueError(unknown("setting", min(strays), valid))
    chosen, folder = (
        BenchSettings.resolve(None, None, settings),
        TuningFolder(Path(out).expanduser()),
    )
    for names in (expect, keep):  # A misspelt name is refused before any data is read.
        family_names(names, IMAGE_FAMILIES | AUDIO_FAMILIES)
    samples = load_samples(
        data,
        chosen.sample_rate,
        display,
        columns,
        masks=True,
        ignore_index=chosen.ignore_index,
    )
    experiment = _experiment(samples, chosen)
    menu = menu_for(experiment)
    known = IMAGE_FAMILIES if samples.masks else menu.families
    request = Request(
        family_names(expect, menu.families),
        family_names(keep, known),
        float(max_source_drop),
        float(minutes),
    )
    if both := [x for x in request.expect if with_involved([x], menu.families) & set(request.keep)]:
        raise ValueError(
            f"The shift {both[0]} is expected, and changes what is to be kept. Leave one out."
        )
    identity = digest(
        asdict(request),
        experiment.settings.model_dump(mode="json"),
        samples.fingerprint,
        menu.candidates,
        __version__,
    )
    if not overwrite and (measured := folder.finished(identity)):
        display.say(f"Already done: {folder.out} holds this recipe.")
        return Tuning(Path(out), menu, request, measured, samples.rate)
    measured = folder.resume(identity, overwrite)
    proxy = Proxy(experiment, menu.families, pick_device(device))
    # On resuming, the time to read the data again does not count towards the limit.
    start = time.monotonic() - measured.seconds if measured.seconds else start
    Search(proxy, menu, request, measured, folder, display, start).run()
    measured.chosen, measured.reasons = choose(menu, request, measured)
    measured.reasons += _usage_notes(samples) if measured.chosen != candidates.NONE else []
    measured.image_options = {} if samples.rate else _image_options(samples)
    tuning = Tuning(Path(out), menu, request, measured, samples.rate)
    record = {"chosen": tuning.chosen, **asdict(request), "measurements": measured.model_dump()}
    config = proxy.recipe(tuning.chosen).config.model_copy(
        update={"tuning": record, "sample_rate": samples.rate}
    )
    folder.finish(
        {
            PREVIEW_FILE: preview(proxy, tuning.chosen, menu.default),
            PAGE_FILE: tuning.markdown(proxy).encode(),
            RECIPE_FILE: config.to_bytes(),
        }
    )
    return tuning


def menu_for(experiment: Experiment) -> candidates.Menu:
    if experiment.task.dense:
        return candidates.SCANS
    if size := experiment.settings.size:
        digits = size <= SMALL_SIDE and _is_grey(experiment.train)
        return candidates.DIGITS if digits else candidates.IMAGES
    return candidates.AUDIO


def _is_grey(samples: SampleSet) -> bool:
    some = (samples.read(n, None).content for n in range(0, len(samples), len(samples) // 16 + 1))
    return all(bool((x == x[:1]).all()) for x in some)


def _image_options(samples: SampleSet) -> dict[str, str | int]:
    """Find the `value_range` and `spatial_dims`, if any, that these images need in a recipe."""
    options: dict[str, str | int] = {}
    values = [value for bounds in samples.ranges for value in bounds] or [0]
    white = 255 if samples.read(0, None).content.dtype == torch.uint8 else 1
    if samples.masks or min(values) < 0 or max(values) > white:
        options["value_range"] = "auto"
    files = len({x.file for x in samples.masks}) or len(samples.groups("case"))
    if 2 * files <= len(samples):  # Each file gave several slices.
        options["spatial_dims"] = 3
    return options


def _usage_notes(samples: SampleSet) -> list[str]:
    if samples.masks:
        notes = [
            "Pass each image with its mask, as augment(image, mask), so no structure is erased."
        ]
        if "spatial_dims" in _image_options(samples):
            notes.append("If you train on 2D slices, leave spatial_dims out.")
        return notes
    if not samples.rate and len(samples.ranges) == 1:
        return ["Grey images stay grey. For the coloured views of the preview, put v2.RGB() first."]
    return []


def _balanced(samples: SampleSet, rows: Tensor) -> Tensor:
    """Repeat or trim the indices `rows` to equal counts per class, so rare classes are learned."""
    classes = [x for x in samples.by_class(rows) if len(x)]
    length = min(max(map(len, classes)), -(-_MOST_TRAINING // len(classes)))
    return torch.cat([x[torch.arange(length) % len(x)] for x in classes]).sort().values


def _experiment(samples: SampleSet, settings: BenchSettings) -> Experiment:
    if not (samples.classes or samples.masks):
        raise ValueError(
            f"Tuning needs labels, and {samples.name} has none. Give it class folders, masks, or a "
            "manifest with either."
        )
    if samples.masks and len(samples.groups("patient")) < 2:
        raise ValueError(f"{samples.name} has one patient, and validation needs another.")
    with seeded("tuning split", settings.seed):
        rows, held_out = samples.split(_MOST_VALIDATION)
    train, task = samples.subset(_balanced(samples, rows)), task_for(samples)
    if not task.dense and (task.settings_for(settings, train).size or 0) > SMALL_SIDE:
        settings = settings.with_defaults(**_PHOTO_PROXY)
    settings = task.settings_for(settings, train)
    return Experiment(samples.name, task, settings, train, samples.subset(held_out), {}, [])
