"""Layers that remove an image's style inside the network, in training and at test time."""

from torch import Tensor, nn

from sdg_transforms._core.records import Count
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.nn.backbones.destylization import add_destylization
from sdg_transforms.nn.backbones.norms import Destylization
from sdg_transforms.nn.backbones.unet import UNet
from sdg_transforms.nn.ops.local_norm import local_normalize


@method("destylization", "image")
def destylization(context: Context) -> Component:
    """Insert instance normalisation, which the SLNP paper calls destylization, where it does.

    The layer's learned scale and shift start at 1 and 0.
    """
    return Component(insertions=[("style", Destylization)])


@method("add-destylization", "image")
def added_destylization(context: Context) -> Component:
    """Insert instance normalisation (destylization) after the network's first stage.

    Its scale and shift start at a training batch's feature statistics, so that pretrained layers
    after it keep working.
    """

    def prepare(model: nn.Module, batch: Tensor) -> None:
        first_stage, *_ = context.task.sites(model, context.settings.backbone)["early"]
        add_destylization(model, batch, after=first_stage)

    return Component(prepare=prepare)


@method("local-normalize", "image")
def local_normalization(context: Context, window: Count = 40) -> Component:
    """Normalise the input's local mean and contrast over `window` pixels, with `LocalNormalize`."""

    def prepare(model: nn.Module, batch: Tensor) -> None:
        first = model.get_submodule("down.0" if isinstance(model, UNet) else "backbone")
        first.register_forward_pre_hook(lambda _, inputs: local_normalize(inputs[0], window))

    return Component(prepare=prepare)
