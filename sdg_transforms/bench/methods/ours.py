"""This package's transforms, and their untrained controls."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from torch import Tensor
from torch.utils.data import TensorDataset
from torchvision import tv_tensors

from sdg_transforms._core.checks import Fraction
from sdg_transforms._core.messages import PLURALS
from sdg_transforms.bench.methods.registry import Component, Context, Fit, method
from sdg_transforms.bench.results import digest
from sdg_transforms.checkpoint.config import RESNET_REPOSITORY, Origin
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.dataset import LARGEST_FITTED_SIDE, clamp_images
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.geada.xcrop import XCrop
from sdg_transforms.pretrain import fit_geada, fit_slnp, fit_stylemod
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.slnp import SLNPSettings
from sdg_transforms.pretrain.stylemod import StyleModSettings
from sdg_transforms.slnp.augment import SLNPAugment
from sdg_transforms.transform import FrozenTransform

Strength = Annotated[float, Field(ge=0, le=10)] | None
#: A shipped name, a folder or a hub id. Without one, the weights are fitted on the source.
Name = str | None
Chance = Fraction | None
Options = dict[str, Any]
#: The keys of each modality's `effects`, in the order in which `tune` checks them.
EFFECTS = {
    "image": ("tone", "texture", "shading", "colour"),
    "audio": ("microphone", "noise", "room", "voice"),
}
_VIEW_OPTIONS = ("drawings", "inversion", *EFFECTS["image"], *EFFECTS["audio"])
_FITS: dict[str, tuple[Callable[..., object], Any]] = {
    "slnp": (fit_slnp, SLNPSettings),
    "geada": (fit_geada, GEADASettings),
    "stylemod": (fit_stylemod, StyleModSettings),
}
#: What a method's `**rest` takes: a fit's settings or, with `weights=`, the transform's options.
PASSED_OPTIONS = {"preset", *_VIEW_OPTIONS}.union(*(x.model_fields for _, x in _FITS.values()))
#: The maps of `xcrop-maps` do not depend on the seed, so the runs on one source share them.
_CROPS: dict[tuple[object, ...], XCrop] = {}


@method("any", "ours")
def slnp(
    context: Context, weights: Name = None, p: Chance = None, strength: Strength = None, **rest: Any
) -> Component:
    options = {"p": p, "strength": strength, "sample_rate": context.settings.sample_rate}
    return _fitted(context, SLNPAugment, "slnp", weights, options, rest)


@method("image", "ours")
def stylemod(
    context: Context, weights: Name = None, p: Chance = None, strength: Strength = None, **rest: Any
) -> Component:
    kind, options = "stylemod" if context.task.dense else "geada", {"p": p, "strength": strength}
    return _fitted(context, StyleModAugment, kind, weights, options, rest)


@method("image", "ours", dense=False)
def xcrop(context: Context, weights: Name = None, p: Chance = None, **rest: Any) -> Component:
    options = {"p": p, "size": context.settings.size, "scale": (context.settings.crop_scale, 1.0)}
    return _fitted(context, XCrop, "geada", weights, options, rest)


@method("image", "ours", dense=False)
def xcrop_maps(context: Context) -> Component:
    """Crop with `XCrop`, aimed by a pretrained ResNet-18's saliency map of each training image."""
    settings, train = context.settings, context.train
    if not settings.pretrained:
        raise ValueError("xcrop-maps downloads ResNet-18, so it needs pretrained = true.")
    key = train.fingerprint, settings.size, settings.crop_scale, settings.base

    def augment(batch: Tensor) -> Tensor:
        if key not in _CROPS:
            data: Any = context.task.load(train, context.task.stored(train, settings))
            options: Any = {"size": settings.size, "scale": (settings.crop_scale, 1.0)}
            _CROPS[key] = XCrop.for_dataset(TensorDataset(data.inputs), progress=False, **options)
        return _CROPS[key](batch)

    origin = Origin(data=train.name, terms="", samples=0, pretrained_network=RESNET_REPOSITORY)
    return Component(augment, crops=True, origins=[origin])


@method("image", "ours", dense=False)
def geada(context: Context, **rest: Any) -> Component:
    """Train GEADA's generator and classifier together, and score that classifier as the result."""
    settings, options = context.settings, {"affine": "affine" in context.names} | rest
    asked = GEADASettings.resolve(None, None, settings.geada | options)
    options |= settings.model_dump(include={"backbone", "size", "pretrained", "mixed_precision"})
    usual: Any = plan_fit(context, "geada", options).settings
    epochs = max(round(settings.steps * usual.batch_size / len(context.train)), 1)
    # Each seed needs its own fit, since its classifier is the run's result.
    options = {"seed": context.seed} | options
    options["epochs"] = asked.with_defaults(epochs=epochs).epochs
    return Component(fit=plan_fit(context, "geada", options), joint=True)


@method("image", "control", dense=False)
def untrained_geada(context: Context, **rest: Any) -> Component:
    return geada(context, **rest | {"train_generator": False, "scorer_steps": 1})


@method("any", "control")
def untrained_flow(context: Context, **rest: Any) -> Component:
    return slnp(context, **rest | {"train_flow": False})


@method("image", "control")
def untrained_generator(
    context: Context, p: Chance = None, strength: Strength = 1.0, **rest: Any
) -> Component:
    settings: Any = plan_fit(context, "geada", rest).settings
    architecture, p = settings.generator_architecture(), settings.default_p if p is None else p
    origin = settings.origin(context.train)
    weights = Weights(StyleModAugment.build_network(architecture), architecture, origin)
    transform = StyleModAugment(weights=weights, p=p, strength=strength)
    return _wrap(transform, content=digest(architecture.model_dump(), p))


@method("any", "control")
def untrained_copy(context: Context, weights: str = "general-v2", **rest: Any) -> Component:
    """Apply the pretrained `weights` as they were before their fit, or their search, began."""
    rate = context.settings.sample_rate
    cls, options = (SLNPAugment, {"sample_rate": rate}) if rate else (StyleModAugment, {})
    fitted = _load(cls, weights, options, rest)
    architecture = fitted.weights.architecture
    if getattr(architecture, "subject", None) == "finder":
        architecture = architecture.model_copy(update={"subject": "ellipse"})
    if start := fitted.origin.settings.get("start"):
        architecture, fitted.p = architecture.model_validate(start["architecture"]), start["p"]
    untrained = Weights(cls.build_network(architecture), architecture, fitted.origin)
    transform = cls(weights=untrained, **fitted._options())
    return _wrap(transform, content=digest(architecture.model_dump(), repr(fitted)))


def plan_fit(context: Context, kind: str, options: Options) -> Fit:
    (function, cls), settings = _FITS[kind], context.settings
    size = settings.size and min(settings.size, LARGEST_FITTED_SIDE)
    table, defaults = {
        "slnp": (settings.slnp, {"size": size, "sample_rate": settings.sample_rate}),
        "geada": (settings.geada, {"size": size, "pretrained": settings.pretrained}),
    }.get(kind, ({}, {}))
    chosen = cls.resolve(None, None, table | options).with_defaults(seed=context.seed, **defaults)
    chosen = chosen.for_data(context.train)
    name = digest(chosen.model_dump(mode="json"), context.train.fingerprint)
    return Fit(function, chosen, context.train, context.out / "fits" / f"{kind}-{name}")


def wrap_fitted(context: Context, transform: FrozenTransform) -> Component:
    own, data = PLURALS[transform.modality], PLURALS[context.train.modality]
    if own != data:
        raise ValueError(f"The given weights are for {own}, and the data holds {data}.")
    tensors = [x.tolist() for x in transform.weights.network.state_dict().values()]
    content = digest(tensors, transform.weights.architecture.model_dump(), repr(transform))
    crops = isinstance(transform, XCrop)
    return _wrap(transform, crops=crops, origins=[transform.origin], content=content)


def _fitted(
    context: Context, cls: Any, kind: str, weights: Name, options: Any, rest: Any
) -> Component:
    options = {name: value for name, value in options.items() if value is not None}
    if weights:
        return wrap_fitted(context, _load(cls, weights, options, rest))
    fit = plan_fit(context, kind, rest)
    load = cache(lambda: cls.from_pretrained(fit.folder, **options))
    return _wrap(lambda *inputs: load()(*inputs), crops=cls is XCrop, fit=fit)


def _load(cls: Any, weights: str, options: Options, rest: Options) -> Any:
    if strays := rest.keys() - set(() if cls is XCrop else _VIEW_OPTIONS):
        raise ValueError(f"{min(strays)} has no effect with weights=, which skips the fit.")
    effects = TypeAdapter(dict[str, float]).validate_python(rest)
    options |= {name: effects.pop(name) for name in ("drawings", "inversion") if name in effects}
    return cls.from_pretrained(weights, **options, **{"effects": effects} if effects else {})


def _wrap(transform: Callable[..., Any], **fields: Any) -> Component:
    def augment(batch: Tensor, masks: Tensor | None = None) -> Tensor:
        batch = clamp_images(batch)  # An earlier term, such as randconv, may leave [0, 1].
        return transform(batch) if masks is None else transform(batch, tv_tensors.Mask(masks))[0]

    return Component(augment, takes_masks=True, **fields)
