"""`fit_stylemod`: from images, with or without labels, to a generator and a subject finder."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from sdg_transforms.checkpoint.config import Origin, XCropArchitecture
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.manifests import Columns
from sdg_transforms.nn.subject.finder import THUMBNAIL, SubjectFinder
from sdg_transforms.nn.xcrop.scorer import SubjectScorer
from sdg_transforms.pretrain.stylemod.finder import Lessons, distil_finder
from sdg_transforms.pretrain.stylemod.measuring import by_borders, by_features
from sdg_transforms.pretrain.stylemod.objective import Measures, generator_loss
from sdg_transforms.pretrain.stylemod.settings import StyleModSettings
from sdg_transforms.pretrain.stylemod.teacher import TEACHER, TEACHER_SIDE, Teacher
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.training.batches import BatchLoader, worker_count
from sdg_transforms.training.devices import pick_device, seeded_stage
from sdg_transforms.training.optimisation import cosine_schedule, optimizer_step
from sdg_transforms.training.processes import ProcessGroup
from sdg_transforms.training.progress import Progress
from sdg_transforms.training.resuming import FitFolder
from sdg_transforms.transforms.publishing import Publishable
from sdg_transforms.transforms.stylemod import StyleModAugment
from sdg_transforms.transforms.weights import Weights
from sdg_transforms.transforms.xcrop import XCrop

_MOST_HELD_OUT = 64
#: The teacher labels no more images than this, since their features are kept in memory.
_MOST_LESSONS = 10_000
#: The generator is saved after this many steps, so that a killed fit resumes.
_SAVE_EVERY = 50
_CROP = XCropArchitecture(
    width=16, thumbnail=THUMBNAIL, grid=8, quantile=0.75, temperature=0.5, subject=True
)


@dataclass(frozen=True)
class StyleModFit(Publishable):
    """`save_pretrained` and `push_to_hub` put both in one checkpoint."""

    augment: StyleModAugment
    #: None unless the generator has a subject finder.
    crop: XCrop | None

    def _parts(self) -> list[SavedNetwork]:
        return [*self.augment._parts(), *(self.crop._parts() if self.crop else [])]


def fit_stylemod(
    data: Data,
    *,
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
) -> StyleModFit:
    """Train the generator as the `photos` weights were or, given masks, as `scans` were.

    Without masks, a pretrained network's features say what is content. With them, their borders do.

    Args:
        data: Images in any form that `fit_slnp` takes. Their classes are not used.
        preset: "quick".
        config: A TOML file of settings, which replace the preset's.
        columns: A manifest's columns that lack their usual names, as in `{"label": "diagnosis"}`.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        workers: Processes that read the data; by default up to 8 beside a GPU, and else none.
        distributed: Under `torchrun`, every process makes the same fit, and one writes it.
        out: A folder for the checkpoint. Progress is saved there, and the same call resumes.
        overwrite: Replace StyleMod weights, or another unfinished fit, in `out`.
        progress: Show progress and the result on standard error.
        **settings: `steps`, `finder`, `seed` and the others of `docs/fitting.md`.
    """
    chosen = StyleModSettings.resolve(preset, config, settings)
    processes = ProcessGroup.join(pick_device(device), distributed)
    device, workers = processes.device, worker_count(workers, processes)
    output, display = (
        FitFolder(out, "stylemod", overwrite, processes),
        Progress(progress and processes.is_main),
    )
    with seeded_stage(device, chosen.seed, "data"):
        samples = load_samples(data, None, display.track, columns, masks=chosen.use_labels)
        samples = chosen.visible(samples)
        chosen = chosen.for_data(samples)
        saved, report = output.resume(chosen, samples)
        if output.is_done and output.folder:
            display.say(f"Already done: {output.folder} holds this very fit.")
            crop = XCrop.from_pretrained(output.folder) if chosen.subject == "finder" else None
            return StyleModFit(StyleModAugment.from_pretrained(output.folder), crop)
        train, held_out = samples.split(_MOST_HELD_OUT)
        architecture = chosen.generator_architecture()
        generator = StyleModAugment.build_network(architecture).to(device)
        measuring = by_borders if samples.masks else by_features
        loader, measured = measuring(samples, train, chosen, device, workers)
    display.say(
        f"Fitting at {chosen.size} px on {device}: {len(train):,} images, "
        f"and {len(held_out)} held out"
    )
    finder_origin = None
    if chosen.subject == "finder" and chosen.finder != "distil":
        generator.finder, finder_origin = _stored_finder(chosen.finder)
    elif chosen.subject == "finder":
        finder_origin = chosen.origin(samples, size=THUMBNAIL, pretrained_network=TEACHER)
        if not saved:
            with seeded_stage(device, chosen.seed, "finder"):
                generator.finder = _distilled(samples, chosen, device, workers, display)
    generator.to(device).load_state_dict(saved or generator.state_dict())

    def record(step: int) -> None:
        with seeded_stage(device, chosen.seed, "evaluation"), torch.no_grad():
            rows = [
                [x.mean() for x in measured(generator, batch)]
                for batch in loader.stream(held_out.split(8))
            ]
        report.append(
            {"step": step}
            | dict(zip(Measures._fields, torch.tensor(rows).mean(0).tolist(), strict=True))
        )
        output.keep(generator.state_dict(), report)
        display.say(
            "Step {step}: style distance {distance:.2f}, coverage {coverage:.2f}, "
            "content {content:.2f}".format(**report[-1])
        )

    if not report:
        record(0)
    weights = [x for name, x in generator.named_parameters() if not name.startswith("finder.")]
    while chosen.train_generator and (first := int(report[-1]["step"])) < chosen.steps:
        steps = range(first, min(first + _SAVE_EVERY, chosen.steps))
        # Each stretch starts Adam anew, so the weights are all that a resumed fit needs.
        optimiser = torch.optim.Adam(weights, chosen.learning_rate, betas=(0.5, 0.95))
        schedule = cosine_schedule(optimiser, chosen.steps, 0.03, first)
        with seeded_stage(device, chosen.seed, "steps", first):
            batches = [train[torch.randperm(len(train))[: chosen.batch_size]] for _ in steps]
            for step, images in zip(
                display.track(steps, "Generator"), loader.stream(batches), strict=True
            ):
                loss = generator_loss(
                    measured(generator, images), chosen.content_weight, chosen.coverage_weight
                )
                optimizer_step(loss, optimiser, 1.0, f"the generator, at step {step + 1},")
                schedule.step()
        record(steps.stop)
    outside = [
        chosen.backbone if chosen.pretrained and not samples.masks else None,
        finder_origin.pretrained_network if finder_origin else None,
    ]
    networks = ", ".join(filter(None, outside)) or None
    origin = chosen.origin(
        samples,
        size=chosen.size,
        report=report,
        pretrained_network=networks,
        fit_digest=output.digest,
    )
    crop = _subject_crop(generator.finder, finder_origin) if finder_origin else None
    result = StyleModFit(
        StyleModAugment(weights=Weights(generator, architecture, origin), p=chosen.default_p), crop
    )
    output.finish(result)
    return result


def _stored_finder(source: str) -> tuple[SubjectFinder, Origin]:
    crop = XCrop.from_pretrained(source)
    if not isinstance(scorer := crop.weights.network, SubjectScorer):
        raise ValueError(f'{source} holds no subject finder. Set finder to "photos" or "distil".')
    return scorer.finder, crop.origin


def _distilled(
    samples: SampleSet,
    settings: StyleModSettings,
    device: torch.device,
    workers: int,
    display: Progress,
) -> SubjectFinder:
    teacher, batches = Teacher(device), torch.randperm(len(samples))[:_MOST_LESSONS].split(8)
    loader = BatchLoader(partial(samples.batch, form=Format(TEACHER_SIDE)), device, workers)
    tracked = zip(display.track(batches, "Teacher"), loader.stream(batches), strict=True)
    lessons = Lessons.of((images, *teacher(images)) for _, images in tracked)
    track = partial(display.track, description="Subject finder")
    return distil_finder(lessons, _CROP.width, range(settings.finder_steps), track)


def _subject_crop(finder: nn.Module, origin: Origin) -> XCrop:
    scorer = XCrop.build_network(_CROP)
    scorer.finder = copy.deepcopy(finder)
    return XCrop(224, weights=Weights(scorer, _CROP, origin))
