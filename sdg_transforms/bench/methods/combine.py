"""Build the method that a specification such as `a:key=value+b` names, with a user's callables."""

import hashlib
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from sdg_transforms._core.baselines import uniform
from sdg_transforms._core.checks import Fraction
from sdg_transforms._core.imaging import resize
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.randomness import seeded
from sdg_transforms.bench.methods.ours import PASSED_OPTIONS, wrap_fitted
from sdg_transforms.bench.methods.registry import DEFINITIONS, Component, Context, per_sample
from sdg_transforms.bench.training import CPU, Augment, TrainingData, TrainingMethod
from sdg_transforms.inputs.ranges import OVERSHOOT
from sdg_transforms.transform import FrozenTransform

Callables = Mapping[str, Callable[[Any], Any]]
#: Of `_PATTERNS` test images, this many may seem moved far or near, as erasing and motion blur do.
_PATTERNS, _MOST_FAR, _MOST_NEAR = 128, 5, 20


@dataclass(frozen=True)
class Method:
    """The terms of the base augmentation, which all methods share, and a method's own."""

    base: list[Component]
    own: list[Component]

    @property
    def parts(self) -> list[Component]:
        return self.base + self.own

    def training(self, workers: int = 0) -> TrainingMethod:
        """Chain the augmentations, with the method's own crop first, in the form `train` takes.

        Any `workers` run the chain up to its last step that loops over samples. A method with its
        own loss augments inside that loss, so then only the base augmentation can move to them.
        """
        objective = next((part.objective for part in self.parts if part.objective), None)
        base = [part for part in self.own if part.crops] + self.base
        own = [part for part in self.own if not part.crops]
        movable = base if objective else base + own
        count = max((n for n, x in enumerate(movable, 1) if x.per_sample and workers), default=0)
        in_workers = _chain(movable[:count]) if count else None
        own = own[max(count - len(base), 0) :]
        return TrainingMethod(_chain(own), _chain(base[count:]), objective, in_workers, workers)


def build_method(spec: str, context: Context, callables: Callables, probe: TrainingData) -> Method:
    """Build the method `spec`. Any of the user's `callables` in it is tried out on `probe`."""

    def build(name: str, *pairs: str) -> Component:
        if name in DEFINITIONS:
            return _build_defined(name, dict(pair.split("=", 1) for pair in pairs), context)
        if name not in callables:
            raise ValueError(unknown("method", name, [*DEFINITIONS, *callables]))
        if pairs:
            raise ValueError(f"{name} is your own callable, so it takes no options here.")
        part = wrap_callable(name, callables[name], context, probe)
        return replace(part, name=name, kind="ours" if part.origins else "baseline")

    # Split "a:x=1+b" into [["a", "x=1"], ["b"]]. A value, such as a path, may hold a colon.
    specs = (x.split("+") for x in (context.settings.base, spec))
    base_terms, terms = ([re.split(r":(?=\w+=)", x.strip()) for x in each] for each in specs)
    context = replace(context, names=tuple(term[0] for term in base_terms + terms))
    base, own = [build(*term) for term in base_terms], [build(*term) for term in terms]
    if any(part.crops for part in own):
        if context.task.dense:
            raise ValueError(f"{spec} moves pixels, and this data has masks. Leave the crop out.")
        base = [part for part in base if not part.crops]
    if sum(part.objective is not None for part in base + own) > 1:
        raise ValueError(f"{spec} joins two methods that each have their own loss. Keep one.")
    if any(part.joint for part in base + own) and sum(x.name != "affine" for x in own) > 1:
        raise ValueError(f"{spec}: geada trains its own classifier, and combines only with affine.")
    return Method(base, own)


def _build_defined(name: str, given: dict[str, Any], context: Context) -> Component:
    """Build a registered method, validating the `given` options by its function's annotations."""
    build, modality, kind, dense = DEFINITIONS[name]
    if modality not in (context.train.modality, "any"):
        raise ValueError(f"{name} is for {modality} data, and this is {context.train.modality}.")
    if dense not in (None, context.task.dense):
        fault = "needs masks" if dense else "moves pixels or needs classes, and this data has masks"
        raise ValueError(f"{name} {fault}. Leave it out.")
    _, *parameters = inspect.signature(build).parameters.values()
    named = {x.name: x for x in parameters if x.kind is not x.VAR_KEYWORD}
    valid = {*named, "p", *(PASSED_OPTIONS if len(named) < len(parameters) else ())}
    if invalid := given.keys() - valid:
        raise ValueError(unknown(f"{name} option", min(invalid), valid))
    types = {"p": Fraction} | {key: x.annotation for key, x in named.items()}
    given |= {key: x.default for key, x in named.items() if key not in given}
    for key in given.keys() & types.keys():
        try:
            given[key] = TypeAdapter(types[key]).validate_python(given[key])
        except ValidationError as error:
            fault = error.errors()[0]["msg"]
            raise ValueError(f"Invalid {name}:{key}={given[key]}. {fault}.") from error
    part = build(context, **{key: x for key, x in given.items() if key != "p" or key in named})
    if "p" in given and "p" not in named:
        part = _with_probability(name, part, given["p"])
    options = TypeAdapter(dict).dump_python(given, mode="json")
    return replace(part, name=name, kind=kind, options=options)


def _with_probability(name: str, part: Component, p: float) -> Component:
    if (augment := part.augment) is None:
        raise ValueError(f"{name} changes no input, so it has no option p.")

    def sometimes(batch: Tensor, *masks: Tensor) -> Tensor:
        chosen, views = uniform(batch) < p, augment(batch, *masks)
        return torch.where(chosen, views, resize(batch, views.shape[-2:]))

    return replace(part, augment=sometimes)


def _chain(parts: list[Component]) -> Callable[..., Tensor]:
    def augment(batch: Tensor, masks: Tensor | None = None) -> Tensor:
        for part in parts:
            if part.augment:
                batch = part.augment(batch, masks) if part.takes_masks else part.augment(batch)
        return batch

    return augment


def wrap_callable(name: str, function: Any, context: Context, probe: TrainingData) -> Component:
    """Try the user's `function` of one sample on the data `probe`, and wrap it as a method."""
    with seeded("probe"):
        samples = probe.held(CPU).batch(torch.randint(len(probe), (64,)), CPU)[0]

    @per_sample
    def augment(sample: Tensor) -> Tensor:
        result = function(sample.clone())
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            raise TypeError(f"{name} must return a float tensor, as it gets one.")
        if result.squeeze().shape != samples[0].squeeze().shape:
            shapes = f"{tuple(sample.shape)}, and returned {tuple(result.shape)}"
            raise ValueError(f"{name} must keep a sample's shape: it got {shapes}.")
        return result.detach().as_subclass(Tensor).float().reshape(samples.shape[1:])

    with seeded("probe"):
        outputs = augment(samples)
    # Noise may push a few samples out of range, so check the median sample's bounds.
    low, high = (bound.median() for bound in outputs.flatten(1).aminmax(dim=1))
    if not outputs.isfinite().all() or (outputs.ndim == 4 and max(-low, high - 1) > OVERSHOOT):
        fix = "Leave out Normalize, which the backbone does itself."
        raise ValueError(f"{name} must return finite values, and images in [0, 1]. {fix}")
    inside = [wrap_fitted(context, transform) for transform in _fitted_in(function)]
    if inside and isinstance(function, FrozenTransform):
        return inside[0]
    with seeded("probe"):
        if context.task.dense and (_moves_far(augment, samples) or _moves_near(augment, samples)):
            raise ValueError(f"{name} moves pixels, and the masks would stay. Leave that step out.")
    description = re.sub(r" at 0x\w+", "", repr(function))
    content = hashlib.sha256(description.encode() + outputs.numpy().tobytes()).hexdigest()[:12]
    content += "".join(part.content for part in inside)
    origins, crops = [x.origins[0] for x in inside], any(x.crops for x in inside)
    return Component(augment, per_sample=True, crops=crops, origins=origins, content=content)


def _fitted_in(function: Any) -> list[FrozenTransform]:
    """Find this package's fitted transforms in a callable, such as a `Compose` or `Sequential`."""
    if isinstance(function, FrozenTransform):
        return [function] if function._weights else []
    children = function.children() if isinstance(function, torch.nn.Module) else []
    return [x for child in getattr(function, "transforms", children) for x in _fitted_in(child)]


def _views_of(pattern: Tensor, augment: Augment, channels: int) -> Tensor:
    """Augment boolean patterns (N, H, W) in two tones, on which any tone curve is linear."""
    return augment((0.2 + 0.5 * pattern[:, None]).expand(-1, channels, -1, -1)).mean(1)


def _moves_far(augment: Augment, like: Tensor) -> bool:
    """Tell whether views correlate best with their input at an offset of over 3 pixels."""
    _, channels, side, _ = like.shape
    cells = torch.arange(side) // 4
    # Bright blocks are sparse, so that a drawing of their edges correlates with them too.
    blocks = (torch.rand(_PATTERNS, side, side) < 0.2)[:, cells][:, :, cells]
    pair = torch.stack([blocks.float(), _views_of(blocks, augment, channels)])
    before, after = torch.fft.rfft2(pair - pair.mean((2, 3), keepdim=True))
    match = torch.fft.irfft2(before.conj() * after, (side, side)).abs()
    near = match.roll((3, 3), (1, 2))[:, :7, :7].amax((1, 2))
    return int((near < 0.95 * match.amax((1, 2)) - 0.01).sum()) > _MOST_FAR


def _moves_near(augment: Augment, like: Tensor) -> bool:
    """Tell whether pixels of dark and bright stripes take on exactly each other's tone."""
    _, channels, side, _ = like.shape
    stripes = (torch.arange(side) + torch.randint(12, (_PATTERNS // 2, 1, 1))) % 12 < 6
    stripes = stripes.expand(-1, side, -1)
    stripes = torch.cat([stripes, stripes.mT])
    views, bright = _views_of(stripes, augment, channels).flatten(1), stripes.flatten(1)
    high, low = (views.where(x, torch.nan).nanmedian(1, True).values for x in (bright, ~bright))
    # Clipping, erasing and padding also make equal tones, but only black or white, or one way.
    swapped = views.isclose(low.where(bright, high)) & (views > 0) & (views < 1)
    share = torch.minimum(*((swapped & x).float().mean(1) for x in (bright, ~bright)))
    return int((share[(high - low)[:, 0].abs() > 0.1] > 0.02).sum()) > _MOST_NEAR
