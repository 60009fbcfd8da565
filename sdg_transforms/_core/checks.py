"""Validate what users give: sizes, before the memory is allocated, and configs and options."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_serializer
from torch import Tensor

from sdg_transforms._core.messages import unknown

MAX_PIXELS = 2**27
MAX_CLIP_SAMPLES = 2**29
MAX_TOML_BYTES = 2**20
MAX_MANIFEST_BYTES = 2**28
MAX_VOXELS = 2**29
MAX_CONFIG_BYTES = 4 * 2**20
MAX_WEIGHT_BYTES = 2 * 2**30
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
#: Marks a field added after the first release, as in `Annotated[int, ADDED] = 0`. Its default must
#: keep older files' meaning. The default is not saved, so their hashes do not change either.
ADDED = "added after the first release"


def check_clip(channels: int, length: int) -> None:
    if channels * length > MAX_CLIP_SAMPLES:
        fault = f"{channels}×{length:,} samples is over the limit of {MAX_CLIP_SAMPLES:,}"
        raise ValueError(f"A clip of {fault}. Cut it into shorter ones.")


def check_bytes(what: object, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"{what} is over the limit of {limit >> 20:,} MiB: it has {size:,} bytes.")


def check_image(plane: Sequence[int], values: int = 0) -> None:
    if math.prod(plane) > MAX_PIXELS or values > MAX_VOXELS:
        raise ValueError(
            f"The image is over the limit of {MAX_PIXELS:,} pixels, or {MAX_VOXELS:,} values over "
            "all its channels and slices. Shrink or tile it."
        )


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_serializer(mode="wrap")
    def _without_added_defaults(self, serialise: Any) -> dict[str, Any]:
        fields = type(self).model_fields
        return {
            name: value
            for name, value in serialise(self).items()
            if ADDED not in fields[name].metadata or getattr(self, name) != fields[name].default
        }


def explain(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
    return "; ".join(faults) + "."


def number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not low <= float(value) <= high or math.isinf(value):
        raise ValueError(f"{name} must be finite and from {low:g} to {high:g}, not {value}.")
    return float(value)


def integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    checked = number(name, value, low, high)
    if not checked.is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}.")
    return int(checked)


def interval(name: str, value: Any) -> tuple[float, float]:
    if not isinstance(value, Sequence) or len(value) != 2:
        raise TypeError(f"{name} must be a pair (low, high), not {value!r}.")
    low = number(f"{name}[0]", value[0], 1e-6)
    return low, number(f"{name}[1]", value[1], low)


def per_channel(name: str, value: Any, low: float) -> list[float]:
    values = value.flatten().tolist() if hasattr(value, "flatten") else value
    values = values if isinstance(values, Sequence) else [values]
    if not values:
        raise ValueError(f"{name} needs one value, or one for each channel, as Normalize got.")
    return [number(name, each, low) for each in values]


def key_list(name: str, value: Any) -> list[str | int]:
    keys = list(value) if isinstance(value, list | tuple) else [value]
    if not keys or not all(isinstance(x, str) or (isinstance(x, int) and x >= 0) for x in keys):
        raise TypeError(f"{name} is a dict key, a position from 0, or a list of them: {value!r}.")
    return keys


def range_or_auto(name: str, value: Any) -> tuple[float, float] | Literal["auto"]:
    if isinstance(value, str) and value == "auto":
        return "auto"
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise TypeError(f'{name} is (low, high) or "auto", not {value!r}.')
    low, high = (number(name, bound, -math.inf) for bound in value)
    if low >= high:
        raise ValueError(f"{name} must rise from low to high, and is {value!r}.")
    return low, high


def effect_factors(effects: Any, valid: Sequence[str]) -> dict[str, float] | None:
    if not isinstance(effects, Mapping):
        raise TypeError(f"effects is a dict of names and factors from 0 to 1, not {effects!r}.")
    if strays := effects.keys() - set(valid):
        none = 'These weights have no effects to turn down. Use "general-v2" or "speech-v3".'
        raise ValueError(unknown("effect", str(strays.pop()), valid) if valid else none)
    return {name: number(f"effects[{name!r}]", x, 0, 1) for name, x in effects.items()} or None


#: The check of each option of a transform, at construction and whenever it is assigned.
OPTIONS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(["p", "drawings", "inversion"], partial(number, low=0, high=1)),
    **dict.fromkeys(["keys", "masks"], key_list),
    **dict.fromkeys(["scale", "ratio"], interval),
    "strength": partial(number, low=0, high=10),
    "mean": partial(per_channel, low=-1e6),
    "std": partial(per_channel, low=1e-6),
    "value_range": range_or_auto,
    "spatial_dims": partial(integer, low=2, high=3),
    "sample_rate": partial(integer, low=4000, high=192_000),
    "gain_db": partial(number, low=0, high=60),
    "window": partial(integer, low=5, high=4096),
    "floor": partial(number, low=1e-12),
}
