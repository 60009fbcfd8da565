"""A data set that is checked once and then read on demand: only its index stays in memory."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sdg_transforms._core.messages import name_some
from sdg_transforms.samples.kinds.base import Format, Item, SampleKind

#: A class needs this many samples to give one to the held-out split and still be measured.
MIN_CLASS_SIZE = 4
#: Data without labels needs this many.
MIN_UNLABELLED = 12
_STORED_HASHES = 64


@dataclass(frozen=True)
class SampleSet:
    name: str
    kind: SampleKind
    #: Empty for data without labels, whose `labels` are all 0.
    classes: list[str]
    labels: Tensor
    #: Sample `index`, where a picture may come reduced to the given side.
    read: Callable[[int, int | None], Item]
    #: The median shorter side in pixels, or the median duration in seconds.
    extent: float
    #: The median sample rate; None for images.
    rate: int | None
    #: A 48-bit hash of each sample's content.
    digests: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def fingerprint(self) -> str:
        """A digest of the content and labels, whatever the files are called."""
        return hashlib.sha256(torch.cat([self.digests, self.labels]).numpy().tobytes()).hexdigest()

    @property
    def sample_hashes(self) -> str:
        """The smallest digests: enough to recognise these samples in another set."""
        return " ".join(
            f"{digest:012x}" for digest in self.digests.unique()[:_STORED_HASHES].tolist()
        )

    def overlaps(self, sample_hashes: str) -> bool:
        """Two samples must match, because one could be a blank that both sets happen to hold."""
        digests = torch.tensor(
            [int(digest, 16) for digest in sample_hashes.split()], dtype=torch.long
        )
        return int(torch.isin(digests, self.digests).sum()) >= 2

    def subset(self, indices: Tensor) -> "SampleSet":
        rows = indices.tolist()
        return replace(
            self,
            labels=self.labels[indices],
            digests=self.digests[indices],
            read=lambda index, side: self.read(rows[index], side),
        )

    def joined(self, other: "SampleSet") -> "SampleSet":
        """These samples, then those of a set with the same classes."""

        def read(index: int, side: int | None) -> Item:
            here = index < len(self)
            return self.read(index, side) if here else other.read(index - len(self), side)

        return replace(
            self,
            name=f"{self.name}, {other.name}",
            labels=torch.cat([self.labels, other.labels]),
            digests=torch.cat([self.digests, other.digests]),
            read=read,
        )

    def describe_classes(self) -> str:
        return f"{len(self.classes)} classes ({name_some(self.classes, 4)})"

    def check_size(self) -> None:
        if not self.classes and len(self) < MIN_UNLABELLED:
            raise ValueError(
                f"{self.name} has too few samples: {len(self)}. A fit without labels needs "
                f"{MIN_UNLABELLED}."
            )
        if self.classes and (self.labels.bincount() >= MIN_CLASS_SIZE).sum() < 2:
            raise ValueError(
                f"{self.name} has too few samples: {len(self)} in {len(self.classes)} class(es). "
                f"A fit needs two classes with at least {MIN_CLASS_SIZE} readable samples each."
            )

    def batch(self, indices: Tensor, form: Format, start: float | None = None) -> Tensor:
        """Images (N, 3, size, size) in [0, 1], or mono excerpts (N, 1, T) from random places."""
        items = (self.read(index, form.size) for index in indices.tolist())
        return torch.stack([self.kind.formatted(item, form, start) for item in items])

    def by_class(self, indices: Tensor) -> list[Tensor]:
        labels = self.labels[indices]
        return list(indices[labels.argsort(stable=True)].split(labels.bincount().tolist()))

    def split(self, most_held_out: int) -> tuple[Tensor, Tensor]:
        """Shuffled training and held-out indices. Up to a seventh of each class is held out."""
        groups = self.by_class(torch.randperm(len(self)))
        quota = -(-most_held_out // len(groups))
        held = torch.cat(
            [g[: min(max(len(g) // 7, 1), quota)] for g in groups if len(g) >= MIN_CLASS_SIZE]
        )
        order = torch.randperm(len(self))
        is_held = torch.isin(order, held[torch.randperm(len(held))[:most_held_out]])
        return order[~is_held], order[is_held]
