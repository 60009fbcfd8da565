"""Saving and publishing, for the transforms and for the results of fits."""

import tempfile
from pathlib import Path

from sdg_transforms.checkpoint.folder import SavedNetwork, save
from sdg_transforms.checkpoint.source import Source


class Publishable:
    """A mixin that adds `save_pretrained` and `push_to_hub`.

    A subclass defines `_parts`, which lists the networks to save.
    """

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
        from sdg_transforms.checkpoint.publish import push  # The client is slow to import.

        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return push(Path(folder), repo_id, private)
