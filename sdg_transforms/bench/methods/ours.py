"""This package's transforms, and their untrained controls.

Any option that a method's function does not list is passed to its fit as a setting.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms._core.records import Fraction
from sdg_transforms.bench.fits import Fit
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.results import digest
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.samples.kinds import KINDS
from sdg_transforms.transforms.base import FrozenTransform
from sdg_transforms.transforms.slnp import SLNPAugment
from sdg_transforms.transforms.stylemod import StyleModAugment
from sdg_transforms.transforms.weights import Weights
from sdg_transforms.transforms.xcrop import XCrop

Strength = Annotated[float, Field(ge=0, le=10)]


@method("slnp", "any", "ours")
def slnp(
    context: Context,
    weights: str | None = None,
    p: Fraction | None = None,
    strength: Strength | None = None,
    **fit: Any,
) -> Component:
    options = {"p": p, "strength": strength, "sample_rate": context.settings.sample_rate}
    return _frozen(context, SLNPAugment, context.fits.slnp, weights, options, fit)


@method("stylemod", "image", "ours")
def stylemod(
    context: Context,
    weights: str | None = None,
    p: Fraction | None = None,
    strength: Strength | None = None,
    **fit: Any,
) -> Component:
    """Apply `StyleModAugment`, with the pretrained `weights` or with ones fitted on the source.

    The fit is `fit_stylemod` if the data has masks, and else `fit_geada`. `fit` holds its settings.
    With `weights`, `fit` may hold only the transform's options `drawings` and `inversion`.
    """
    options = {"p": p, "strength": strength}
    if weights:
        options |= _view_options(fit)
    plan = context.fits.stylemod if context.task.dense else context.fits.geada
    return _frozen(context, StyleModAugment, plan, weights, options, fit)


@method("xcrop", "image", "ours", dense=False)
def xcrop(
    context: Context, weights: str | None = None, p: Fraction | None = None, **fit: Any
) -> Component:
    options = {"p": p, "size": context.settings.size, "scale": (context.settings.crop_scale, 1.0)}
    return _frozen(context, XCrop, context.fits.geada, weights, options, fit)


@method("geada", "image", "ours", dense=False)
def geada(context: Context, **fit: Any) -> Component:
    """Train GEADA's generator and classifier together, and score that classifier as the result.

    `fit` holds settings of `fit_geada`. The fit uses random affine transforms if the method, or the
    base augmentation that all methods share, names `affine`.
    """
    return Component(
        fit=context.fits.joint({"affine": "affine" in context.names} | fit), joint=True
    )


@method("untrained-geada", "image", "control", dense=False)
def untrained_geada(context: Context, **fit: Any) -> Component:
    fit |= {"train_generator": False, "scorer_steps": 1}
    return geada(context, **fit)


@method("untrained-flow", "any", "control")
def untrained_flow(context: Context, **fit: Any) -> Component:
    """Apply SLNP with its invertible networks (flows) left untrained, as a control.

    The noise is still calibrated to move the data by the same distances, measured as maximum mean
    discrepancy (MMD). `fit` holds settings of `fit_slnp`.
    """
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


@method("untrained-copy", "image", "control")
def untrained_copy(context: Context, weights: str = "photos", **options: Any) -> Component:
    """Apply `StyleModAugment` with a randomly initialised generator, as a control.

    The architecture and options are those of the pretrained `weights`. If they include a network
    that finds the image's subject, an ellipse takes its place.
    """
    fitted = StyleModAugment.from_pretrained(weights, **_view_options(options))
    if options:
        raise ValueError(f"{min(options)} is a fit's setting, and untrained-copy makes no fit.")
    architecture = fitted.weights.architecture
    if getattr(architecture, "subject", None) == "finder":
        architecture = architecture.model_copy(update={"subject": "ellipse"})
    untrained = Weights(StyleModAugment.build_network(architecture), architecture, fitted.origin)
    transform = StyleModAugment(weights=untrained, **fitted._options())
    return _applying(context, transform, content=digest(architecture.model_dump(), repr(fitted)))


def _view_options(options: dict[str, Any]) -> dict[str, Any]:
    """Pop `StyleModAugment`'s arguments `drawings` and `inversion` from `options`, as floats."""
    names = options.keys() & {"drawings", "inversion"}
    return {name: TypeAdapter(float).validate_python(options.pop(name)) for name in names}


def given_transform(context: Context, transform: FrozenTransform) -> Component:
    if (kind := KINDS[transform.origin.modality]) is not context.kind:
        raise ValueError(
            f"The given weights are for {kind.plural}, and the data holds {context.kind.plural}."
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
    """Wrap a transform as a `Component` with the given `fields`, clamping its input first.

    RandConv and adversarial augmentation produce pixels outside [0, 1], which this package's
    transforms would refuse.
    """

    def with_masks(batch: Tensor, masks: Tensor) -> Tensor:
        return transform(context.kind.clamp(batch), tv_tensors.Mask(masks))[0]

    return Component(lambda batch: transform(context.kind.clamp(batch)), with_masks, **fields)
