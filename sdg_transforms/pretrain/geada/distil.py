"""Train XCrop's small scorer network to predict which patches the classifier looks at."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import zoom
from sdg_transforms.checkpoint.config import XCropArchitecture
from sdg_transforms.geada.crop.saliency import ATTRIBUTION_VIEWS, keep_salient, patch_logits
from sdg_transforms.geada.crop.scorer import thumbnail
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.pretrain.optimisation import optimizer_step

_MOST_IMAGES = 768
_BATCH = 32


def distil_scorer(trainer: JointTrainer) -> tuple[nn.Module, XCropArchitecture, dict[str, float]]:
    """Train a scorer, and measure the held-out KL divergence of it and of two fixed maps."""
    settings, display, steps = trainer.settings, trainer.display, trainer.settings.scorer_steps
    architecture = XCropArchitecture(
        width=16,
        thumbnail=min(settings.size, 64),
        grid=settings.crop_grid,
        quantile=settings.crop_quantile,
        temperature=settings.crop_temperature,
    )
    images, maps = _attribute(trainer, architecture, trainer.rows[:_MOST_IMAGES])
    test_images, test_maps = _attribute(trainer, architecture, trainer.held_out)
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
    display.say(
        "Crop scorer: KL divergence from the gradients {kl_scorer:.3f} (centre prior "
        "{kl_centre_prior:.3f}, uniform {kl_uniform:.3f})".format(**report)
    )
    return scorer, architecture, report


def _attribute(
    trainer: JointTrainer, architecture: XCropArchitecture, indices: Tensor
) -> tuple[Tensor, Tensor]:
    """Compute thumbnails (N, 3, s, s) and saliency maps (N, 1, s, s) of the images at `indices`."""
    thumbnails, maps = [], []
    batches = indices.split(_BATCH)
    tracked = trainer.display.track(batches, "Attribution")
    for _, (images, labels) in zip(tracked, trainer.stream(batches), strict=True):
        gradients = trainer.saliency(images, labels, ATTRIBUTION_VIEWS)
        saliency = keep_salient(gradients, architecture.quantile)
        thumbnails.append(thumbnail(images, architecture.thumbnail))
        maps.append(thumbnail(saliency[:, None], architecture.thumbnail))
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
