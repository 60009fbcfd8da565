"""Describe a transform in a few JSON values, and rebuild it from them."""

import uuid
from typing import Any
from weakref import WeakValueDictionary

from sdg_transforms._core.messages import unknown

#: Every transform class, by its full name. Only these can be rebuilt.
CLASSES: dict[str, Any] = {}
#: The live weights that `describe` has seen, by key, so that `rebuild` need not read a file.
_IN_MEMORY: WeakValueDictionary[str, Any] = WeakValueDictionary()


def describe(transform: Any) -> dict[str, Any]:
    """Describe a transform by its class, its options and where its weights can be found."""
    cls = type(transform)
    description = {"class": f"{cls.__module__}.{cls.__qualname__}", "options": transform._options()}
    if weights := getattr(transform, "_weights", None):
        key = vars(weights).setdefault("key", uuid.uuid4().hex)
        _IN_MEMORY[key] = weights
        description["weights"] = {
            "source": weights.source,
            "revision": weights.revision,
            "key": key,
        }
    return description


def rebuild(description: dict[str, Any]) -> Any:
    """Rebuild a transform from the dict that `describe` returned."""
    if description["class"] not in CLASSES:
        raise ValueError(unknown("transform class", description["class"], CLASSES))
    cls, options = CLASSES[description["class"]], description["options"]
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
