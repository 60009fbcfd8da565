"""Save and load weights as safetensors, checking their shapes, values and checksum."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from sdg_transforms._core.limits import MAX_WEIGHT_BYTES, check_bytes

Network = TypeVar("Network", bound=nn.Module)


def encode(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # safetensors refuses tensors that share memory, as tied weights do.
    plain = {name: x.detach().to("cpu", copy=True).contiguous() for name, x in tensors.items()}
    if broken := _non_finite(plain):
        raise ValueError(f"Refusing to save non-finite weights ({broken}).")
    return safetensors.torch.save(plain, metadata)


def file_name(kind: str, content: bytes) -> str:
    return f"{kind}-{hashlib.sha256(content).hexdigest()[:12]}.safetensors"


def check_content(name: str, content: bytes, source: object) -> None:
    """Raise a ValueError if a weights file's `content` does not match the hash in its `name`."""
    if name != file_name(name.partition("-")[0], content):
        raise ValueError(
            f"{source} is damaged: its content does not have the hash in its name. Copy or "
            "download it again."
        )


def load_network(build: Callable[[], Network], path: Path) -> Network:
    """Build a network, and load the weights in `path`, which must match it exactly.

    It is first built on the meta device. That uses no random numbers, and stops a config from
    allocating more memory than its weights file holds.
    """
    check_bytes(path, path.stat().st_size, MAX_WEIGHT_BYTES)
    content = path.read_bytes()
    try:
        tensors = safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError) as error:  # KeyError: a dtype that torch lacks.
        raise ValueError(f"{path} is damaged ({error}). Copy or download it again.") from error
    with torch.device("meta"):
        network = build().float()  # Whatever torch's default dtype is.
    expected, found = _layout(network.state_dict()), _layout(tensors)
    if expected != found:
        name = min(name for name in expected | found if expected.get(name) != found.get(name))
        raise ValueError(
            f"{path} does not match its config: tensor {name!r} should be "
            f"{expected.get(name, 'absent')} and is {found.get(name, 'missing')}."
        )
    if broken := _non_finite(tensors):
        raise ValueError(f"{path} holds non-finite weights ({broken}). Fit them again.")
    check_content(path.name, content, path)
    if any(name not in tensors for name, _ in network.named_buffers()):
        # Buffers that are computed and not stored, as in some timm models, need a real build.
        with torch.random.fork_rng(devices=[]):
            network = build().float()
    network.load_state_dict(tensors, assign=True)
    return network


def _layout(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    return {name: f"{tensor.dtype} {tuple(tensor.shape)}" for name, tensor in tensors.items()}


def _non_finite(tensors: Mapping[str, Tensor]) -> str | None:
    return next((name for name, tensor in tensors.items() if not tensor.isfinite().all()), None)
