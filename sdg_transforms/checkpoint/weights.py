"""Hold fitted weights where a parent module cannot reach them, and load and publish them."""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import nn

from sdg_transforms.checkpoint.config import Architecture, Origin
from sdg_transforms.checkpoint.folder import SavedNetwork, load_network, save
from sdg_transforms.checkpoint.source import Source, open_checkpoint, shipped_names

A = TypeVar("A", bound=Architecture)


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
    """Load a checkpoint's network of one `kind`, and return it with its saved options."""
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
    """A mixin that saves and publishes the networks that its subclass lists in `_parts`."""

    def _parts(self) -> list[SavedNetwork]:
        raise NotImplementedError

    def save_pretrained(self, folder: Source, *, overwrite: bool = False) -> None:
        """Write the weights, the current options, a model card and a preview to `folder`.

        If the folder holds a checkpoint already, pass `overwrite=True`. Only the same type of
        transform is replaced: saving an `XCrop` keeps a `StyleModAugment` that is there.
        """
        save(Path(folder).expanduser(), self._parts(), overwrite)

    def push_to_hub(self, repo_id: str, *, private: bool = False) -> str:
        """Upload what `save_pretrained` writes to the Hugging Face Hub, as one commit.

        `repo_id` is "OWNER/REPO". Return the repository's URL.
        """
        from sdg_transforms.checkpoint.hub import push  # The client is slow to import.

        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return push(Path(folder), repo_id, private)
