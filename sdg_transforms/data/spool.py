"""Random access to a data set that can only be iterated."""

import itertools
import pickle
import tempfile
import warnings
import weakref
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only

from sdg_transforms._messages import FitWarning

MAX_ENTRIES = 100_000


class Spool:
    """The stream's first `MAX_ENTRIES` entries, kept in a private temporary file."""

    def __init__(self, stream: Iterable[Any]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = []
        for entry in itertools.islice(stream, MAX_ENTRIES):
            self._offsets.append(self._file.tell())
            # A view would be pickled with all of the tensor that it was sliced from.
            pickle.dump(tree_map_only(Tensor, Tensor.clone, entry), self._file)
        if len(self) == MAX_ENTRIES:
            message = f"Only the first {MAX_ENTRIES:,} samples of an iterable data set are used."
            warnings.warn(message, FitWarning, stacklevel=2)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> Any:
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)
