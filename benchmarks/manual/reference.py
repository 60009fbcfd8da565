"""The reference tables: the public names, and the settings with their `#:` comments."""

import inspect
import json
import re

from pydantic import BaseModel

import sdg_transforms
from benchmarks.manual.records import with_code
from sdg_transforms import bench, nn, pretrain
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.pretrain.geada.settings import GEADASettings, GeneratorDesign
from sdg_transforms.pretrain.settings import Settings
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.pretrain.stylemod.fit import StyleModSettings

_RECORDS: dict[str, dict[str, type[BaseModel]]] = {
    "fits": {"": Settings},
    "generator": {"generator": GeneratorDesign},
    "slnp": {**SLNPSettings.groups},
    "geada": {name: x for name, x in GEADASettings.groups.items() if name != "generator"},
    "stylemod": {name: x for name, x in StyleModSettings.groups.items() if name != "generator"},
    "bench": {**BenchSettings.groups, "": BenchSettings},
}
_FIELD = re.compile(r"((?:^    #:.*\n)*)^    (\w+): .*?(?:#:(.*))?$", re.MULTILINE)


def settings(name: str) -> str:
    rows = [["group", "setting", "default", "meaning"]]
    for group, record in _RECORDS[name].items():
        fields = [
            x for x in _FIELD.findall(inspect.getsource(record)) if x[1] in record.model_fields
        ]
        for place, (above, field, beside) in enumerate(fields):
            if not (meaning := above.replace("#:", "") + beside):
                raise ValueError(f"The setting {field} needs a `#:` comment.")
            default = record.model_fields[field].default
            shown = json.dumps(default) if isinstance(default, int | float | str) else ""
            rows.append([f"`{group}`" if group and not place else "", f"`{field}`", shown, meaning])
    return with_code(rows)


def public_names() -> str:
    rows = [
        [f"`{module.__name__}`", ", ".join(f"`{name}`" for name in module.__all__)]
        for module in (sdg_transforms, pretrain, bench, nn)
    ]
    return with_code([["module", "names"], *rows])
