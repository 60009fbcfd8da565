"""Checks on the options that users set."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from torch import Tensor

PerChannel = float | Sequence[float] | Tensor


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


def per_channel(name: str, value: Any, low: float) -> list[float] | None:
    if value is None:
        return None
    values = value.flatten().tolist() if hasattr(value, "flatten") else value
    values = values if isinstance(values, Sequence) else [values]
    if len(values) not in (1, 3):
        raise ValueError(
            f"{name} needs one value or three, as Normalize got; it has {len(values)}."
        )
    return [number(name, each, low) for each in values]
