"""The reference tables: the public names, and the settings with their `#:` comments."""

import inspect
import json
import re

from pydantic import BaseModel

import sdg_transforms
from benchmarks.manual.records import with_code
from sdg_transforms import bench, nn, pretrain
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.settings import Settings
from sdg_transforms.pretrain.slnp import SLNPSettings
from sdg_transforms.pretrain.stylemod import StyleModSettings

_RECORDS: dict[str, dict[str, type[BaseModel]]] = {
    "fits": {"": Settings},
    "slnp": {**SLNPSettings.groups},
    "geada": {**GEADASettings.groups},
    "stylemod": {**StyleModSettings.groups},
    "bench": {**BenchSettings.groups, "": BenchSettings},
}
_FIELD = re.compile(r"((?:^    #:.*\n)*)^    (\w+): .*?(?:#:(.*))?$", re.MULTILINE)


def settings(name: str) -> str:
    """List each group's settings, with their defaults and meanings."""
    blocks = []
    for group, record in _RECORDS[name].items():
        lines = [f"`[{group}]`\n"] if group else []
        for above, field, beside in _FIELD.findall(inspect.getsource(record)):
            if field not in record.model_fields:
                continue
            if not (meaning := " ".join((above.replace("#:", "") + beside).split())):
                raise ValueError(f"The setting {field} needs a `#:` comment.")
            default = record.model_fields[field].default
            shown = f"={json.dumps(default)}" if isinstance(default, int | float | str) else ""
            lines.append(f"- `{field}{shown}`: {meaning}")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def public_names() -> str:
    rows = [
        [f"`{module.__name__}`", ", ".join(f"`{name}`" for name in module.__all__)]
        for module in (sdg_transforms, pretrain, bench, nn)
    ]
    return with_code([["module", "names"], *rows])
