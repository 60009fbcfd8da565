"""Parse a specification such as `a:key=value+b`, and build the method that it names."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from sdg_transforms._core.baselines import uniform
from sdg_transforms._core.imaging import resize
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.records import Fraction
from sdg_transforms.bench.methods.callables import wrap_callable
from sdg_transforms.bench.methods.ours import PASSED_OPTIONS
from sdg_transforms.bench.methods.registry import DEFINITIONS, Component, Context
from sdg_transforms.bench.results import Kind
from sdg_transforms.bench.tasks.base import TrainingData
from sdg_transforms.bench.training import TrainingMethod

Callables = Mapping[str, Callable[[Any], Any]]


@dataclass(frozen=True)
class Method:
    """The terms of the base augmentation, which all methods share, and a method's own."""

    base: list[Component]
    own: list[Component]

    @property
    def parts(self) -> list[Component]:
        return self.base + self.own

    @property
    def kind(self) -> Kind:
        return max((part.kind for part in self.own), key=get_args(Kind).index)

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

    base_terms, terms = _split(context.settings.base), _split(spec)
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


def _split(spec: str) -> list[list[str]]:
    """Split "a:x=1+b" into [["a", "x=1"], ["b"]]. A value, such as a path, may hold a colon."""
    return [re.split(r":(?=\w+=)", term.strip()) for term in spec.split("+")]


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
    for key, x in named.items():
        given[key] = _validate(name, key, x.annotation, given.get(key, x.default))
    if "p" in given and "p" not in named:
        p = _validate(name, "p", Fraction, given.pop("p"))
        part, given = _with_probability(name, build(context, **given), p), given | {"p": p}
    else:
        part = build(context, **given)
    options = TypeAdapter(dict).dump_python(given, mode="json")
    return replace(part, name=name, kind=kind, options=options)


def _validate(name: str, key: str, annotation: Any, value: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise ValueError(f"Invalid {name}:{key}={value}. {error.errors()[0]['msg']}.") from error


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
