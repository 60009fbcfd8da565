"""Choose a device."""

import os

import torch


def pick_device(name: str | torch.device | None) -> torch.device:
    """Return the named device. By default, return the first available of CUDA, MPS and CPU."""
    if name is None or name == "auto":
        cuda, mps = torch.cuda.is_available(), torch.backends.mps.is_available()
        name = "cuda" if cuda else "mps" if mps else "cpu"
    try:
        # Under a launcher, a bare "cuda" would open a context on the first GPU in every process.
        own = (
            f"cuda:{os.environ['LOCAL_RANK']}"
            if str(name) == "cuda" and "LOCAL_RANK" in os.environ
            else name
        )
        torch.zeros(1, device=own).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"Cannot use the device {str(name)!r} here: torch does not know the name, or finds no "
            "such device. Leave it out to get the best of cuda, mps and cpu that is present."
        ) from error
    return torch.device(name)
