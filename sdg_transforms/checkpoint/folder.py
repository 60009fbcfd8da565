"""Save a checkpoint folder."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue
from torch import nn

from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms.checkpoint.card import CARD_FILE, model_card
from sdg_transforms.checkpoint.config import (
    CONFIG_FILE,
    Architecture,
    Config,
    Origin,
    PartConfig,
    read_config,
)
from sdg_transforms.checkpoint.tensors import encode, file_name


@dataclass(frozen=True)
class SavedNetwork:
    """One network of a checkpoint, ready to be saved."""

    network: nn.Module
    architecture: Architecture
    origin: Origin
    options: dict[str, JsonValue]
    preview_png: bytes | None = None


def check_destination(folder: Path, overwrite: bool) -> Config | None:
    """Check that a checkpoint may be saved in `folder`, and return its existing config, if any.

    Raise if the folder is not writable or, without `overwrite`, if it has a config or a README.
    """
    check_writable(folder)
    refuse_existing([folder / CONFIG_FILE, folder / CARD_FILE], overwrite)
    return read_config(folder / CONFIG_FILE, folder) if (folder / CONFIG_FILE).exists() else None


def save(folder: Path, parts: list[SavedNetwork], overwrite: bool) -> None:
    """Save the networks `parts` as a checkpoint in `folder`, and write its README afresh.

    Each replaces any saved network of the same kind, such as "stylemod". Other networks and
    unrelated files are kept.

    Weight files are named by their hash, and the config is replaced atomically after they are
    written. So an interrupted save leaves either the old checkpoint or the new one, never a mix.
    """
    old = check_destination(folder, overwrite)
    weights, previews, entries = {}, {}, []
    for part in parts:
        content = encode(part.network.state_dict())
        name = file_name(part.architecture.kind, content)
        entry = PartConfig(
            weights=name, architecture=part.architecture, options=part.options, origin=part.origin
        )
        entries.append(entry)
        weights[name] = content
        if entry.preview and part.preview_png:
            previews[entry.preview] = part.preview_png
    config = old.updated(entries) if old else Config(parts=entries)
    files = weights | previews
    files |= {CONFIG_FILE: config.to_bytes(), CARD_FILE: model_card(config).encode()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
    for name in replaced_weights(old, config):
        (folder / name).unlink(missing_ok=True)


def replaced_weights(old: Config | None, new: Config) -> set[str]:
    before = {part.weights for part in old.parts} if old else set()
    return before - {part.weights for part in new.parts}
