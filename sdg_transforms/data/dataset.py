"""A data set that is checked once and then read on demand: only its index stays in memory."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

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
class MaskInfo:
    """One sample's mask."""

    #: Class numbers, uint8 (H, W).
    read: Callable[[], Tensor]
    #: The slices of a volume are one case, which is scored whole. A patient may have several.
    case: str
    patient: str
    digest: int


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
    #: For segmentation: each sample's mask, and the masks' classes, each with a file that has it.
    masks: list[MaskInfo] = field(default_factory=list)
    mask_classes: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def fingerprint(self) -> str:
        """A digest of the content and labels, whatever the files are called."""
        masks = torch.tensor([mask.digest for mask in self.masks], dtype=torch.long)
        return hashlib.sha256(
            torch.cat([self.digests, self.labels, masks]).numpy().tobytes()
        ).hexdigest()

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
            masks=[self.masks[row] for row in rows if self.masks],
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
            masks=self.masks + other.masks,
            read=read,
        )

    def describe_classes(self) -> str:
        return f"{len(self.classes)} classes ({name_some(self.classes, 4)})"

    def check_size(self) -> None:
        if not (self.classes or self.masks) and len(self) < MIN_UNLABELLED:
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

    def groups(self, by: str) -> list[Tensor]:
        """The indices of each "case" or "patient". Without masks, each sample is its own."""
        rows = defaultdict(list)
        for index in range(len(self)):
            rows[getattr(self.masks[index], by) if self.masks else index].append(index)
        return list(map(torch.tensor, rows.values()))

    def split(self, most_held_out: int) -> tuple[Tensor, Tensor]:
        """Shuffled training and held-out indices. Up to a seventh of each class is held out.

        With masks it is a fifth of the patients, and never part of one.
        """
        if self.masks and len(patients := self.groups("patient")) > 1:
            patients = [patients[n] for n in torch.randperm(len(patients)).tolist()]
            count = max(len(patients) // 5, 1)
            return torch.cat(patients[count:]), torch.cat(patients[:count])[:most_held_out]
        groups = self.by_class(torch.randperm(len(self)))
        quota = -(-most_held_out // len(groups))
        held = torch.cat(
            [g[: min(max(len(g) // 7, 1), quota)] for g in groups if len(g) >= MIN_CLASS_SIZE]
        )
        order = torch.randperm(len(self))
        is_held = torch.isin(order, held[torch.randperm(len(held))[:most_held_out]])
        return order[~is_held], order[is_held]
