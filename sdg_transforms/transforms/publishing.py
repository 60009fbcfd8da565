"""Saving and publishing, for the transforms and for the results of fits."""

import tempfile
from pathlib import Path

from sdg_transforms.checkpoint.folder import SavedNetwork, save
from sdg_transforms.checkpoint.source import Source


class Publishable:
    """A mixin that adds `save_pretrained` and `push_to_hub` to any class that defines `_parts`."""

    def _parts(self) -> list[SavedNetwork]:
        raise NotImplementedError

    def save_pretrained(self, folder: Source, *, overwrite: bool = False) -> None:
        """Write the weights, the current options, a model card and a preview.

        Saving over a checkpoint needs `overwrite=True`. Its transforms of other kinds are kept.
        """
        save(Path(folder).expanduser(), self._parts(), overwrite)

    def push_to_hub(self, repo_id: str, *, private: bool = False) -> str:
        """Publish what `save_pretrained` writes as one commit; return the repository's address."""
        from sdg_transforms.checkpoint.publish import push  # The client is slow to import.

        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return push(Path(folder), repo_id, private)
