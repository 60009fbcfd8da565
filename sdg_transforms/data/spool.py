"""Random access to a data set that can only be iterated."""

import mmap
import pickle
import tempfile
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only


class Spool:
    """An indexable copy of a stream's entries, in a private temporary file."""

    def __init__(self, stream: Iterable[Any]) -> None:
        self._ends = [0]
        with tempfile.TemporaryFile() as file:
            for entry in stream:
                # Clone tensors, since pickling a view would store its whole underlying storage.
                pickle.dump(tree_map_only(Tensor, Tensor.clone, entry), file)
                self._ends.append(file.tell())
            file.write(b"\0")  # An empty file cannot be mapped.
            file.flush()
            # Use a memory map, since forked workers would share an open file's position.
            self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Any:
        return pickle.loads(self._content[self._ends[index] : self._ends[index + 1]])
