"""Cluster unlabelled data, to give it pseudo-labels."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import resize
from sdg_transforms.data.dataset import MIN_CLASS_SIZE, Format, SampleSet
from sdg_transforms.data.loading import Track

_MOST_CLUSTERS, _LEAST_MEAN_SIZE = 10, 12
#: The k-means runs on thumbnails of this side, of at most this many samples, for this many rounds.
_SIDE, _MOST_SAMPLES, _ROUNDS = 12, 2048, 20


def with_classes(samples: SampleSet, form: Format, track: Track = iter) -> SampleSet:
    """Give unlabelled samples pseudo-labels, by spherical k-means on their downscaled features.

    Each channel's mean and the overall scale are removed first, so that clusters follow shape, as
    most classes do, and not the brightness or loudness that the transforms are meant to change.
    """
    if samples.classes:
        return samples
    features = form.features(torch.device("cpu"))

    def described(rows: Tensor) -> Tensor:
        maps = resize(features(samples.batch(rows, form, start=0.5)), (_SIDE, _SIDE))
        return F.normalize((maps - maps.mean((2, 3), keepdim=True)).flatten(1), dim=1)

    points = torch.cat([described(rows) for rows in track(torch.arange(len(samples)).split(32))])
    some = points[torch.randperm(len(points))[:_MOST_SAMPLES]]
    count = min(max(len(samples) // _LEAST_MEAN_SIZE, 2), _MOST_CLUSTERS)
    centres = some[:count]
    for _ in range(_ROUNDS):
        members = F.one_hot((some @ centres.T).argmax(1), count).float()
        centres = F.normalize(members.T @ some, dim=1)
    labels = (points @ centres.T).argmax(1).unique(return_inverse=True)[1]
    if (labels.bincount() >= MIN_CLASS_SIZE).sum() < 2:  # Halve the data along its main axis.
        axis = torch.linalg.svd(some - some.mean(0), full_matrices=False).Vh[0]
        labels = (points @ axis).argsort().argsort() * 2 // len(points)
    names = [f"cluster {number}" for number in range(int(labels.max()) + 1)]
    return replace(samples, classes=names, labels=labels)
