"""Fit GEADA on images: a style generator, a crop scorer and a classifier."""

import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms._core.pictures import Row, Tile, grid_png
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable, Weights
from sdg_transforms.data.loading import Data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.pretrain.backbones import CUSTOM, CustomBackbone, is_timm
from sdg_transforms.pretrain.geada.classifier import Classifier, load_classifier
from sdg_transforms.pretrain.geada.distil import distil_scorer
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.pretrain.loop import EPOCHS_FOLDER, Run


@dataclass(frozen=True)
class GEADAFit(Publishable):
    """The transforms and classifier from `fit_geada`, which are saved and pushed together."""

    augment: StyleModAugment
    crop: XCrop
    classifier: Classifier

    def _parts(self) -> list[SavedNetwork]:
        architecture, origin = self.classifier.architecture, self.augment.origin
        classifier = SavedNetwork(self.classifier, architecture, origin, {})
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
    """Fit a `StyleModAugment` adversarially with a classifier, then an `XCrop` from its saliency.

    The weights come from the epoch with the lowest cross-entropy on held-out images.

    Args:
        data: Images in a folder, a manifest or a `Dataset`, with or without classes.
        backbone: The classifier's network: a name, or your own module from RGB images to features,
            which is trained in place. `docs/methods.md` gives its inputs and outputs.
        preset: "quick", or "paper-X", where X is digits, cifar10, cifar100, pacs or officehome.
        config: A TOML file of settings, which override the preset's.
        columns: A manifest's nonstandard column names, as in `{"label": "diagnosis"}`.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        workers: The number of data-loading processes; by default up to 8 with a GPU, and else 0.
        distributed: Under `torchrun`, share the work. Every process must then make this call.
        out: A folder for the checkpoint. Each epoch is saved there, and the same call resumes.
        overwrite: Replace GEADA weights, or another unfinished fit, in `out`.
        progress: Show progress and each epoch's result on standard error.
        **settings: `epochs`, `size`, `loss`, `seed` or any other setting in `docs/api.md`.
    """
    module = backbone if isinstance(backbone, nn.Module) else None
    if backbone is not None:
        settings["backbone"] = backbone if module is None else CUSTOM
    chosen = GEADASettings.resolve(preset, config, settings)
    run = Run("geada", chosen, device, workers, distributed, out, overwrite, progress)
    run.read(data, columns=columns)
    chosen = run.settings
    custom = None if module is None else CustomBackbone.probe(module, chosen.size)
    if folder := run.resume([x.numel() for x in custom.module.parameters()] if custom else ""):
        augment, crop = StyleModAugment.from_pretrained(folder), XCrop.from_pretrained(folder)
        return GEADAFit(augment, crop, load_classifier(folder, backbone=module))
    with run.seeded("data"):
        trainer = JointTrainer(run, custom)
    _train_epochs(run, trainer)
    with run.seeded("scorer"):
        scorer, architecture, divergences = distil_scorer(trainer)

    outside = f"timm/{chosen.backbone}" if chosen.pretrained and is_timm(chosen.backbone) else None
    origin = partial(run.origin, size=chosen.size, pretrained_network=outside)
    styles = Weights(trainer.generator, chosen.generator_architecture(), origin())
    augment = StyleModAugment(weights=styles, p=chosen.default_p)
    crop = XCrop(chosen.size, weights=Weights(scorer, architecture, origin(report=[divergences])))
    classifier = trainer.classifier.to(custom.device if custom else "cpu").eval()
    classifier.mixed = False
    classifier.zero_grad()
    run.finish(fit := GEADAFit(augment, crop, classifier))
    return fit


def _train_epochs(run: Run[GEADASettings], trainer: JointTrainer) -> None:
    """Train the remaining epochs, and leave the trainer with the weights of the best one."""
    settings, report, processes = run.settings, run.report, run.processes
    run.display.say(
        f"Fitting {settings.backbone} at {settings.size} px on {processes.describe()}: "
        f"{len(trainer.rows):,} images of {trainer.samples.describe_classes()}, and "
        f"{len(trainer.held_out)} held out"
    )
    if report:
        run.display.say(f"Resuming with {len(report)} epoch(s) done")
        trainer.restore(run.saved)
    best = run.saved.get("best", {})
    for epoch in range(len(report), settings.epochs):
        with run.seeded("epoch", epoch):
            trainer.train_epoch(epoch)
        with run.seeded("evaluation"):
            line = {"epoch": epoch + 1} | processes.gather_objects([trainer.evaluate()])[0]
            if run.folder and processes.is_main:
                _write_preview(trainer, run.folder / EPOCHS_FOLDER / f"epoch-{epoch + 1:03}.png")
        if all(line["loss"] < earlier["loss"] for earlier in report):
            best = copy.deepcopy(trainer.networks.state_dict())
        report.append(line)
        summary = (
            f"Epoch {epoch + 1}/{settings.epochs}: cosine {line['cosine']:.2f} (gamma "
            f"{settings.gamma}), diversity {line['diversity']:.2f}, views correct "
            f"{line['view_accuracy']:.1%}, clean {line['accuracy']:.1%}"
        )
        run.save_stage(trainer.state() | {"best": best}, summary)
        warn_on_collapse(line)
    run.display.say(f"Keeping epoch {min(report, key=lambda line: line['loss'])['epoch']}")
    trainer.networks.load_state_dict(best)


def _write_preview(trainer: JointTrainer, path: Path) -> None:
    """Save held-out images beside their views. This is never part of the checkpoint."""
    images, labels = next(trainer.stream([trainer.held_out[:6]]))
    rows = []
    for image, views, label in zip(images, trainer.styled(images, 7), labels, strict=True):
        tiles = [Tile("input", image), *(Tile("view", x) for x in views)]
        rows.append(Row(trainer.samples.classes[label], tiles))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, grid_png(rows))


def warn_on_collapse(line: dict[str, float]) -> None:
    collapse = f"Collapse in epoch {line['epoch']}"
    if line["diversity"] < 0.1:
        warn_of_fit(f"{collapse}: an image's views hardly differ. Raise adv_weight, if it lasts.")
    elif line["painting_accuracy"] < 0.7 * line["accuracy"]:
        warn_of_fit(f"{collapse}: many views lose their class. Raise gamma, if it lasts.")
