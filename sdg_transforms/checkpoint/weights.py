"""Hold fitted weights, save them, and load them with a check of their shapes, values and hash."""

import copy
import hashlib
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import safetensors.torch
import torch
from pydantic import JsonValue
from torch import Tensor, nn

from sdg_transforms._core.checks import MAX_WEIGHT_BYTES, check_bytes
from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms.checkpoint.card import CARD_FILE, model_card
from sdg_transforms.checkpoint.config import CONFIG_FILE, Architecture, Config, Origin, PartConfig
from sdg_transforms.checkpoint.source import Source, open_checkpoint, shipped_names

Network = TypeVar("Network", bound=nn.Module)
A = TypeVar("A", bound=Architecture)
#: A network to save, with its transform's options and the PNG of its preview.
SavedNetwork = tuple[nn.Module, Architecture, Origin, dict[str, JsonValue], bytes | None]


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
    expected, found = (
        {name: f"{x.dtype} {tuple(x.shape)}" for name, x in state.items()}
        for state in (network.state_dict(), tensors)
    )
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


def _check_finite(tensors: Mapping[str, Tensor], owner: object) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise ValueError(f"{owner} holds non-finite weights ({name}). Fit them again.")


class Weights(Generic[A]):
    """A frozen network with its architecture and origin.

    This is not an `nn.Module`, so no optimiser, `state_dict`, `.half()` or `.requires_grad_()` of
    a parent sees it. The network stays on the CPU, which makes it safe in forked workers; other
    devices get a copy when an input first arrives there.
    """

    #: Where `from_pretrained` found the weights: a shipped name, a folder or a hub id.
    source: str | None = None
    revision: str | None = None

    def __init__(self, network: nn.Module, architecture: A, origin: Origin) -> None:
        self.network = network.cpu().eval().requires_grad_(False)
        self.architecture = architecture
        self.origin = origin
        self._copies: dict[torch.device, nn.Module] = {}

    def on(self, device: torch.device) -> Any:
        if device.type == "cpu":
            return self.network
        if device not in self._copies:
            with torch.inference_mode(False):
                self._copies[device] = copy.deepcopy(self.network).to(device)
        return self._copies[device]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_copies": {}}


def load_weights(
    source: Source, revision: str | None, kind: str, build: Callable[[Any], nn.Module]
) -> tuple[Weights[Any], dict[str, Any]]:
    checkpoint = open_checkpoint(source, revision)
    part = checkpoint.part(kind)
    with torch.inference_mode(False):
        network = load_network(lambda: build(part.architecture), checkpoint.file(part.weights))
    weights = Weights(network, part.architecture, part.origin)
    is_folder = source not in shipped_names() and Path(source).expanduser().is_dir()
    weights.source = str(Path(source).expanduser().resolve() if is_folder else source)
    weights.revision = revision
    return weights, part.options


class Publishable:
    def _parts(self) -> list[SavedNetwork]:
        raise NotImplementedError

    def save_pretrained(self, folder: Source, *, overwrite: bool = False) -> None:
        """Write the weights, the current options, a model card and a preview to `folder`.

        If the folder holds a checkpoint already, pass `overwrite=True`. Only the same type of
        transform is replaced: saving an `XCrop` keeps a `StyleModAugment` that is there.
        """
        save(Path(folder).expanduser(), self._parts(), overwrite)

    def push_to_hub(self, repo_id: str, *, private: bool = False) -> str:
        """Upload what `save_pretrained` writes to the hub's "OWNER/REPO", and return its URL."""
        from sdg_transforms.checkpoint.hub import push  # The client is slow to import.

        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return push(Path(folder), repo_id, private)
