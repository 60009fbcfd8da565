"""Parse a specification such as `a:key=value+b`, and build the method that it names."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from sdg_transforms._core.baselines import uniform
from sdg_transforms._core.imaging import resize
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.records import Fraction
from sdg_transforms.bench.methods.callables import callable_parts
from sdg_transforms.bench.methods.ours import VIEW_OPTIONS
from sdg_transforms.bench.methods.registry import DEFINITIONS, Component, Context
from sdg_transforms.bench.networks import Insertion
from sdg_transforms.bench.results import Kind
from sdg_transforms.bench.tasks.base import TrainingData
from sdg_transforms.bench.training import TrainingMethod
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.pretrain.stylemod.fit import StyleModSettings

Callables = Mapping[str, Callable[[Any], Any]]
_FIT_SETTINGS = {
    "preset",
    *VIEW_OPTIONS,
    *StyleModSettings.model_fields,
    *SLNPSettings.model_fields,
    *GEADASettings.model_fields,
}
_KINDS: list[Kind] = ["baseline", "control", "ours"]


@dataclass(frozen=True)
class Term:
    """One term of a method's specification, such as `slnp:p=0.5` in `affine+slnp:p=0.5`."""

    name: str
    kind: Kind
    options: dict[str, Any]
    parts: list[Component]

    @property
    def crops(self) -> bool:
        return any(part.crops for part in self.parts)

    def describe(self) -> dict[str, Any]:
        """Return a record of the term that tells whether two runs used the same version of it."""
        described: dict[str, Any] = {"name": self.name, "options": self.options}
        for part in self.parts:
            if part.fit:
                left_out = {"seed", "data_name", "terms"}
                described["fit"] = part.fit.settings.model_dump(
                    mode="json", exclude=left_out, exclude_none=True
                )
            if part.content:
                described["content"] = described.get("content", "") + part.content
        return described


@dataclass(frozen=True)
class Method:
    """A benchmark method, built from a specification such as `affine+randconv`."""

    base: list[Term]
    own: list[Term]

    @property
    def parts(self) -> list[Component]:
        return _parts(self.base + self.own)

    @property
    def insertions(self) -> list[Insertion]:
        return [insertion for part in self.parts for insertion in part.insertions]

    @property
    def kind(self) -> Kind:
        return max((term.kind for term in self.own), key=_KINDS.index)

    def training(self, workers: int = 0) -> TrainingMethod:
        """Chain the augmentations, and pair them with any custom loss, in the form `train` takes.

        With `workers`, DataLoader workers run the chain up to its last step that loops over
        samples, and the rest runs on the device. A method with its own loss augments inside that
        loss, so only the base augmentation, which all methods share, can move to the workers.
        A method's own crop comes first of all, in the place of the base augmentation's.
        """
        objective = next((part.objective for part in self.parts if part.objective), None)
        base = _parts([term for term in self.own if term.crops] + self.base)
        own = _parts([term for term in self.own if not term.crops])
        movable = base if objective else base + own
        count = max(
            (n for n, part in enumerate(movable, 1) if part.per_sample and workers), default=0
        )
        in_workers = _chain(movable[:count]) if count else None
        own = own[max(count - len(base), 0) :]
        return TrainingMethod(_chain(own), _chain(base[count:]), objective, in_workers, workers)


def build_method(spec: str, context: Context, callables: Callables, probe: TrainingData) -> Method:
    parsed = [parse_method(text) for text in (context.settings.base, spec)]
    context = replace(context, names=[name for terms in parsed for name, _ in terms])
    base, own = (
        [
            _callable(name, callables[name], options, context, probe)
            if name in callables
            else _defined(name, options, context, callables)
            for name, options in terms
        ]
        for terms in parsed
    )
    if any(term.crops for term in own):
        if context.task.dense:
            raise ValueError(f"{spec} moves pixels, and this data has masks. Leave the crop out.")
        base = [term for term in base if not term.crops]
    method = Method(base, own)
    if sum(part.objective is not None for part in method.parts) > 1:
        raise ValueError(f"{spec} joins two methods that each have their own loss. Keep one.")
    others = [term for term in own if term.name != "affine"]
    if any(part.joint for part in method.parts) and len(others) > 1:
        raise ValueError(f"{spec}: geada trains its own classifier, and combines only with affine.")
    return method


def parse_method(spec: str) -> list[tuple[str, dict[str, str]]]:
    terms = (re.split(r":(?=\w+=)", term.strip()) for term in spec.split("+"))
    return [(name, dict(pair.split("=", 1) for pair in pairs)) for name, *pairs in terms]


def _defined(name: str, given: dict[str, str], context: Context, callables: Callables) -> Term:
    if name not in DEFINITIONS:
        raise ValueError(unknown("method", name, [*DEFINITIONS, *callables]))
    definition = DEFINITIONS[name]
    has = context.fits.train.modality
    if definition.modality not in (has, "any"):
        raise ValueError(f"{name} is for {definition.modality} data, and this is {has} data.")
    if definition.dense not in (None, context.task.dense):
        fault = (
            "needs masks"
            if definition.dense
            else "moves pixels or needs classes, and this data has masks"
        )
        raise ValueError(f"{name} {fault}. Leave it out.")
    _, *parameters = inspect.signature(definition.build).parameters.values()
    named = {x.name: x for x in parameters if x.kind is not x.VAR_KEYWORD}
    probability = (
        None if "p" in named or "p" not in given else _value(name, "p", Fraction, given.pop("p"))
    )
    valid = {*named, "p", *(_FIT_SETTINGS if len(named) < len(parameters) else ())}
    if invalid := given.keys() - valid:
        raise ValueError(unknown(f"{name} option", min(invalid), valid))
    options = given | {
        key: _value(name, key, x.annotation, given.get(key, x.default)) for key, x in named.items()
    }
    part = definition.build(context, **options)
    if probability is not None:
        part, options = _with_probability(name, part, probability), options | {"p": probability}
    return Term(name, definition.kind, TypeAdapter(dict).dump_python(options, mode="json"), [part])


def _value(name: str, key: str, annotation: Any, value: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise ValueError(f"Invalid {name}:{key}={value}. {error.errors()[0]['msg']}.") from error


def _with_probability(name: str, part: Component, probability: float) -> Component:
    if part.augment is None:
        raise ValueError(f"{name} changes no input, so it has no option p.")

    def sometimes(augment: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def apply(x: Tensor, *masks: Tensor) -> Tensor:
            chosen, view = uniform(x) < probability, augment(x, *masks)
            return torch.where(chosen, view, resize(x, view.shape[-2:]))

        return apply

    with_masks = sometimes(part.with_masks) if part.with_masks else None
    return replace(part, augment=sometimes(part.augment), with_masks=with_masks)


def _callable(
    name: str, function: Any, options: dict[str, str], context: Context, probe: TrainingData
) -> Term:
    if options:
        raise ValueError(f"{name} is your own callable, so it takes no options here.")
    parts = callable_parts(name, function, context, probe)
    return Term(name, "ours" if any(part.origin for part in parts) else "baseline", {}, parts)


def _parts(terms: list[Term]) -> list[Component]:
    return [part for term in terms for part in term.parts]


def _chain(parts: list[Component]) -> Callable[..., Tensor]:
    def augment(batch: Tensor, masks: Tensor | None = None) -> Tensor:
        for part in parts:
            if masks is not None and part.with_masks:
                batch = part.with_masks(batch, masks)
            elif part.augment:
                batch = part.augment(batch)
        return batch

    return augment
