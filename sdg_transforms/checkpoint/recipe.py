"""The schema of `recipe.json`, which names transforms and their options, and holds no code."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue, ValidationError

from sdg_transforms._core.limits import MAX_CONFIG_BYTES, check_bytes
from sdg_transforms._core.records import ADDED, Fraction, Record, explain
from sdg_transforms.checkpoint.config import SampleRate
from sdg_transforms.checkpoint.source import Source, is_hub_id

RECIPE_FILE, PAGE_FILE, PREVIEW_FILE = "recipe.json", "report.md", "preview.png"
FORMAT_VERSION = 1


class Step(Record):
    #: "slnp", "stylemod", or the name of a baseline.
    transform: str
    #: The name of a shipped weight set. A name's weights never change between releases.
    weights: str | None = None
    options: dict[Literal["p", "strength", "drawings", "inversion"], float] = {}
    effects: Annotated[dict[str, Fraction], ADDED] = {}


class RecipeConfig(Record):
    format: Literal["sdg-transforms recipe"] = "sdg-transforms recipe"
    format_version: Annotated[int, Field(ge=1)] = FORMAT_VERSION
    modality: Literal["image", "audio"]
    steps: Annotated[list[Step], Field(max_length=16)]
    #: The sample rate of the clips that the recipe was tuned on.
    sample_rate: SampleRate | None = None
    #: The tuner's settings and measurements. Loading ignores them.
    tuning: dict[str, JsonValue] = {}

    def to_bytes(self) -> bytes:
        return (self.model_dump_json(indent=2) + "\n").encode()


def read_recipe(source: Source, revision: str | None = None) -> RecipeConfig:
    """Read and validate a recipe: the list of transforms and options that `tune` chose.

    `source` is a folder, the path of a `recipe.json`, or a Hugging Face hub id.
    """
    path = Path(source).expanduser()
    if not path.exists() and is_hub_id(source):
        from sdg_transforms.checkpoint.hub import download  # The client is slow to import.

        path = download(str(source), RECIPE_FILE, revision)
    elif revision is not None:
        raise ValueError(f"revision= is for hub ids, and {source} is local. Leave it out.")
    elif not path.is_file():
        path = path / RECIPE_FILE
    if not path.is_file():
        raise FileNotFoundError(
            f"{source} has no {RECIPE_FILE}. Give the folder that `sdg-transforms tune` wrote; if "
            "it was interrupted, run it again to finish. Weights load with from_pretrained."
        )
    check_bytes(f"The recipe {source}", path.stat().st_size, MAX_CONFIG_BYTES)
    try:
        raw = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The recipe {source} is not valid JSON: {error}.") from error
    version = raw.get("format_version") if isinstance(raw, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(f"The recipe {source} has format {version}. Upgrade sdg-transforms.")
    try:
        return RecipeConfig.model_validate(raw)
    except ValidationError as error:
        raise ValueError(f"The recipe {source} is invalid: {explain(error)}") from error
