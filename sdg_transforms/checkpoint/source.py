"""Find a checkpoint by shipped name, folder or hub id."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sdg_transforms._core.messages import unknown
from sdg_transforms.checkpoint.config import CONFIG_FILE, Config, PartConfig, read_config

SHIPPED = Path(__file__).parent.parent / "weights"

Source = str | os.PathLike[str]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: Config
    #: Returns the local path of one of the checkpoint's files, and downloads it if needed.
    file: Callable[[str], Path]

    def part(self, kind: str) -> PartConfig:
        parts = {part.kind: part for part in self.config.parts}
        if kind not in parts:
            method = kind if kind in ("slnp", "stylemod") else "geada"
            instead = " `XCrop.for_dataset(data)` needs no weights." if kind == "xcrop" else ""
            raise ValueError(
                f"{self.name} has no {kind} weights, only {', '.join(parts)}. Load it with the "
                f"matching class, or make them with `sdg-transforms fit {method}`.{instead}"
            )
        return parts[kind]


def shipped_names() -> list[str]:
    return sorted(config.parent.name for config in SHIPPED.glob(f"*/{CONFIG_FILE}"))


def is_hub_id(source: Source) -> bool:
    return isinstance(source, str) and bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source, re.ASCII))


def open_checkpoint(source: Source, revision: str | None = None) -> Checkpoint:
    """Find a checkpoint and read its config. Its weights are not yet loaded or downloaded.

    A string is tried as the name of weights that ship with the package, then as a folder, then as a
    Hugging Face hub id. A `Path` is always a folder. `revision` is for hub ids only.
    """
    name = os.fspath(source)
    text = isinstance(source, str)
    folder = SHIPPED / name if text and name in shipped_names() else Path(name).expanduser()
    if folder.exists():
        if revision is not None:
            raise ValueError(f"revision= is for hub ids, and {name} is local. Leave it out.")
        return open_folder(folder, name)
    if is_hub_id(source):
        from sdg_transforms.checkpoint.hub import download  # The client is slow to import.

        path = download(name, CONFIG_FILE, revision)
        commit = path.parent.name
        return Checkpoint(name, read_config(path, name), lambda file: download(name, file, commit))
    hint = unknown("shipped name", name, shipped_names()) if text and "/" not in name else ""
    raise FileNotFoundError(f"No such folder: {name}. {hint}".strip())


def open_folder(folder: Path, name: str) -> Checkpoint:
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

    return Checkpoint(name, read_config(folder / CONFIG_FILE, name), file)
