"""Benchmark XCrop with a precomputed saliency map for each training image."""

from torch import Tensor
from torch.utils.data import TensorDataset

from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.classification import LabelledTensors
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.resnet import RESNET_REPOSITORY
from sdg_transforms.transforms.xcrop import XCrop

#: The maps do not depend on the seed, so the runs on one source share them.
_CROPS: dict[tuple[object, ...], XCrop] = {}


@method("xcrop-maps", "image", "ours", dense=False)
def xcrop_maps(context: Context) -> Component:
    """Crop with `XCrop`, aimed by a pretrained ResNet-18's saliency map of each training image.

    It replaces any crop in the base augmentation, which all methods share.
    """
    settings, train = context.settings, context.fits.train
    if not settings.pretrained:
        raise ValueError("xcrop-maps downloads ResNet-18, so it needs pretrained = true.")
    key = train.fingerprint, settings.size, settings.crop_scale, settings.base

    def augment(batch: Tensor) -> Tensor:
        if key not in _CROPS:
            _CROPS[key] = _crop(context)
        return _CROPS[key](batch)

    origin = Origin(
        data=train.name, terms="", samples=len(train), pretrained_network=RESNET_REPOSITORY
    )
    return Component(augment, crops=True, origin=origin)


def _crop(context: Context) -> XCrop:
    """Build an `XCrop` with a saliency map for each training image, as training stores it."""
    size, scale = context.settings.size, (context.settings.crop_scale, 1.0)
    data = context.task.load_training(context.fits.train, context.settings)
    assert size and isinstance(data, LabelledTensors)
    return XCrop.for_dataset(TensorDataset(data.inputs), size=size, scale=scale, progress=False)
