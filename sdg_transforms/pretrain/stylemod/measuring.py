"""Build the batch loader of `fit_stylemod`, and the function that measures style and content."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.pretrain.stylemod.borders import measure_borders
from sdg_transforms.pretrain.stylemod.objective import Measures, Perception, measure
from sdg_transforms.pretrain.stylemod.settings import StyleModSettings
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.training.batches import BatchLoader
from sdg_transforms.training.patches import Patches, usual_shrink
from sdg_transforms.transforms.stylemod import Generator

#: Generates two views of each image in one of the loader's batches, and measures them.
Measure = Callable[[Generator, Tensor], Measures]


def by_features(
    samples: SampleSet,
    train: Tensor,
    settings: StyleModSettings,
    device: torch.device,
    workers: int,
) -> tuple[BatchLoader, Measure]:
    loader = BatchLoader(partial(samples.batch, form=Format(settings.size)), device, workers)
    perception = Perception(settings.backbone, settings.size, settings.pretrained).to(device)
    with torch.no_grad():
        styles = [perception(x)[0] for x in loader.stream(train[:256].split(16))]
    deviation = torch.cat(styles).std(0) + 1e-3
    return loader, lambda generator, x: measure(perception, deviation, x, _views(generator, x))


def by_borders(
    samples: SampleSet,
    train: Tensor,
    settings: StyleModSettings,
    device: torch.device,
    workers: int,
) -> tuple[BatchLoader, Measure]:
    patches = Patches(samples, settings.size, usual_shrink(samples, settings.size))

    def read(rows: Tensor) -> Tensor:
        images, masks = patches.batch(rows, torch.device("cpu"))
        return torch.cat([images, masks[:, None]], dim=1)

    def measured(generator: Generator, batch: Tensor) -> Measures:
        return measure_borders(batch[:, :3], batch[:, 3].long(), _views(generator, batch[:, :3]))

    return BatchLoader(read, device, workers), measured


def _views(generator: Generator, images: Tensor) -> Tensor:
    return generator.render(images.repeat_interleave(2, dim=0))[0].unflatten(0, (-1, 2))
