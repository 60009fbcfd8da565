"""Save a checkpoint folder, and load its weights, checking their shapes, values and checksum."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import safetensors.torch
import torch
from pydantic import JsonValue
from torch import Tensor, nn

from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms._core.limits import MAX_WEIGHT_BYTES, check_bytes
from sdg_transforms.checkpoint.card import CARD_FILE, model_card
from sdg_transforms.checkpoint.config import CONFIG_FILE, Architecture, Config, Origin, PartConfig

Network = TypeVar("Network", bound=nn.Module)


class SavedNetwork(NamedTuple):
    network: nn.Module
    architecture: Architecture
    origin: Origin
    options: dict[str, JsonValue]
    preview_png: bytes | None = None


def check_destination(folder: Path, overwrite: bool) -> Config | None:
    """Check that a checkpoint may be saved in `folder`, and return its existing config, if any."""
    check_writable(folder)
    refuse_existing([folder / CONFIG_FILE, folder / CARD_FILE], overwrite)
    return Config.read(folder / CONFIG_FILE, folder) if (folder / CONFIG_FILE).exists() else None


def save(folder: Path, networks: list[SavedNetwork], overwrite: bool) -> None:
    """Save `networks` in `folder`, each in place of any of its kind, and write the README afresh.

    Weight files are named by their hash, and the config is replaced atomically after they are
    written. So an interrupted save leaves either the old checkpoint or the new one, never a mix.
    """
    old, files, parts = check_destination(folder, overwrite), {}, []
    for network, architecture, origin, options, preview in networks:
        # safetensors refuses tensors that share memory, as tied weights do.
        tensors = {k: x.to("cpu", copy=True).contiguous() for k, x in network.state_dict().items()}
        _check_finite(tensors, f"The {architecture.kind} network")
        content = safetensors.torch.save(tensors)
        name = _file_name(architecture.kind, content)
        part = PartConfig(weights=name, architecture=architecture, options=options, origin=origin)
        files[name] = content
        if part.preview and preview:
            files[part.preview] = preview
        parts.append(part)
    config, stale = Config(parts=parts).replacing(old)
    files |= {CONFIG_FILE: config.to_bytes(), CARD_FILE: model_card(config).encode()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
    for name in stale:
        (folder / name).unlink(missing_ok=True)


def load_network(build: Callable[[], Network], path: Path) -> Network:
    """Build a network, and load the weights in `path`, which must match it exactly."""
    check_bytes(path, path.stat().st_size, MAX_WEIGHT_BYTES)
    try:
        tensors = safetensors.torch.load(content := path.read_bytes())
    except (safetensors.SafetensorError, KeyError) as error:  # KeyError: a dtype that torch lacks.
        raise ValueError(f"{path} is damaged ({error}). Copy or download it again.") from error
    # This draws no random numbers, and a config cannot allocate more than its weights file holds.
    with torch.device("meta"):
        network = build().float()  # Whatever torch's default dtype is.
    expected, found = _layout(network.state_dict()), _layout(tensors)
    for name in sorted(expected | found):
        if (wanted := expected.get(name, "absent")) != (got := found.get(name, "missing")):
            raise ValueError(f"{path} does not match its config: {name} is {got}, not {wanted}.")
    _check_finite(tensors, path)
    check_content(path, content)
    if any(name not in tensors for name, _ in network.named_buffers()):
        # Buffers that are computed and not stored, as in some timm models, need a real build.
        with torch.random.fork_rng(devices=[]):
            network = build().float()
    network.load_state_dict(tensors, assign=True)
    return network


def check_content(path: Path, content: bytes) -> None:
    if path.name != _file_name(path.name.partition("-")[0], content):
        raise ValueError(f"{path} is damaged: it lacks the hash in its name. Get a new copy.")


def _file_name(kind: str, content: bytes) -> str:
    return f"{kind}-{hashlib.sha256(content).hexdigest()[:12]}.safetensors"


def _layout(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    return {name: f"{tensor.dtype} {tuple(tensor.shape)}" for name, tensor in tensors.items()}


def _check_finite(tensors: Mapping[str, Tensor], owner: object) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise ValueError(f"{owner} holds non-finite weights ({name}). Fit them again.")
