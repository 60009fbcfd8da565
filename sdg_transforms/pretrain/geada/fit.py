"""Fit GEADA on images: a style generator, a crop scorer and a classifier."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms._core.pictures import Row, Tile, grid_png
from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms.checkpoint.config import ClassifierArchitecture, XCropArchitecture
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable, Weights
from sdg_transforms.data.formats import Format
from sdg_transforms.data.loading import Data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.pretrain.backbones import CUSTOM, CustomBackbone, is_timm
from sdg_transforms.pretrain.batches import BatchLoader
from sdg_transforms.pretrain.clusters import with_classes
from sdg_transforms.pretrain.geada.classifier import Classifier, load_classifier
from sdg_transforms.pretrain.geada.distil import distil_scorer
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.pretrain.loop import Objective
from sdg_transforms.pretrain.resuming import EPOCHS_FOLDER, FitReport, State

_MOST_HELD_OUT = 500


@dataclass(frozen=True)
class GEADAFit(Publishable):
    """The transforms and classifier from `fit_geada`, which are saved and pushed together."""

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
    objective = JointObjective(chosen, module)
    return objective.fit(data, columns, device, workers, distributed, out, overwrite, progress)


class JointObjective(Objective[GEADASettings, GEADAFit]):
    """The GEADA fit, which trains a style generator and a classifier against each other."""

    name, part = "geada", "stylemod"

    def __init__(self, settings: GEADASettings, module: nn.Module | None) -> None:
        super().__init__(settings)
        self.module = module

    def other_inputs(self) -> Tensor | None:
        """Check the user's own backbone, and return its parameters' sizes, or None without one."""
        module = self.module
        self.custom = None if module is None else CustomBackbone.probe(module, self.settings.size)
        return self.custom and torch.tensor([x.numel() for x in self.custom.module.parameters()])

    def load(self, folder: Path) -> GEADAFit:
        augment, crop = StyleModAugment.from_pretrained(folder), XCrop.from_pretrained(folder)
        return GEADAFit(augment, crop, load_classifier(folder, backbone=self.module))

    def prepare(self, saved: State) -> None:
        settings, processes, form = self.settings, self.processes, Format(self.settings.size)
        self.samples = samples = with_classes(self.samples, form, self.display.track)
        self.rows, self.held_out = samples.split(_MOST_HELD_OUT)
        generator = StyleModAugment.build_network(settings.generator_architecture())
        architecture = ClassifierArchitecture(
            backbone=settings.backbone,
            size=settings.size,
            temperature=settings.sup_temperature,
            classes=samples.classes,
        )
        classifier = Classifier(architecture, settings.pretrained and not saved, self.custom)
        if self.custom and processes.size > 1:  # Each process built the module under its own seed.
            classifier.load_state_dict(processes.gather_objects([classifier.cpu().state_dict()])[0])
        loader = BatchLoader(partial(samples.batch, form=form), processes.device, self.workers)
        loader.hold(len(samples))
        self.trainer = JointTrainer(generator, classifier, samples, loader, settings, processes)

    def train(self, saved: State) -> Iterator[tuple[State, str]]:
        settings, trainer, report = self.settings, self.trainer, self.report
        self.display.say(
            f"Fitting {settings.backbone} at {settings.size} px on {self.processes.describe()}: "
            f"{len(self.rows):,} images of {self.samples.describe_classes()}, and "
            f"{len(self.held_out)} held out"
        )
        best = saved.get("best", {})
        if saved:
            self.display.say(f"Resuming with {len(report)} epoch(s) done")
            trainer.restore(saved)
        for epoch in range(len(report), settings.epochs):
            report.append(line := {"epoch": epoch + 1} | self._train_epoch(epoch))
            if _best_epoch(report) == epoch + 1:
                best = copy.deepcopy(trainer.networks.state_dict())
            yield (
                trainer.state() | {"best": best},
                (
                    f"Epoch {epoch + 1}/{settings.epochs}: cosine {line['cosine']:.2f} (gamma "
                    f"{settings.gamma}), diversity {line['diversity']:.2f}, views correct "
                    f"{line['view_accuracy']:.1%}, clean {line['accuracy']:.1%}"
                ),
            )
            _warn_on_collapse(line)
        self.display.say(f"Keeping epoch {_best_epoch(report)}")
        trainer.networks.load_state_dict(best)

    def _write_preview(self, folder: Path, epoch: int) -> None:
        """Save held-out images beside their views. This is never part of the checkpoint."""
        images, labels = next(self.trainer.stream([self.held_out[:6]]))
        rows = [
            Row(
                self.samples.classes[label],
                [Tile("input", image), *(Tile("view", x) for x in views)],
            )
            for image, views, label in zip(
                images, self.trainer.styled(images, 7), labels, strict=True
            )
        ]
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / f"epoch-{epoch:03}.png", grid_png(rows))

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        """Train for one epoch, save its preview, and return its held-out measurements."""
        settings, processes, trainer = self.settings, self.processes, self.trainer
        with seeded_stage(processes.device, settings.seed, "epoch", epoch):
            steps = range(-(-len(self.rows) // settings.batch_size))
            batches = self.rows[torch.randperm(len(self.rows))].tensor_split(len(steps))
            trainer.train_epoch(epoch, batches, self.display.track(steps, f"Epoch {epoch + 1}"))
        with seeded_stage(processes.device, settings.seed, "evaluation"):
            line = processes.gather_objects([trainer.evaluate(self.held_out)])[0]
            if self.output.folder and processes.is_main:
                self._write_preview(self.output.folder / EPOCHS_FOLDER, epoch + 1)
        return line

    def result(self) -> GEADAFit:
        settings, trainer, classifier = self.settings, self.trainer, self.trainer.classifier
        crop = XCropArchitecture(
            width=16,
            thumbnail=min(settings.size, 64),
            grid=settings.crop_grid,
            quantile=settings.crop_quantile,
            temperature=settings.crop_temperature,
        )
        with seeded_stage(self.processes.device, settings.seed, "scorer"):
            scorer, divergences = distil_scorer(
                trainer, crop, self.rows, self.held_out, self.display
            )
        self.display.say(
            "Crop scorer: KL divergence from the gradients {kl_scorer:.3f} (centre prior "
            "{kl_centre_prior:.3f}, uniform {kl_uniform:.3f})".format(**divergences)
        )
        outside = settings.pretrained and is_timm(settings.backbone)
        network = f"timm/{settings.backbone}" if outside else None
        origin = partial(self.origin, size=settings.size, pretrained_network=network)
        styles = Weights(trainer.generator, settings.generator_architecture(), origin())
        classifier.mixed = False
        classifier.zero_grad()
        return GEADAFit(
            StyleModAugment(weights=styles, p=settings.default_p),
            XCrop(settings.size, weights=Weights(scorer, crop, origin(report=[divergences]))),
            classifier.to(self.custom.device if self.custom else "cpu").eval(),
        )


def _warn_on_collapse(line: dict[str, float]) -> None:
    if line["diversity"] < 0.1:
        fault = "the views of an image hardly differ. Raise adv_weight"
    elif line["painting_accuracy"] < 0.7 * line["accuracy"]:
        fault = "many views lose their class. Raise gamma"
    else:
        return
    warn_of_fit(f"Collapse in epoch {line['epoch']}: {fault}, if it lasts.")


def _best_epoch(report: FitReport) -> float:
    return min(report, key=lambda line: line["loss"])["epoch"]
