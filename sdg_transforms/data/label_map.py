"""Decide once, for a whole data set, which class each stored mask value stands for."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sdg_transforms._core.messages import FitWarning, name_some
from sdg_transforms.samples.kinds.rasters import Raster

MAX_CLASSES = 64
#: A colour is numbered as this plus its 24 bits, and a grey as its level.
COLOUR = 2**24
_MOST_STORED_VALUES = 4096
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif")
#: A value forms regions if this fraction of its pixels have eight neighbours like themselves.
_INTERIOR = 0.1
#: JPEG shifts flat black or white by up to this fraction of the range.
_JPEG_SHIFT = 0.125


@dataclass(eq=False)
class MaskFile:
    """The values that one mask file holds."""

    path: Path
    #: Its path as messages show it.
    name: str
    #: For each stored value: its pixels, and those of them that lie inside a region of it.
    pixels: Counter[int] = field(default_factory=Counter)
    interior: Counter[int] = field(default_factory=Counter)
    #: The colour of each palette index.
    palette: list[int] | None = None
    #: The names that nnU-Net's dataset.json gives to values.
    declared: dict[int, str] = field(default_factory=dict)

    @property
    def lossy(self) -> bool:
        return self.path.suffix.lower() in _LOSSY_SUFFIXES

    def read(self, mask: Raster) -> Tensor:
        """Convert a mask (T, Z, C, H, W) to one int32 for each pixel, and count its values."""
        labels = torch.from_numpy(_one_number(mask))
        if mask.palette is not None:
            self.palette = _colour_numbers(mask.palette).tolist()
        for plane in labels.flatten(0, 1):
            rows = (plane[:, 1:-1] == plane[:, :-2]) & (plane[:, 1:-1] == plane[:, 2:])
            columns = ((plane[1:-1] == plane[:-2]) & (plane[1:-1] == plane[2:]))[:, 1:-1]
            inside = plane[1:-1, 1:-1][columns & rows[:-2] & rows[1:-1] & rows[2:]]
            for counter, values in ((self.pixels, plane), (self.interior, inside)):
                found, counts = np.unique(values.numpy(), return_counts=True)
                counter.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
            if len(self.pixels) > _MOST_STORED_VALUES:
                raise ValueError("it has thousands of values. Save one for each class, as PNG")
        return labels


class LabelMap:
    """One mapping from stored values to classes, for all of `files`.

    Class 0 is the background. Ignored pixels get the number after the last class.
    """

    def __init__(self, files: Sequence[MaskFile], ignore_index: int | None = None) -> None:
        self._files = files
        self._declared = {value: name for x in files for value, name in x.declared.items()}
        self._ignored = {value for value, name in self._declared.items() if name == "ignore"}
        self._ignored |= set() if ignore_index is None else {ignore_index}
        #: For each file, the label that each of its stored values stands for. None is ignored.
        self._labels = self._resolve_palettes()
        self._threshold = self._blur_threshold()
        self._binary = self._threshold is not None or all(
            found <= {0, 1} or found <= {0, 255} for found in map(self._labels_of, files)
        )
        self._had_1_and_255 = {1, 255} <= self._pixels().keys()
        if self._binary:
            self._binarise()
        pixels = self._pixels()
        labels = sorted(pixels, key=lambda x: (x != 0, x))
        if labels and labels[0] != 0 and labels[-1] >= COLOUR:  # There is no black.
            labels.sort(key=lambda x: pixels[x] != max(pixels.values()))
        self._classes = [0, 1] if self._binary else labels

    @property
    def names(self) -> list[str]:
        if self._binary:
            return ["background", "foreground"]
        return [self._declared.get(x) or _shown(x) for x in self._classes]

    def table(self, file: MaskFile) -> dict[int, int]:
        """Map a file's stored values, in rising order, to class numbers."""
        numbers = {label: n for n, label in enumerate([*self._classes, None])}
        return {value: numbers[label] for value, label in sorted(self._labels[file].items())}

    def rereads(self, file: MaskFile) -> bool:
        """Check whether a file's classes are anything other than its stored values in order."""
        changed = (x for x, label in self._labels[file].items() if label != x)
        return any(x != 255 or self._labels[file][x] != 1 for x in changed)

    def check(self, name: str) -> None:
        """Refuse masks that give no usable classes, and warn of those that may be misread."""
        pixels = self._pixels()
        thin = [] if self._binary else sorted(pixels.keys() - self._region_labels())
        lossy = [x.name for x in self._files if x.lossy and self._labels_of(x) & set(thin)]
        if lossy:
            raise ValueError(
                f"JPEG has blurred the classes of {name_some(lossy, 3)}, and only black and white "
                "can be restored. Save the masks again from their source, as PNG."
            )
        if not 2 <= len(pixels) <= MAX_CLASSES:
            raise ValueError(
                f"The masks of {name} hold {len(pixels)} different value(s)"
                f"{' besides the ignored' if self._ignored else ''}, and segmentation takes 2 to "
                f"{MAX_CLASSES}. Save each class as one number, in a lossless format such as PNG, "
                "and resize masks with nearest-neighbour sampling."
            )
        for doubt in self._doubts(thin):
            warnings.warn(f"The masks of {name} {doubt}", FitWarning, stacklevel=2)

    def _doubts(self, thin: list[int]) -> list[str]:
        doubts, others = [], [x for x in self._classes if x != 255]
        markers = [x for x in self._classes if x < 0]
        markers += [255] if 255 in self._classes and max(others) < MAX_CLASSES else []
        if markers := [x for x in markers if x not in self._declared]:
            doubts.append(
                f"hold {markers[0]}, which is read as a class. If it marks pixels to leave out, "
                f"set ignore_index={markers[0]} (--ignore-index)."
            )
        if self._threshold is not None:
            doubts.append(
                "have greys along their edges, as JPEG or smooth resizing leaves them. Values over "
                f"{self._threshold:g} are read as foreground, and the rest as background."
            )
        elif self._binary and self._had_1_and_255:
            doubts.append(
                "use 1 in some files and 255 in others, and both are read as foreground. If 255 "
                "marks pixels to leave out, set ignore_index=255 (--ignore-index)."
            )
        if len(thin) > max(len(self._classes) // 2, 2):
            doubts.append(
                f"hold values that form only thin lines: {name_some(map(_shown, thin), 6)}. Each "
                "is read as a class. If resizing made them, use nearest-neighbour sampling."
            )
        return doubts

    def _labels_of(self, file: MaskFile) -> set[int]:
        return {x for x in self._labels[file].values() if x is not None}

    def _resolve_palettes(self) -> dict[MaskFile, dict[int, int | None]]:
        """Use palette indices if each has one colour throughout, and otherwise the colours."""
        pairs = {(n, x.palette[n]) for x in self._files if x.palette for n in x.pixels}
        index_of = {colour: n for n, colour in pairs}
        # One palette may give two indices the same colour. They stay two classes.
        one_palette = len({tuple(x.palette) for x in self._files if x.palette}) == 1
        by_index = one_palette or len(pairs) == len(index_of) == len(dict(pairs))
        plain = {value for x in self._files if not x.palette for value in x.pixels}
        # Files without a palette may hold its colours, or its indices.
        indices = dict(pairs).keys()
        by_index &= plain <= indices or not (plain - {0}) & index_of.keys()

        def label(file: MaskFile, value: int) -> int | None:
            shown = file.palette[value] if file.palette and not by_index else value
            return None if {value, shown} & self._ignored else shown

        return {x: {value: label(x, value) for value in x.pixels} for x in self._files}

    def _pixels(self, interior: bool = False, but_ones: bool = False) -> Counter[int]:
        """Count each label's pixels. `but_ones` leaves out the lossless files of 0 and 1."""
        total = Counter[int]()
        for file in self._files:
            if not (but_ones and self._is_zero_one(file)):
                for value, count in (file.interior if interior else file.pixels).items():
                    if (label := self._labels[file][value]) is not None:
                        total[label] += count
        return total

    def _is_zero_one(self, file: MaskFile) -> bool:
        return not file.lossy and self._labels_of(file) <= {0, 1}

    def _region_labels(self, but_ones: bool = False) -> set[int]:
        interior = self._pixels(True, but_ones)
        return {x for x, n in self._pixels(False, but_ones).items() if interior[x] >= _INTERIOR * n}

    def _blur_threshold(self) -> float | None:
        """Find the level that restores two-valued masks, if their greys are only blurred edges."""
        pixels = self._pixels(but_ones=True)
        lossy = any(x.lossy for x in self._files)
        if len(pixels) < (3 if lossy else 4) or min(pixels) != 0 or self._declared:
            return None
        top = max(pixels)
        margin = _JPEG_SHIFT * top if lossy else 0
        greys = {x for x in pixels if margin < x < top - margin}
        # Blur leaves greys near both ends, unlike small class numbers beside an ignore value.
        blurred = lossy or any(top / 2 - 1 <= x < top for x in pixels)
        regions = self._region_labels(but_ones=True)
        if MAX_CLASSES < top < COLOUR and blurred and 0 in regions and not greys & regions:
            return top / 2
        return None

    def _binarise(self) -> None:
        for file, labels in self._labels.items():
            level = 0 if self._is_zero_one(file) else self._threshold or 0
            labels.update({x: int(y > level) for x, y in labels.items() if y is not None})


def _one_number(mask: Raster) -> np.ndarray:
    """Reduce (T, Z, C, H, W) to (T, Z, H, W). What is transparent is background."""
    values = np.moveaxis(mask.values, 2, -1)
    if values.shape[-1] not in (1, 3) or (values.shape[-1] == 3 and "S" not in mask.axes):
        raise ValueError(f"it has {values.shape[-1]} channels. Save one label for each pixel")
    if not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinite values")
    whole = (values.round() if values.dtype.kind == "f" else values).astype(np.int32)
    labels = whole[..., 0] if whole.shape[-1] == 1 else _colour_numbers(whole)
    if mask.alpha is not None and mask.palette is None:
        opaque = mask.alpha[:, :, 0] > np.iinfo(mask.alpha.dtype).max // 2
        # Black on a transparent background is drawn by its alpha alone.
        labels = np.where(opaque, labels if labels.any() or opaque.all() else 255, 0)
    return np.ascontiguousarray(labels, np.int32)


def _colour_numbers(rgb: np.ndarray) -> np.ndarray:
    grey = (rgb == rgb[..., :1]).all(-1)
    colours = (rgb if rgb.max() < 256 else rgb >> 8) @ np.array([2**16, 2**8, 1])
    return np.where(grey, rgb[..., 0], COLOUR + colours)


def _shown(label: int) -> str:
    return f"#{label - COLOUR:06x}" if label >= COLOUR else str(label)
