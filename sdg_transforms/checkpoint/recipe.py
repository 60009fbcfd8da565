"""The schema of `recipe.json`, which names transforms and their options, and holds no code."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from sdg_transforms._core.records import ADDED, Fraction, Record
from sdg_transforms.checkpoint.config import SampleRate, StoredFile
from sdg_transforms.checkpoint.source import Source, is_on_hub

RECIPE_FILE, PAGE_FILE, PREVIEW_FILE = "recipe.json", "report.md", "preview.png"


class Step(Record):
    #: "slnp", "stylemod", or the name of a baseline.
    transform: str
    #: The name of a shipped weight set. A name's weights never change between releases.
    weights: str | None = None
    options: dict[Literal["p", "strength", "drawings", "inversion"], float] = {}
    effects: Annotated[dict[str, Fraction], ADDED] = {}


class RecipeConfig(StoredFile):
    format: Literal["sdg-transforms recipe"] = "sdg-transforms recipe"
    modality: Literal["image", "audio"]
    steps: Annotated[list[Step], Field(max_length=16)]
    #: The sample rate of the clips that the recipe was tuned on.
    sample_rate: SampleRate | None = None
    #: The tuner's settings and measurements. Loading ignores them.
    tuning: dict[str, JsonValue] = {}


def read_recipe(source: Source, revision: str | None = None) -> RecipeConfig:
    """Read and validate a recipe from a folder, the path of a `recipe.json`, or a hub id."""
    path = Path(source).expanduser()
    if is_on_hub(source, path, revision):
        from sdg_transforms.checkpoint.hub import download  # The client is slow to import.

        path = download(str(source), RECIPE_FILE, revision)
    elif not path.is_file():
        path = path / RECIPE_FILE
    if not path.is_file():
        raise FileNotFoundError(
            f"{source} has no {RECIPE_FILE}. Give the folder that `sdg-transforms tune` wrote; if "
            "it was interrupted, run it again to finish. Weights load with from_pretrained."
        )
    return RecipeConfig.read(path, source)
