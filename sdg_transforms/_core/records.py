"""Define validated, immutable configs, and bounded number types for their fields."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_serializer

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
#: Marks a field added after the first release, as in `Annotated[int, ADDED] = 0`. Its default must
#: keep older files' meaning. The default is not saved, so their hashes do not change either.
ADDED = "added after the first release"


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
    """Summarise a validation error's first five problems on one line."""
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
    return "; ".join(faults) + "."
