"""Choose the MMD thresholds from the distances between a data set's classes."""

import warnings

import torch
from torch import Tensor

from sdg_transforms._core.messages import FitWarning
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.slnp.mmd import ClassGeometry, class_geometry, linear_levels
from sdg_transforms.samples.kinds.base import Tensors
from sdg_transforms.training.batches import BatchLoader

_MOST_SAMPLES = 1024
_MOST_CLASSES = 32


def measure_classes(
    samples: SampleSet, train: Tensor, features_of: Tensors, loader: BatchLoader
) -> ClassGeometry:
    """Measure the classes' spread, and the MMD (maximum mean discrepancy) of the nearest two.

    It uses a subset of the sample indices `train`, capped in both samples and classes.
    `features_of` maps a batch to the features that are compared.
    """
    groups = [group for group in samples.by_class(train) if len(group) >= 2]
    groups = [groups[index] for index in torch.randperm(len(groups))[:_MOST_CLASSES].tolist()]
    indices = torch.cat([group[: _MOST_SAMPLES // len(groups)] for group in groups])
    shape = features_of(loader.load(indices[:1])).shape[1:]
    features = torch.empty(len(indices), *shape, dtype=torch.float16)
    for rows, batch in zip(features.split(32), loader.stream(indices.split(32)), strict=True):
        rows.copy_(features_of(batch))
    return class_geometry(features, samples.labels[indices])


def thresholds(
    geometry: ClassGeometry, budget: float, levels: int, floor: float = 0.04
) -> list[float]:
    """Return a target MMD (maximum mean discrepancy) for each strength level, largest first.

    They fall in equal steps from `budget` × ε_max to 1 / `levels` of that. ε_max is the SLNP
    paper's limit on how far augmentation may shift the data, set by the nearest two classes. Below
    `floor` it is mostly sampling error, so `floor` is used instead, with a warning.
    """
    if geometry.epsilon_max < floor:
        warnings.warn(
            "The nearest two classes are hard to tell apart by MMD, so the views' strength is set "
            f"from the least ε_max, {floor}, and not from your data. Look at a preview.",
            FitWarning,
            stacklevel=2,
        )
    return linear_levels(budget * max(geometry.epsilon_max, floor), levels)
