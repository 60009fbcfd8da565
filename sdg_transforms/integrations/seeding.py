"""Let another library's seed decide a transform's random parameters."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SAMPLERS = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm),
    *(torch.bernoulli, torch.multinomial, torch.normal),
    *(Tensor.bernoulli, Tensor.multinomial),
    *(Tensor.bernoulli_, Tensor.exponential_, Tensor.normal_, Tensor.random_, Tensor.uniform_),
}


class _PrivateGenerator(TorchFunctionMode):
    """Makes torch's random functions use a private generator, even inside torchvision."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _SAMPLERS and kwargs.get("generator") is None:
            kwargs = kwargs | {"generator": self._generator}
        return func(*args, **kwargs)


def private_generator(seed: int) -> TorchFunctionMode:
    """Return a context in which this thread samples from a private CPU generator.

    The numbers are those that `torch.manual_seed(seed)` would give. torch's global generator is
    neither read nor changed, and other threads are not affected.
    """
    return _PrivateGenerator(seed)
