"""Decide once, for a whole data set, which class each stored mask value stands for."""

from collections import Counter
from collections.abc import Sequence

from sdg_transforms._core.messages import name_some, warn_of_fit
from sdg_transforms.data.mask_files import COLOUR, JPEG_NOISE, MaskFile

MAX_CLASSES = 64
#: A value forms regions, and not just thin lines, if at least this fraction of its pixels have
#: eight neighbours of the same value.
_INTERIOR = 0.1


class LabelMap:
    """Map the values stored in all the mask `files` to one set of class indices."""

    def __init__(self, files: Sequence[MaskFile], ignore_index: int | None = None) -> None:
        self._files = files
        self._by_index = _indices_are_labels(files)
        self._declared = {value: name for x in files for value, name in x.declared.items()}
        self._ignored = {value for value, name in self._declared.items() if name == "ignore"}
        if ignore_index is not None:  # A value above 255 may also be a colour, as 0xRRGGBB.
            self._ignored |= {ignore_index, ignore_index + COLOUR * (ignore_index > 255)}
        #: For each file, the label of each stored value. None marks an ignored value.
        self._labels = {x: self._resolved(x) for x in files}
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
        names = [self._declared.get(x) or _shown(x) for x in self._classes]
        return names if len(set(names)) == len(names) else list(map(_shown, self._classes))

    def table(self, file: MaskFile) -> dict[int, int]:
        """Map a file's stored values, in ascending order, to class indices."""
        numbers = {label: n for n, label in enumerate([*self._classes, None])}
        return {value: numbers[label] for value, label in sorted(self._labels[file].items())}

    def rereads(self, file: MaskFile) -> bool:
        """Check whether any value stored in a mask file is ignored, or read as another label."""
        changed = (x for x, label in self._labels[file].items() if label != x)
        return any(x != 255 or self._labels[file][x] != 1 for x in changed)

    def check(self, name: str) -> None:
        """Raise a ValueError if the masks' classes are unusable, and warn if they look mistaken."""
        numbers = ({label: value for value, label in x.declared.items()} for x in self._files)
        named = {pair for x in numbers for pair in x.items()}
        if len(dict(named)) < len(named):
            raise ValueError(
                f"The dataset.json files of {name} number their labels differently. Give each "
                "structure the same value everywhere."
            )
        pixels = self._pixels()
        thin = [] if self._binary else sorted(pixels.keys() - self._region_labels())
        if lossy := [x.name for x in self._files if x.lossy and not self._restores(x)]:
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
        for message in self._warnings(thin):
            warn_of_fit(f"The masks of {name} {message}")

    def _restores(self, jpeg: MaskFile) -> bool:
        return self._binary and (self._threshold is not None or jpeg.pixels.keys() <= {0, 255})

    def _warnings(self, thin: list[int]) -> list[str]:
        messages, others = [], [x for x in self._classes if x != 255]
        markers = [x for x in self._classes if x < 0]
        markers += [255] if 255 in self._classes and max(others) < MAX_CLASSES else []
        if markers := [x for x in markers if x not in self._declared]:
            messages.append(
                f"hold {markers[0]}, which is read as a class. If it marks pixels to leave out, "
                f"set ignore_index={markers[0]} (--ignore-index)."
            )
        if self._threshold is not None:
            messages.append(
                "have greys along their edges, as JPEG or smooth resizing leaves them. Values over "
                f"{self._threshold:g} are read as foreground. If the greys are classes, number "
                "the classes 0, 1, 2 and so on."
            )
        elif self._binary and self._had_1_and_255:
            messages.append(
                "use 1 in some files and 255 in others, and both are read as foreground. If 255 "
                "marks pixels to leave out, set ignore_index=255 (--ignore-index)."
            )
        palettes = {(n, x.palette[n]) for x in self._files if x.palette for n in x.pixels}
        if not self._binary and len(dict(palettes)) < len(palettes):
            messages.append(
                "have different palettes, so each colour is read as a class. If the indices are "
                "the classes, save the masks as grey."
            )
        if len(thin) > max(len(self._classes) // 2, 2):
            messages.append(
                f"hold values that form only thin lines: {name_some(map(_shown, thin), 6)}. Each "
                "is read as a class. If resizing made them, use nearest-neighbour sampling."
            )
        return messages

    def _labels_of(self, file: MaskFile) -> set[int]:
        return {x for x in self._labels[file].values() if x is not None}

    def _resolved(self, file: MaskFile) -> dict[int, int | None]:
        colours = {x: file.palette[x] if file.palette else x for x in file.pixels}
        # If palette indices are the labels, ignore_index names an index and not a grey level.
        ignored = self._ignored - set(range(256)) if self._by_index else self._ignored
        return {
            x: None if x in self._ignored or colour in ignored else x if self._by_index else colour
            for x, colour in colours.items()
        }

    def _pixels(self, interior: bool = False, skip_zero_one: bool = False) -> Counter[int]:
        """Count each label's pixels over all the mask files, leaving out ignored pixels."""
        total = Counter[int]()
        for file in self._files:
            if not (skip_zero_one and self._is_zero_one(file)):
                for value, count in (file.interior if interior else file.pixels).items():
                    if (label := self._labels[file][value]) is not None:
                        total[label] += count
        return total

    def _is_zero_one(self, file: MaskFile) -> bool:
        return not file.lossy and self._labels_of(file) <= {0, 1}

    def _region_labels(self, skip_zero_one: bool = False) -> set[int]:
        interior = self._pixels(True, skip_zero_one)
        return {
            x for x, n in self._pixels(False, skip_zero_one).items() if interior[x] >= _INTERIOR * n
        }

    def _blur_threshold(self) -> float | None:
        """Return the grey level that separates foreground from background in blurred binary masks.

        Return None unless the masks look black and white with grey edges, as JPEG or smooth
        resizing leaves them.
        """
        pixels = self._pixels(skip_zero_one=True)
        lossy = any(x.lossy for x in self._files)
        if len(pixels) < (3 if lossy else 4) or min(pixels) != 0 or self._declared:
            return None
        top = max(pixels)
        margin = JPEG_NOISE if lossy else 0
        greys = {x for x in pixels if margin < x < top - margin}
        # Blur leaves greys in the upper half too. Small class indices with a 255 to ignore do not.
        blurred = lossy or any(top / 2 - 1 <= x < top for x in pixels)
        regions = self._region_labels(skip_zero_one=True)
        white = 255 - JPEG_NOISE <= top <= 255 or top == 65535
        return top / 2 if white and blurred and 0 in regions and not greys & regions else None

    def _binarise(self) -> None:
        for file, labels in self._labels.items():
            level = 0 if self._is_zero_one(file) else self._threshold or 0
            labels.update({x: int(y > level) for x, y in labels.items() if y is not None})


def _indices_are_labels(files: Sequence[MaskFile]) -> bool:
    """Check whether palette masks mark their classes by index, as VOC does, and not by colour."""
    pairs = {(n, x.palette[n]) for x in files if x.palette for n in x.pixels}
    colours = dict(pairs)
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
