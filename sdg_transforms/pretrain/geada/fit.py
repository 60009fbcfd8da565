"""`fit_geada`: from images to a generator, a crop scorer and a classifier."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms.checkpoint.config import (
    ClassifierArchitecture,
    StyleModArchitecture,
    XCropArchitecture,
)
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.manifests import Columns
from sdg_transforms.pretrain.clusters import with_classes
from sdg_transforms.pretrain.geada import monitor, state
from sdg_transforms.pretrain.geada.classifier import Classifier, load_classifier
from sdg_transforms.pretrain.geada.distil import distil_scorer
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.training.backbones import CUSTOM, CustomBackbone, is_timm
from sdg_transforms.training.batches import BatchLoader, worker_count
from sdg_transforms.training.devices import pick_device, seeded_stage
from sdg_transforms.training.processes import ProcessGroup
from sdg_transforms.training.progress import Progress
from sdg_transforms.training.resuming import FitFolder, FitReport
from sdg_transforms.transforms.publishing import Publishable
from sdg_transforms.transforms.stylemod import StyleModAugment
from sdg_transforms.transforms.weights import Weights
from sdg_transforms.transforms.xcrop import XCrop

_MOST_HELD_OUT = 500


@dataclass(frozen=True)
class GEADAFit(Publishable):
    """`save_pretrained` and `push_to_hub` put all three in one checkpoint."""

    augment: StyleModAugment
    crop: XCrop
    classifier: Classifier

    def _parts(self) -> list[SavedNetwork]:
        classifier = SavedNetwork(
            self.classifier, self.classifier.architecture, self.augment.origin, {}
        )
        return [*self.augment._parts(), *self.crop._parts(), classifier]


def fit_geada(
    data: Data,
    *,
    backbone: str | nn.Module | None = None,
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
) -> GEADAFit:
    """Train the generator against a classifier, then distil the crop scorer from the classifier.

    The epoch that is kept has the lowest cross-entropy on held-out source images.

    Args:
        data: Images in a folder, a manifest or a `Dataset`, with or without classes.
        backbone: A name, or your own module from RGB images to features, which is trained in
            place. `docs/papers.md` says what it gets and may return.
        preset: "quick", or "paper-" and digits, cifar10, cifar100, pacs or officehome.
        config: A TOML file of settings, which replace the preset's.
        columns: A manifest's columns that lack their usual names, as in `{"label": "diagnosis"}`.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        workers: Processes that read the data; by default up to 8 beside a GPU, and else none.
        distributed: Under `torchrun`, share the work. Every process must then make this call.
        out: A folder for the checkpoint. Each epoch is saved there, and the same call resumes.
        overwrite: Replace GEADA weights, or another unfinished fit, in `out`.
        progress: Show progress and each epoch's result on standard error.
        **settings: `epochs`, `size`, `loss`, `seed` and the others of `docs/fitting.md`.
    """
    module = backbone if isinstance(backbone, nn.Module) else None
    if backbone is not None:
        settings["backbone"] = backbone if module is None else CUSTOM
    chosen = GEADASettings.resolve(preset, config, settings)
    processes = ProcessGroup.join(pick_device(device), distributed)
    device, workers = processes.device, worker_count(workers, processes)
    output = FitFolder(out, "geada", overwrite, processes)
    display = Progress(progress and processes.is_main)
    with seeded_stage(device, chosen.seed, "data"):
        samples = chosen.visible(load_samples(data, track=display.track, columns=columns))
        chosen = chosen.for_data(samples)
        custom = None if module is None else CustomBackbone.probe(module, chosen.size)
        # Weight counts tell one module from another, so that neither resumes the other's fit.
        counts = custom and torch.tensor([x.numel() for x in custom.module.parameters()])
        saved, report = output.resume(chosen, samples, counts)
        if output.is_done and output.folder:
            display.say(f"Already done: {output.folder} holds this very fit.")
            augment, cropper = (
                StyleModAugment.from_pretrained(output.folder),
                XCrop.from_pretrained(output.folder),
            )
            return GEADAFit(augment, cropper, load_classifier(output.folder, backbone=module))
        samples = with_classes(samples, Format(chosen.size), display.track)
        train, held_out = samples.split(_MOST_HELD_OUT)
        style, crop, projector = _architectures(chosen, samples.classes)
        generator = StyleModAugment.build_network(style)
        classifier = Classifier(projector, chosen.pretrained and not saved, custom)
        if custom and processes.size > 1:  # Each process built the module under its own seed.
            classifier.load_state_dict(processes.gather_objects([classifier.cpu().state_dict()])[0])
        loader = BatchLoader(partial(samples.batch, form=Format(chosen.size)), device, workers)
        loader.hold(len(samples))
        trainer = JointTrainer(generator, classifier, samples, loader, chosen, processes)
    display.say(
        f"Fitting {chosen.backbone} at {chosen.size} px on {processes.describe()}: "
        f"{len(train):,} images of {samples.describe_classes()}, and {len(held_out)} held out"
    )
    _train(trainer, train, held_out, saved, report, output, display)
    with seeded_stage(device, chosen.seed, "scorer"):
        scorer, divergences = distil_scorer(trainer, crop, train, held_out, display)
    display.say(
        "Crop scorer: KL divergence from the gradients {kl_scorer:.3f} (centre prior "
        "{kl_centre_prior:.3f}, uniform {kl_uniform:.3f})".format(**divergences)
    )
    outside = chosen.pretrained and is_timm(chosen.backbone)
    facts = {
        "size": chosen.size,
        "fit_digest": output.digest,
        "pretrained_network": f"timm/{chosen.backbone}" if outside else None,
    }
    style_origin = chosen.origin(samples, report=report, **facts)
    crop_origin = chosen.origin(samples, report=[divergences], **facts)
    classifier.mixed = False
    classifier.zero_grad()
    result = GEADAFit(
        StyleModAugment(weights=Weights(generator, style, style_origin), p=chosen.default_p),
        XCrop(chosen.size, weights=Weights(scorer, crop, crop_origin)),
        classifier.to(custom.device if custom else "cpu").eval(),
    )
    output.finish(result)
    return result


def _train(
    trainer: JointTrainer,
    train: Tensor,
    held_out: Tensor,
    saved: state.State,
    report: FitReport,
    output: FitFolder,
    display: Progress,
) -> None:
    """Run the epochs that `report` lacks, and leave the best one's weights in `trainer`."""
    settings, processes = trainer.settings, trainer.processes
    best = state.section("best", saved)
    if saved:
        display.say(f"Resuming with {len(report)} epoch(s) done")
        state.restore_training(trainer, saved)
    for epoch in range(len(report), settings.epochs):
        with seeded_stage(processes.device, settings.seed, "epoch", epoch):
            steps = -(-len(train) // settings.batch_size)
            batches = train[torch.randperm(len(train))].tensor_split(steps)
            trainer.train_epoch(epoch, batches, display.track(range(steps), f"Epoch {epoch + 1}"))
        with seeded_stage(processes.device, settings.seed, "evaluation"):
            report.append(
                {"epoch": epoch + 1} | processes.gather_objects([trainer.evaluate(held_out)])[0]
            )
            if output.folder and processes.is_main:
                monitor.write_preview(trainer, held_out[:6], output.folder, epoch + 1)
        if _best_epoch(report) == epoch + 1:
            best = state.network_state(trainer)
        output.keep(state.training_state(trainer) | state.prefixed("best", best), report)
        display.say(monitor.describe(report[-1], settings))
        monitor.warn_on_collapse(report[-1])
    display.say(f"Keeping epoch {_best_epoch(report)}")
    state.restore_networks(trainer, best)


def _best_epoch(report: FitReport) -> float:
    return min(report, key=lambda line: line["loss"])["epoch"]


def _architectures(
    settings: GEADASettings, classes: list[str]
) -> tuple[StyleModArchitecture, XCropArchitecture, ClassifierArchitecture]:
    crop = XCropArchitecture(
        width=16,
        thumbnail=min(settings.size, 64),
        grid=settings.crop_grid,
        quantile=settings.crop_quantile,
        temperature=settings.crop_temperature,
    )
    projector = ClassifierArchitecture(
        backbone=settings.backbone,
        size=settings.size,
        temperature=settings.sup_temperature,
        classes=classes,
    )
    return settings.generator_architecture(), crop, projector
