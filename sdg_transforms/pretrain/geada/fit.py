"""Fit GEADA on images: a style generator, a crop scorer and a classifier."""

import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.imaging import zoom
from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms._core.previews import grid_png, picture_row
from sdg_transforms.checkpoint.config import XCropArchitecture
from sdg_transforms.checkpoint.weights import Publishable, SavedNetwork, Weights
from sdg_transforms.data.loading import Data
from sdg_transforms.geada.crop.saliency import PAPER_VIEWS, keep_salient, patch_logits, thumbnail
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.pretrain.loop import EPOCHS_FOLDER, Run, optimizer_step
from sdg_transforms.pretrain.networks import CUSTOM, Classifier, CustomBackbone, load_classifier

_MOST_IMAGES = 768
_BATCH = 32


@dataclass(frozen=True)
class GEADAFit(Publishable):
    """The transforms and classifier from `fit_geada`, which are saved and pushed together."""

    augment: StyleModAugment
    crop: XCrop
    classifier: Classifier

    def _parts(self) -> list[SavedNetwork]:
        classifier = self.classifier, self.classifier.architecture, self.augment.origin
        return [*self.augment._parts(), *self.crop._parts(), (*classifier, {}, None)]


def fit_geada(data: Data, *, backbone: str | nn.Module | None = None, **options: Any) -> GEADAFit:
    """Fit a `StyleModAugment` adversarially with a classifier, then an `XCrop` from its saliency.

    The weights come from the epoch with the lowest cross-entropy on held-out images.

    Args:
        data: Images in a folder, a manifest or a `Dataset`, with or without classes.
        backbone: The classifier's network: a name, or your own module from RGB images to features,
            which is trained in place. `docs/methods.md` gives its inputs and outputs.
        **options: `out`, `device` and the other keywords of `sdg_transforms.pretrain`, and settings
            such as `epochs`. The presets are "paper-{digits,cifar10,cifar100,pacs,officehome}".
    """
    module = backbone if isinstance(backbone, nn.Module) else None
    run = Run("geada", GEADASettings, backbone=backbone if module is None else CUSTOM, **options)
    run.read(data)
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

    from_timm = not custom and hasattr(trainer.classifier.backbone, "pretrained_cfg")
    outside = f"timm/{chosen.backbone}" if chosen.pretrained and from_timm else None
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
    run.announce(f"{settings.backbone} at {settings.size} px", trainer.samples, trainer.held_out)
    if report:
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
        captioned = {"input": image} | {f"view {n}": x for n, x in enumerate(views, 1)}
        rows.append(picture_row(trainer.samples.classes[label], captioned))
    write_atomically(path, grid_png(rows))


def warn_on_collapse(line: dict[str, float]) -> None:
    collapse = f"Collapse in epoch {line['epoch']}"
    if line["diversity"] < 0.1:
        warn_of_fit(f"{collapse}: an image's views hardly differ. Raise adv_weight, if it lasts.")
    elif line["painting_accuracy"] < 0.7 * line["accuracy"]:
        warn_of_fit(f"{collapse}: many views lose their class. Raise gamma, if it lasts.")


def distil_scorer(trainer: JointTrainer) -> tuple[nn.Module, XCropArchitecture, dict[str, float]]:
    settings, display, steps = trainer.settings, trainer.display, trainer.settings.scorer_steps
    shared = {x: getattr(settings, f"crop_{x}") for x in ("grid", "quantile", "temperature")}
    architecture = XCropArchitecture(width=16, thumbnail=min(settings.size, 64), **shared)
    images, maps = _attribute(trainer, architecture.thumbnail, trainer.rows[:_MOST_IMAGES])
    test_images, test_maps = _attribute(trainer, architecture.thumbnail, trainer.held_out)
    scorer = XCrop.build_network(architecture).to(trainer.processes.device)
    optimiser = torch.optim.AdamW(scorer.parameters(), 0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def target(saliency: Tensor) -> Tensor:
        return patch_logits(saliency[:, 0], architecture.grid, architecture.temperature).softmax(1)

    for _ in display.track(range(steps), "Crop scorer"):
        rows = torch.randint(len(images), (_BATCH,))
        moved_images, moved_maps = _moved(images[rows], maps[rows])
        loss = _divergence(target(moved_maps), scorer(moved_images))
        optimizer_step(loss, optimiser, 1.0, "the crop scorer")
        schedule.step()
    prior = target(maps).mean(0).log()
    with torch.no_grad():
        scores = torch.cat([scorer(batch) for batch in test_images.split(_BATCH)])
    rivals = {"scorer": scores, "centre_prior": prior, "uniform": 0 * prior}
    report = {f"kl_{name}": _divergence(target(test_maps), x).item() for name, x in rivals.items()}
    figures = ", ".join(f"{name} {report[f'kl_{name}']:.3f}" for name in rivals)
    display.say(f"Crop scorer's KL divergence from the gradients: {figures}")
    return scorer, architecture, report


def _attribute(trainer: JointTrainer, side: int, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Compute thumbnails (N, 3, s, s) and saliency maps (N, 1, s, s) of the images at `indices`."""
    thumbnails, maps = [], []
    batches = indices.split(_BATCH)
    tracked = trainer.display.track(batches, "Attribution")
    for _, (images, labels) in zip(tracked, trainer.stream(batches), strict=True):
        gradients = trainer.saliency(images, labels, PAPER_VIEWS)
        thumbnails.append(thumbnail(images, side))
        maps.append(
            thumbnail(keep_salient(gradients, trainer.settings.crop_quantile)[:, None], side)
        )
    return torch.cat(thumbnails), torch.cat(maps)


def _moved(images: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Flip a batch and its saliency maps at random, and shrink and shift a quarter of the pairs.

    Most data sets centre their subjects, but the scorer must also find those that are not centred.
    """
    if torch.rand(()) < 0.5:
        images, maps = images.flip(-1), maps.flip(-1)
    count = len(images) // 4
    side = torch.empty(count, 1).uniform_(1.5, 4)
    place = (2 * torch.rand(count, 2) - 0.5).clamp(0, 1)  # Often against an edge.
    boxes = torch.cat([(1 - side) * place, side, side], dim=1)
    background = images[:count, :, :1].mean((2, 3), keepdim=True)
    shrunk = zoom(images[:count] - background, boxes, "zeros") + background
    shrunk_maps = zoom(maps[:count], boxes, "zeros")
    return torch.cat([shrunk, images[count:]]), torch.cat([shrunk_maps, maps[count:]])


def _divergence(q: Tensor, logits: Tensor) -> Tensor:
    return F.kl_div(logits.log_softmax(-1).expand_as(q), q, reduction="batchmean")
