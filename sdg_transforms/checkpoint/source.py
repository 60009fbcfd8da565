"""Find a checkpoint or a recipe by shipped name, folder or hub id, and list the shipped names."""

import fnmatch
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sdg_transforms._core.messages import unknown
from sdg_transforms.checkpoint.config import CLASSES, CONFIG_FILE, Config, PartConfig, RecipeConfig

SHIPPED = Path(__file__).parent.parent / "weights"
Source = str | os.PathLike[str]
RECIPE_FILE = "recipe.json"
#: The use and licence of each weight set. The recommended sets come first.
_SETS = {
    "general-v2": ("any images: photos, scans, volumes and digits", "MIT"),
    "speech-v3": ("speech, with other voices, rooms and microphones", "CC BY-SA 4.0"),
    "general": ("any images, with one style in each (older)", "CC BY 2.0"),
    "photos": ("photos, from other cameras or as drawings (older)", "CC BY 2.0"),
    "scans": ("medical and microscope images, slices and volumes (older)", "MIT"),
    "digits-v2": ("digits, and other small symbols (older)", "CC BY-SA 3.0"),
    "speech-v2": ("sound, through other microphones, rooms and lines (older)", "CC BY-SA 4.0"),
    "natural-images": ("photos, as drawings (older)", "research only"),
    "digits": ("digits (older)", "CC BY-SA 3.0"),
    "speech": ("speech (older)", "CC BY-SA 4.0"),
}


class Checkpoint(NamedTuple):
    name: str
    config: Config
    #: Returns the local path of one of the checkpoint's files, and downloads it if needed.
    file: Callable[[str], Path]

    def part(self, kind: str) -> PartConfig:
        parts = {part.kind: part for part in self.config.parts}
        if kind not in parts:
            method = kind if kind in ("slnp", "stylemod") else "geada"
            others = " or ".join(CLASSES.get(x, "load_classifier") for x in parts)
            instead = " `XCrop.for_dataset(data)` needs no weights." if kind == "xcrop" else ""
            raise ValueError(
                f"{self.name} has no {kind} weights, only {', '.join(parts)}. Load it with "
                f"{others}, or make them with `sdg-transforms fit {method}`.{instead}"
            )
        return parts[kind]


def shipped_names() -> list[str]:
    return sorted(config.parent.name for config in SHIPPED.glob(f"*/{CONFIG_FILE}"))


def is_on_hub(source: Source, path: Path, revision: str | None) -> bool:
    """Check whether `source`, whose local `path` comes first, is a hub id."""
    if path.exists() and revision is not None:
        raise ValueError(f"revision= is for hub ids, and {source} is local. Leave it out.")
    is_id = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source, re.ASCII)
    return bool(is_id) and not path.exists()


def open_checkpoint(source: Source, revision: str | None = None) -> Checkpoint:
    """Read the config of a shipped name, or else a folder, or else a hub id at `revision`."""
    name, is_text = os.fspath(source), isinstance(source, str)
    folder = SHIPPED / name if is_text and name in shipped_names() else Path(name).expanduser()
    if is_on_hub(source, folder, revision):
        from sdg_transforms.checkpoint.hub import download  # The client is slow to import.

        path = download(name, CONFIG_FILE, revision)
        commit = path.parent.name
        return Checkpoint(name, Config.read(path, name), lambda file: download(name, file, commit))
    if not folder.exists():
        hint = unknown("shipped name", name, shipped_names()) if is_text and "/" not in name else ""
        raise FileNotFoundError(f"No such folder: {name}. {hint}".strip())
    if folder.is_file():
        raise NotADirectoryError(f"{name} is a file. Give the checkpoint's folder.")
    if not (folder / CONFIG_FILE).is_file():
        raise FileNotFoundError(
            f"{name} is not a checkpoint folder: it has no {CONFIG_FILE}. Give the folder that "
            "`fit` or save_pretrained wrote; if the fit was interrupted, run it again to finish. "
            "What `tune` wrote loads with load_recipe."
        )

    def file(file_name: str) -> Path:
        if not (folder / file_name).is_file():
            raise FileNotFoundError(f"{name} lacks {file_name}. Copy the whole checkpoint folder.")
        return folder / file_name

    return Checkpoint(name, Config.read(folder / CONFIG_FILE, name), file)


def read_recipe(source: Source, revision: str | None = None) -> RecipeConfig:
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


class Pretrained(NamedTuple):
    """A shipped weight set, with the classes that load it and the licence of its training data."""

    name: str
    use: str
    transforms: tuple[str, ...]
    data: str
    licence: str
    megabytes: float


def list_pretrained(pattern: str = "*") -> list[Pretrained]:
    """List the weight sets that ship with the package, filtered by a glob such as "digits*"."""
    found = []
    for name in fnmatch.filter(_SETS, pattern):
        parts, (use, licence) = open_checkpoint(name).config.parts, _SETS[name]
        size = round(sum((SHIPPED / name / x.weights).stat().st_size for x in parts) / 1e6, 2)
        classes = tuple(sorted(CLASSES[part.kind] for part in parts))
        found.append(Pretrained(name, use, classes, parts[0].origin.data, licence, size))
    return found
