"""This package's transforms, and their untrained controls.

Any option that a method's function does not list is passed to its fit as a setting.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from torch import Tensor
from torch.utils.data import TensorDataset
from torchvision import tv_tensors

from sdg_transforms._core.messages import PLURALS
from sdg_transforms._core.records import Fraction
from sdg_transforms.bench.fits import Fit
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.results import digest
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.resnet import RESNET_REPOSITORY
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.formats import clamp_images
from sdg_transforms.geada.light import prior
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.slnp.augment import SLNPAugment
from sdg_transforms.slnp.speech.voice import VoicePerturbation
from sdg_transforms.transform import FrozenTransform

Strength = Annotated[float, Field(ge=0, le=10)]
#: The transforms' options that a method with `weights=` takes. An effect's key stands alone.
VIEW_OPTIONS = ("drawings", "inversion", *prior.GROUPS, *VoicePerturbation.effects)
#: The maps of `xcrop-maps` do not depend on the seed, so the runs on one source share them.
_CROPS: dict[tuple[object, ...], XCrop] = {}


@method("slnp", "any", "ours")
def slnp(
    context: Context,
    weights: str | None = None,
    p: Fraction | None = None,
    strength: Strength | None = None,
    **fit: Any,
) -> Component:
    options = {"p": p, "strength": strength, "sample_rate": context.settings.sample_rate}
    options |= _view_options(fit) if weights else {}
    return _frozen(context, SLNPAugment, context.fits.slnp, weights, options, fit)


@method("stylemod", "image", "ours")
def stylemod(
    context: Context,
    weights: str | None = None,
    p: Fraction | None = None,
    strength: Strength | None = None,
    **fit: Any,
) -> Component:
    """Apply `StyleModAugment`, with the pretrained `weights` or with ones fitted on the source."""
    options = {"p": p, "strength": strength} | (_view_options(fit) if weights else {})
    plan = context.fits.stylemod if context.task.dense else context.fits.geada
    return _frozen(context, StyleModAugment, plan, weights, options, fit)


@method("xcrop", "image", "ours", dense=False)
def xcrop(
    context: Context, weights: str | None = None, p: Fraction | None = None, **fit: Any
) -> Component:
    options = {"p": p, "size": context.settings.size, "scale": (context.settings.crop_scale, 1.0)}
    return _frozen(context, XCrop, context.fits.geada, weights, options, fit)


@method("xcrop-maps", "image", "ours", dense=False)
def xcrop_maps(context: Context) -> Component:
    """Crop with `XCrop`, aimed by a pretrained ResNet-18's saliency map of each training image."""
    settings, train = context.settings, context.fits.train
    if not settings.pretrained:
        raise ValueError("xcrop-maps downloads ResNet-18, so it needs pretrained = true.")
    key = train.fingerprint, settings.size, settings.crop_scale, settings.base

    def augment(batch: Tensor) -> Tensor:
        if key not in _CROPS:
            data: Any = context.task.load_training(train, settings)
            options: Any = {"size": settings.size, "scale": (settings.crop_scale, 1.0)}
            _CROPS[key] = XCrop.for_dataset(TensorDataset(data.inputs), progress=False, **options)
        return _CROPS[key](batch)

    origin = Origin(
        data=train.name, terms="", samples=len(train), pretrained_network=RESNET_REPOSITORY
    )
    return Component(augment, crops=True, origin=origin)


@method("geada", "image", "ours", dense=False)
def geada(context: Context, **fit: Any) -> Component:
    """Train GEADA's generator and classifier together, and score that classifier as the result."""
    return Component(
        fit=context.fits.joint({"affine": "affine" in context.names} | fit), joint=True
    )


@method("untrained-geada", "image", "control", dense=False)
def untrained_geada(context: Context, **fit: Any) -> Component:
    fit |= {"train_generator": False, "scorer_steps": 1}
    return geada(context, **fit)


@method("untrained-flow", "any", "control")
def untrained_flow(context: Context, **fit: Any) -> Component:
    """Apply SLNP with its invertible networks (flows) left untrained, as a control."""
    fit["train_flow"] = False
    return slnp(context, **fit)


@method("untrained-generator", "image", "control")
def untrained_generator(
    context: Context, p: Fraction | None = None, strength: Strength = 1.0, **fit: Any
) -> Component:
    settings = context.fits.geada(fit).settings
    assert isinstance(settings, GEADASettings)
    architecture = settings.generator_architecture()
    network = StyleModAugment.build_network(architecture)
    weights = Weights(network, architecture, settings.origin(context.fits.train))
    probability = settings.default_p if p is None else p
    transform = StyleModAugment(weights=weights, p=probability, strength=strength)
    return _applying(context, transform, content=digest(architecture.model_dump(), probability))


@method("untrained-copy", "any", "control")
def untrained_copy(context: Context, weights: str = "general", **options: Any) -> Component:
    """Apply an untrained network with the architecture and options of the pretrained `weights`."""
    rate = context.settings.sample_rate
    cls: Any = SLNPAugment if rate else StyleModAugment
    fitted = cls.from_pretrained(
        weights, **_view_options(options), **{"sample_rate": rate} if rate else {}
    )
    if options:
        raise ValueError(f"{min(options)} is a fit's setting, and untrained-copy makes no fit.")
    architecture = fitted.weights.architecture
    if getattr(architecture, "subject", None) == "finder":
        architecture = architecture.model_copy(update={"subject": "ellipse"})
    transform = cls(
        weights=Weights(cls.build_network(architecture), architecture, fitted.origin),
        **fitted._options(),
    )
    return _applying(context, transform, content=digest(architecture.model_dump(), repr(fitted)))


def _view_options(options: dict[str, Any]) -> dict[str, Any]:
    """Take the `VIEW_OPTIONS` out of a method's `options`, as arguments of its transform."""
    given = {
        x: TypeAdapter(float).validate_python(options.pop(x)) for x in VIEW_OPTIONS if x in options
    }
    effects = {name: given.pop(name) for name in VIEW_OPTIONS[2:] if name in given}
    return given | {"effects": effects} if effects else given


def given_transform(context: Context, transform: FrozenTransform) -> Component:
    if transform.modality != (modality := context.fits.train.modality):
        raise ValueError(
            f"The given weights are for {PLURALS[transform.modality]}, and the data holds {PLURALS[modality]}."
        )
    tensors = [x.tolist() for x in transform.weights.network.state_dict().values()]
    return _applying(
        context,
        transform,
        crops=isinstance(transform, XCrop),
        origin=transform.origin,
        content=digest(tensors, transform.weights.architecture.model_dump(), repr(transform)),
    )


def _frozen(
    context: Context,
    cls: type[FrozenTransform],
    plan: Callable[[dict[str, Any]], Fit],
    weights: str | None,
    options: dict[str, Any],
    fit_options: dict[str, Any],
) -> Component:
    options = {name: value for name, value in options.items() if value is not None}
    if weights:
        if fit_options:
            raise ValueError(f"{min(fit_options)} is a fit's setting, and weights= skips the fit.")
        return given_transform(context, cls.from_pretrained(weights, **options))
    fit = plan(fit_options)
    load = cache(lambda: cls.from_pretrained(fit.folder, **options))
    return _applying(context, lambda *inputs: load()(*inputs), crops=cls is XCrop, fit=fit)


def _applying(context: Context, transform: Callable[..., Any], **fields: Any) -> Component:
    """Wrap a transform as a `Component` with the given `fields`, clamping its input first."""

    def with_masks(batch: Tensor, masks: Tensor) -> Tensor:
        return transform(clamp_images(batch), tv_tensors.Mask(masks))[0]

    return Component(lambda batch: transform(clamp_images(batch)), with_masks, **fields)
