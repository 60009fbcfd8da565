"""Read mask files, and decide once for a data set which class each stored value stands for."""

import hashlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from sdg_transforms._core.messages import name_some, warn_of_fit
from sdg_transforms.data.rasters import Raster

#: A colour is encoded as this offset plus its 24-bit RGB value, and a grey as its level.
COLOUR = 2**24
#: JPEG shifts the levels of a flat region by up to this.
JPEG_NOISE = 32
MAX_CLASSES = 64
_DECLARE = 'name every label in a dataset.json beside the data: {"labels": {"NAME": VALUE}}'


@dataclass(eq=False)
class MaskFile:
    #: Its path as messages show it.
    name: str
    #: The names that a dataset.json gives to values.
    declared: dict[int, str]
    #: Pixel counts by stored value: of all pixels, and of those that are not on a region's edge.
    pixels: Counter[int] = field(default_factory=Counter)
    interior: Counter[int] = field(default_factory=Counter)
    #: The colour of each palette index.
    palette: list[int] | None = None

    @property
    def lossy(self) -> bool:
        return self.name.lower().endswith((".jpg", ".jpeg", ".jfif"))

    def read(self, mask: Raster) -> Tensor:
        """Convert this file's decoded `mask` to one int32 for each pixel, (time, slices, H, W)."""
        labels = _one_number(mask)
        self.palette = None if mask.palette is None else _colour_numbers(mask.palette).tolist()
        for plane in labels.reshape(-1, *labels.shape[2:]):
            low = high = plane
            for _ in range(2):  # Find the extremes of each 3×3 window, one axis at a time.
                low = np.minimum.reduce([low[:-2], low[1:-1], low[2:]]).T
                high = np.maximum.reduce([high[:-2], high[1:-1], high[2:]]).T
            inside = plane[1:-1, 1:-1][high - low <= (JPEG_NOISE if self.lossy else 0)]
            for counter, values in ((self.pixels, plane), (self.interior, inside)):
                found, counts = np.unique(values, return_counts=True)
                counter.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
            if len(self.pixels) > 4096:
                raise ValueError("it has thousands of values. Save one for each class, as PNG")
        return torch.from_numpy(labels)


@dataclass(frozen=True)
class Mask:
    #: The stored values, int32 (H, W), in a memory-mapped file.
    stored: Tensor
    file: MaskFile
    #: A hash of the stored values.
    digest: int
    #: Maps each stored value in the file, in ascending order, to its class index.
    table: dict[int, int] = field(default_factory=dict)
    #: Goes into the fingerprint: a hash of `table` if it merges, reorders or ignores values, or 0.
    salt: int = 0

    def read(self) -> Tensor:
        """Read class indices as uint8 (H, W). Ignored pixels get the index after the last class."""
        values, classes = torch.tensor(list(self.table.items())).T.contiguous()
        return classes[torch.searchsorted(values, self.stored)].byte()


def short_hash(values: Tensor) -> int:
    return int.from_bytes(hashlib.sha256(values.numpy().tobytes()).digest()[:6])


def _one_number(mask: Raster) -> np.ndarray:
    """Encode each mask pixel's value or RGB colour as one int32. Transparent pixels become 0."""
    values = np.moveaxis(mask.values, 2, -1)
    if values.shape[-1] > 1 and "S" not in mask.axes:
        raise ValueError(
            f"it has {values.shape[-1]} channels. Save one label for each pixel, and a volume of "
            "so few slices as NIfTI or a TIFF stack"
        )
    if not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinite values")
    whole = (values.round() if values.dtype.kind == "f" else values).astype(np.int32)
    labels = whole[..., 0] if whole.shape[-1] == 1 else _colour_numbers(whole)
    if mask.opacity is not None and mask.palette is None:
        opaque = mask.opacity[:, :, 0] > mask.opacity.max() / 2  # Overlays are often translucent.
        # If the mask is all black on a transparent background, its alpha is the foreground.
        labels = np.where(opaque, labels if labels.any() or opaque.all() else 255, 0)
    return np.ascontiguousarray(labels, np.int32)


def _colour_numbers(rgb: np.ndarray) -> np.ndarray:
    grey = (rgb == rgb[..., :1]).all(-1)
    colours = (rgb if rgb.max() < 256 else rgb >> 8) @ np.array([2**16, 2**8, 1])
    return np.where(grey, rgb[..., 0], COLOUR + colours)


class LabelMap:
    """Map the values stored in all `masks` to one set of class indices."""

    def __init__(self, masks: list[Mask], ignore_index: int | None = None) -> None:
        files = dict.fromkeys(mask.file for mask in masks)
        self.declared = {value: name for x in files for value, name in x.declared.items()}
        ignored = {value for value, name in self.declared.items() if name == "ignore"}
        if ignore_index is not None:  # A value above 255 may also be a colour, as 0xRRGGBB.
            ignored |= {ignore_index, ignore_index + COLOUR * (ignore_index > 255)}
        by_index = _indices_are_labels(files)
        #: For each file, the label of each stored value that is not ignored.
        self.labels = {file: _labels(file, by_index, ignored) for file in files}
        found = {file: set(labels.values()) for file, labels in self.labels.items()}
        others = [file for file in files if file.lossy or found[file] - {0, 1}]
        self.threshold = None if self.declared else self._blur_threshold(others)
        self.binary = bool(self.threshold) or all(found[x] <= {0, 255} for x in others)
        self.has_1_and_255 = {1, 255} <= set().union(*found.values())
        for file in others if self.binary else ():
            labels = self.labels[file].items()
            self.labels[file] = {x: int(label > (self.threshold or 0)) for x, label in labels}
        self.pixels, self.thin = self._count(files)
        self.classes = [0, 1] if self.binary else sorted(self.pixels, key=lambda x: (x != 0, x))
        if 0 not in self.classes and any(label >= COLOUR for label in self.classes):
            self.classes.sort(key=lambda x: self.pixels[x] != max(self.pixels.values()))

    def apply(self, masks: list[Mask]) -> tuple[list[Mask], dict[str, str]]:
        """Give `masks` their class indices, and map each class's name to a file that holds it."""
        numbers = {label: number for number, label in enumerate([*self.classes, None])}
        tables, salts = {}, {}
        for file in dict.fromkeys(mask.file for mask in masks):
            labels = {value: self.labels[file].get(value) for value in sorted(file.pixels)}
            tables[file] = {value: numbers[label] for value, label in labels.items()}
            as_stored = all(x == label or (x, label) == (255, 1) for x, label in labels.items())
            salts[file] = 0 if as_stored else short_hash(torch.tensor([*tables[file].values()]))
        masks = [replace(x, table=tables[x.file], salt=salts[x.file]) for x in masks]
        names = [self.declared.get(label) or _shown(label) for label in self.classes]
        if self.binary or len(set(names)) < len(names):
            names = ["background", "foreground"] if self.binary else list(map(_shown, self.classes))
        examples = {n: file.name for file in reversed(tables) for n in tables[file].values()}
        return masks, {name: examples.get(number, "") for number, name in enumerate(names)}

    def check(self, name: str) -> None:
        """Refuse masks whose classes are unusable or ambiguous, and say how any were merged."""
        subject = f"The masks of {name}"
        named = {(label, value) for x in self.labels for value, label in x.declared.items()}
        if len(dict(named)) < len(named):
            raise ValueError(f"{subject} number their labels differently. Make dataset.json agree.")
        lossy = [x.name for x in self.labels if x.lossy]
        if lossy and not self.binary:
            raise ValueError(
                f"JPEG has blurred the classes of {name_some(lossy, 3)}, and only black and white "
                "can be restored. Save the masks again from their source, as PNG."
            )
        if not 2 <= len(self.pixels) <= MAX_CLASSES:
            raise ValueError(
                f"{subject} hold {len(self.pixels)} different value(s) besides any ignored, and "
                f"segmentation takes 2 to {MAX_CLASSES}. Save each class as one number, in a "
                "lossless format such as PNG, and resize masks with nearest-neighbour sampling."
            )
        is_small = all(x < MAX_CLASSES or x == 255 for x in self.classes)
        for label in self.classes:
            if (label < 0 or (label == 255 and is_small)) and label not in self.declared:
                raise ValueError(
                    f"{subject} hold {label}. If it marks pixels to leave out, set ignore_index="
                    f"{label} (--ignore-index). If it is a class, {_DECLARE}."
                )
        # Smooth resizing leaves many thin values, or a few below that of a region.
        least = 8 if max(self.classes) in self.thin else 2
        if len(self.thin) > max(len(self.classes) // 2, least) and len(named) < len(self.classes):
            listed = name_some(map(_shown, sorted(self.thin)), 6)
            raise ValueError(
                f"{subject} hold values that form only thin lines: {listed}. If resizing made "
                f"them, use nearest-neighbour sampling. If they are classes, {_DECLARE}."
            )
        if self.threshold:
            warn_of_fit(
                f"{subject} have greys along their edges, as JPEG or smooth resizing leaves them. "
                f"Values over {self.threshold:g} are foreground. If they are classes, {_DECLARE}."
            )
        elif self.binary and self.has_1_and_255:
            warn_of_fit(
                f"{subject} use 1 in some files and 255 in others, and both are foreground. If "
                "255 marks pixels to leave out, set ignore_index=255 (--ignore-index)."
            )
        colours = _palette_entries(self.labels)
        if not self.binary and len(dict(colours)) < len(colours):
            warn_of_fit(
                f"{subject} have different palettes, so each colour is read as a class. If the "
                "indices are the classes, save the masks as grey."
            )

    def _count(self, files: Collection[MaskFile]) -> tuple[Counter[int], set[int]]:
        """Count each label's pixels, and find the thin labels: those with 90% on an edge."""
        pixels, interior = Counter[int](), Counter[int]()
        for file in files:
            for value, label in self.labels[file].items():
                pixels[label] += file.pixels[value]
                interior[label] += file.interior[value]
        return pixels, {label for label in pixels if interior[label] < 0.1 * pixels[label]}

    def _blur_threshold(self, files: list[MaskFile]) -> float | None:
        """Return mid-grey if the masks are black and white with grey edges, and otherwise None."""
        pixels, thin = self._count(files)
        margin = JPEG_NOISE if any(file.lossy for file in files) else 0
        if len(pixels) < (3 if margin else 4) or min(pixels) != 0 or 0 in thin:
            return None
        top = max(pixels)
        has_white = 255 - JPEG_NOISE <= top <= 255 or top == 65535
        # Blur leaves greys in the upper half too. Small class indices with a 255 to ignore do not.
        is_blurred = margin or any(top / 2 - 1 <= x < top for x in pixels)
        greys = {x for x in pixels if margin < x < top - margin}
        return top / 2 if has_white and is_blurred and greys <= thin else None


def _labels(file: MaskFile, by_index: bool, ignored: set[int]) -> dict[int, int]:
    """Map each stored value of a file that is not ignored to its colour or, `by_index`, itself."""
    colours = {x: file.palette[x] if file.palette else x for x in file.pixels.keys() - ignored}
    if by_index:  # Then a small ignored value names an index, and not a grey level.
        return {x: x for x, colour in colours.items() if colour < 256 or colour not in ignored}
    return {x: colour for x, colour in colours.items() if colour not in ignored}


def _palette_entries(files: Collection[MaskFile]) -> set[tuple[int, int]]:
    return {(index, x.palette[index]) for x in files if x.palette for index in x.pixels}


def _indices_are_labels(files: Collection[MaskFile]) -> bool:
    """Check whether palette masks mark their classes by index, as VOC does, and not by colour."""
    colours = dict(pairs := _palette_entries(files))
    if len(colours) < len(pairs):  # An index changes its colour between files.
        return False
    if len(set(colours.values())) < len(colours):  # Two indices share a colour.
        return len({tuple(x.palette) for x in files if x.palette}) == 1
    plain = {value for x in files if not x.palette for value in x.pixels} - {0}
    if plain:  # Files without a palette hold either palette indices or colours.
        return plain <= colours.keys() or plain.isdisjoint(colours.values())
    # A palette chosen by an image encoder is all grey, or has black at an arbitrary index.
    return any(x >= COLOUR for x in colours.values()) and all(x or not n for n, x in pairs)


def _shown(label: int) -> str:
    return f"#{label - COLOUR:06x}" if label >= COLOUR else str(label)
