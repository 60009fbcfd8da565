"""Fitted weights, held where a parent module cannot reach them."""

import copy
from typing import Any, Generic, TypeVar

import torch
from torch import nn

from sdg_transforms.checkpoint.config import Architecture, Origin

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
