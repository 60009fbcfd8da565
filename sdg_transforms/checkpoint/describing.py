"""Describe a transform in a few JSON values, and rebuild it from them."""

import importlib
import re
import uuid
from typing import Any
from weakref import WeakValueDictionary

from sdg_transforms._core.messages import unknown

#: Every transform class, by its `class_name`. Only these can be rebuilt.
CLASSES: dict[str, Any] = {}
#: The live weights that `describe` has seen, by key, so that `rebuild` need not read a file.
_IN_MEMORY: WeakValueDictionary[str, Any] = WeakValueDictionary()


def class_name(cls: type) -> str:
    """Name a user's class with its module, and one of this package without, since those move."""
    own = cls.__module__.startswith("sdg_transforms.")
    return cls.__name__ if own else f"{cls.__module__}.{cls.__qualname__}"


def describe(transform: Any) -> dict[str, Any]:
    """Describe a transform by its class, its options and where its weights can be found."""
    description = {"class": class_name(type(transform)), "options": transform._options()}
    if weights := getattr(transform, "_weights", None):
        key = vars(weights).setdefault("key", uuid.uuid4().hex)
        _IN_MEMORY[key] = weights
        place = {"source": weights.source, "revision": weights.revision}
        description["weights"] = place | {"key": key}
    return description


def rebuild(description: dict[str, Any]) -> Any:
    """Rebuild a transform from the dict that `describe` returned."""
    name = re.sub(r"^sdg_transforms\..*\.", "", description["class"])
    if name == "Weightless":
        importlib.import_module("sdg_transforms.checkpoint.earlier.recipe_steps")
    if name not in CLASSES:
        raise ValueError(unknown("transform class", name, CLASSES))
    cls, options = CLASSES[name], description["options"]
    if not (place := description.get("weights")):
        return cls(**options)
    if weights := _IN_MEMORY.get(place["key"]):
        return cls(weights=weights, **options)
    if not place["source"]:
        raise ValueError(
            "This step's weights were only in the memory of the process that described it. Use "
            "save_pretrained(folder) and from_pretrained(folder) before you save a pipeline."
        )
    return cls.from_pretrained(place["source"], revision=place["revision"], **options)
