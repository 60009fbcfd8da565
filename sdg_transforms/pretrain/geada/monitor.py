"""Report on each epoch of a GEADA fit, with a line of metrics, warnings and a preview."""

import warnings
from pathlib import Path

import torch
from torch import Tensor

from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.messages import FitWarning
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.preview.training import epoch_preview
from sdg_transforms.training.resuming import EPOCHS_FOLDER


def describe(line: dict[str, float], settings: GEADASettings) -> str:
    return (
        f"Epoch {line['epoch']}/{settings.epochs}: cosine {line['cosine']:.2f} (gamma "
        f"{settings.gamma}), diversity {line['diversity']:.2f}, views correct "
        f"{line['view_accuracy']:.1%}, clean {line['accuracy']:.1%}"
    )


def warn_on_collapse(line: dict[str, float]) -> None:
    if line["diversity"] < 0.1:
        fault = "the views of an image hardly differ. Raise adv_weight"
    elif line["painting_accuracy"] < 0.7 * line["accuracy"]:
        fault = "many views lose their class. Raise gamma"
    else:
        return
    message = f"Collapse in epoch {line['epoch']}: {fault}, if it lasts."
    warnings.warn(message, FitWarning, stacklevel=3)


@torch.no_grad()
def write_preview(trainer: JointTrainer, indices: Tensor, folder: Path, epoch: int) -> None:
    """Save a PNG of the images at `indices` beside styled copies, in `folder`'s epochs folder.

    It shows the user's images, so it is not part of the checkpoint.
    """
    images, labels = next(trainer.stream([indices]))
    titles = [trainer.samples.classes[label] for label in labels.tolist()]
    png = epoch_preview(images, trainer.styled(images, 7), titles)
    (folder / EPOCHS_FOLDER).mkdir(parents=True, exist_ok=True)
    write_atomically(folder / EPOCHS_FOLDER / f"epoch-{epoch:03}.png", png)
