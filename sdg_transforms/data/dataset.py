"""Index a data set in memory, and read its samples on demand, in a network's format."""

import hashlib
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms._core.tensors import to_float
from sdg_transforms._core.waveforms import LogMel, normalise_rms, resample
from sdg_transforms.data.masks import Mask

#: Images with a side of up to this many pixels count as small, such as digits and CIFAR.
SMALL_SIDE = 48
#: Fitted transforms run at any size, so fits use images with a side of at most this.
LARGEST_FITTED_SIDE = 96
#: Maps path, label, domain, mask, split or patient to its column's name. "" ignores the column.
Columns = Mapping[str, str]
#: The smallest class from which a sample is held out for validation.
MIN_CLASS_SIZE = 4


class Item(NamedTuple):
    """An image (C, H, W), or a float32 waveform (C, T) with its sample rate."""

    content: Tensor
    rate: int | None = None


@dataclass(frozen=True)
class Format:
    """The image size, or the sample rate and clip duration, at which a network is fitted."""

    size: int | None = None
    sample_rate: int | None = None
    clip_seconds: float | None = None

    @classmethod
    def of(cls, settings: object) -> Self:
        return cls(*(getattr(settings, key.name, None) for key in fields(cls)))

    @classmethod
    def usual(cls, extent: float, rate: int | None) -> Self:
        """Choose a format for data of this `SampleSet.extent` and sample rate."""
        if rate is None:
            return cls(min(max(int(extent), 8), LARGEST_FITTED_SIDE))
        return cls(None, min(max(rate, 4000), 16000), round(min(max(extent, 0.1), 1.0), 2))

    def check(self, modality: str, data: str) -> None:
        fix = "Leave them out, or choose another preset."
        if modality == "audio" and self.size:
            raise ValueError(f"{data} holds audio, and the settings are for images (size). {fix}")
        if modality == "image" and (self.sample_rate or self.clip_seconds):
            other = "audio (sample_rate, clip_seconds)"
            raise ValueError(f"{data} holds images, and the settings are for {other}. {fix}")

    def apply(self, item: Item, start: float | None = None) -> Tensor:
        """Make the central square (3, size, size), or a clip (1, T) that `start` or chance sets."""
        if item.rate is None:
            assert self.size
            centre = tvf.center_crop(item.content, [min(item.content.shape[-2:])])
            centre = centre if centre.dtype == torch.uint8 else to_float(centre)
            return as_rgb(to_float(tvf.resize(centre, [self.size] * 2)).clamp(0, 1))
        assert self.sample_rate and self.clip_seconds
        start = torch.rand(()).item() if start is None else start
        length = round(self.clip_seconds * self.sample_rate)
        return mono_clip(item.content, item.rate, self.sample_rate, length, start)

    def features(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        """Return the function whose outputs a fit compares: pixels, or log-mel spectrograms."""
        if self.sample_rate is None:
            return nn.Identity()
        log_mel = LogMel.short_time(self.sample_rate).to(device)
        # At an RMS of 0.05, the spectrogram's floor is about 60 dB below the clip.
        return lambda clips: log_mel(0.05 * normalise_rms(clips)[0])


def classifier_side(extent: float) -> int:
    return 32 if extent <= SMALL_SIDE else min(int(extent), LARGEST_FITTED_SIDE)


def as_rgb(pixels: Tensor) -> Tensor:
    """Convert (C, H, W) to three channels. More than three are averaged in three groups."""
    if len(pixels) > 3:
        return torch.stack([x.mean(0) for x in to_float(pixels).tensor_split(3)])
    return pixels[[0, 1, 0]] if len(pixels) == 2 else pixels.expand(3, -1, -1)


def clamp_images(batch: Tensor) -> Tensor:
    return batch.clamp(0, 1) if batch.ndim == 4 else batch


def mono_clip(waveform: Tensor, rate: int, target_rate: int, length: int, start: float) -> Tensor:
    """Cut a resampled clip (1, length) from (C, T), at `start`: 0 is the beginning, 1 the end."""
    needed = -(-length * rate // target_rate)
    first = round(start * max(waveform.shape[-1] - needed, 0))
    clip = waveform[:, first : first + needed].mean(0, keepdim=True)
    clip = resample(clip, -(-clip.shape[-1] * target_rate // rate))[:, :length]
    if clip.shape[-1] == length:
        return clip
    # Recorded silence is never zero, and words are not centred. So a short clip goes anywhere in
    # noise at −50 dB. It seeds both draws itself, to be padded alike at every reading.
    generator = torch.Generator().manual_seed(zlib.crc32(clip.numpy().tobytes()))
    level = clip.square().mean().sqrt() * 10 ** (-50 / 20)
    padded = level * torch.randn(1, length, generator=generator)
    first = int(torch.randint(length - clip.shape[-1] + 1, (), generator=generator))
    padded[:, first : first + clip.shape[-1]] = clip
    return padded


@dataclass(frozen=True)
class SampleSet:
    name: str
    #: Empty for data without labels, whose `labels` are all 0.
    classes: list[str]
    labels: Tensor
    #: Reads a sample by index. Given a side length, an image may be decoded at reduced size.
    read: Callable[[int, int | None], Item]
    #: The median shorter side in pixels, or the median duration in seconds.
    extent: float
    #: The median sample rate; None for images.
    rate: int | None
    #: A 48-bit hash of each sample's content.
    digests: Tensor
    #: For segmentation: each sample's mask, and for each mask class a file that contains it.
    masks: list[Mask] = field(default_factory=list)
    mask_classes: dict[str, str] = field(default_factory=dict)
    #: Each sample's case and patient, if known. A case is one image, or all slices of a volume.
    cases: list[str] = field(default_factory=list)
    patients: list[str] = field(default_factory=list)
    #: The least and greatest stored value of each channel, where they are known.
    ranges: list[tuple[float, float]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def modality(self) -> Literal["image", "audio"]:
        return "audio" if self.rate else "image"

    @property
    def channels(self) -> int:
        """Return the number of input channels for a segmentation network: 3 for grey images too."""
        return len(self.ranges) if len(self.ranges) > 1 else 3

    @property
    def fingerprint(self) -> str:
        """Hash the samples' content, labels and masks. File names have no effect."""
        masks = torch.tensor([mask.digest ^ mask.salt for mask in self.masks], dtype=torch.long)
        content = torch.cat([self.digests, self.labels, masks])
        return hashlib.sha256(content.numpy().tobytes()).hexdigest()

    @property
    def sample_hashes(self) -> str:
        """Return a short signature of the set: its 64 smallest sample hashes, in hex."""
        return " ".join(f"{digest:012x}" for digest in self.digests.unique()[:64].tolist())

    def overlaps(self, sample_hashes: str) -> bool:
        """Check whether this set shares samples with another, given that set's `sample_hashes`."""
        theirs = {int(digest, 16) for digest in sample_hashes.split()}
        return len(theirs.intersection(self.digests.tolist())) >= 2

    def subset(self, indices: Tensor) -> "SampleSet":
        rows = indices.tolist()
        return replace(
            self,
            labels=self.labels[indices],
            digests=self.digests[indices],
            masks=[self.masks[row] for row in rows if self.masks],
            cases=[self.cases[row] for row in rows if self.cases],
            patients=[self.patients[row] for row in rows if self.patients],
            read=lambda index, side: self.read(rows[index], side),
        )

    def joined(self, other: "SampleSet") -> "SampleSet":
        def read(index: int, side: int | None) -> Item:
            here = index < len(self)
            return self.read(index, side) if here else other.read(index - len(self), side)

        grouped = self.patients or other.patients
        return replace(
            self,
            name=f"{self.name}, {other.name}",
            labels=torch.cat([self.labels, other.labels]),
            digests=torch.cat([self.digests, other.digests]),
            masks=self.masks + other.masks,
            cases=self._owners("case") + other._owners("case") if grouped else [],
            patients=self._owners("patient") + other._owners("patient") if grouped else [],
            read=read,
        )

    def check_size(self) -> None:
        if not (self.classes or self.masks) and len(self) < 12:
            raise ValueError(f"{self.name} has too few samples: a fit without labels needs 12.")
        if self.classes and (self.labels.bincount() >= MIN_CLASS_SIZE).sum() < 2:
            raise ValueError(
                f"{self.name} has too few samples: {len(self)} in {len(self.classes)} class(es). "
                f"A fit needs two classes with at least {MIN_CLASS_SIZE} readable samples each."
            )

    def batch(self, indices: Tensor, form: Format, start: float | None = None) -> Tensor:
        """Read and stack images (N, 3, size, size) in [0, 1], or mono audio excerpts (N, 1, T)."""
        items = (self.read(index, form.size) for index in indices.tolist())
        return torch.stack([form.apply(item, start) for item in items])

    def by_class(self, indices: Tensor) -> list[Tensor]:
        labels = self.labels[indices]
        return list(indices[labels.argsort(stable=True)].split(labels.bincount().tolist()))

    def groups(self, by: Literal["patient", "case"]) -> list[Tensor]:
        rows = defaultdict(list)
        for index, owner in enumerate(self._owners(by)):
            rows[owner].append(index)
        return list(map(torch.tensor, rows.values()))

    def _owners(self, by: str) -> list[str]:
        known = self.cases if by == "case" else self.patients
        return known or [f"{self.name}/{index}" for index in range(len(self))]

    def split(self, most_held_out: int) -> tuple[Tensor, Tensor]:
        if len(set(self.patients)) > 1 and (parts := self._split_patients(most_held_out)):
            return parts
        if self.patients and self.classes:
            fault = f"{self.name} has too few patients to hold any out"
            if self.patients != self.cases:
                raise ValueError(f"{fault}. Add more, or split by file with --column patient=.")
            warn_of_fit(f"{fault}, so held-out slices are of training volumes, and score too well.")
        classes = self.by_class(torch.randperm(len(self)))
        quota = -(-most_held_out // len(classes))
        large = [rows for rows in classes if len(rows) >= MIN_CLASS_SIZE]
        held = torch.cat([rows[: min(max(len(rows) // 7, 1), quota)] for rows in large])
        order = torch.randperm(len(self))
        is_held = torch.isin(order, held[torch.randperm(len(held))[:most_held_out]])
        return order[~is_held], order[is_held]

    def _split_patients(self, most_held_out: int) -> tuple[Tensor, Tensor] | None:
        """Hold out a fifth of each class's patients, but never its last. Return None if none."""
        patients = self.groups("patient")
        patients = [patients[n] for n in torch.randperm(len(patients)).tolist()]
        if self.masks:
            count = max(len(patients) // 5, 1)
            return torch.cat(patients[count:]), torch.cat(patients[:count])[:most_held_out]
        firsts = [int(self.labels[rows[0]]) for rows in patients]
        wanted = {label: max(count // 5, 1) for label, count in Counter(firsts).items()}
        room = dict.fromkeys(wanted, most_held_out / len(wanted))
        left, is_held = self.labels.bincount(), torch.zeros(len(self), dtype=torch.bool)
        for rows, label in zip(patients, firsts, strict=True):
            if wanted[label] and room[label] > 0:
                own = self.labels[rows].bincount(minlength=len(left))
                if (own < left)[own > 0].all():
                    is_held[rows], left = True, left - own
                    wanted[label], room[label] = wanted[label] - 1, room[label] - len(rows)
        order = torch.randperm(len(self))
        held = order[is_held[order]]
        return (order[~is_held[order]], held[:most_held_out]) if len(held) else None
