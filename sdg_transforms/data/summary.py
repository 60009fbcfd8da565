"""Describe how a data set was read, so that mistakes show before training starts."""

from collections import Counter

from sdg_transforms._core.messages import name_some
from sdg_transforms.data.dataset import SampleSet


def summarise(samples: SampleSet) -> str:
    """Describe a data set in two lines of text, so that the user can see how it was read.

    They give the numbers of cases (images, clips or volumes), patients and channels, the ranges of
    the stored values, and each label's share.
    """
    cases = len(samples.groups("case"))
    counts = [_counted(cases, "case")]
    if cases < len(samples):
        counts[0] += f" in {len(samples):,} slices"
    counts.append(
        _counted(len(samples.groups("patient")), "patient")
        if samples.patients
        else "no patients named"
    )
    if ranges := samples.ranges:
        counts.append(_counted(len(ranges), "channel"))
        spans = [f"{low:.6g} to {high:.6g}" for low, high in ranges]
        alike = len(set(spans)) == 1
        counts.append(f"values {spans[0] if alike else 'by channel ' + name_some(spans, 16)}")
    return f"{samples.name}: {', '.join(counts)}\n  {_labels(samples)}"


def _labels(samples: SampleSet) -> str:
    if samples.masks:
        totals = Counter[int]()
        for file, table in {x.file: x.table for x in samples.masks}.items():
            for value, count in file.pixels.items():
                totals[table[value]] += count
        ignored = ["ignored"] if len(samples.mask_classes) in totals else []
        names, unit = [*samples.mask_classes, *ignored], "pixels"
    elif samples.classes:
        totals, names, unit = Counter(samples.labels.tolist()), samples.classes, "samples"
    else:
        return "no classes, and no masks in use"
    percents = (f"{name} ({100 * totals[n] / totals.total():.3g}%)" for n, name in enumerate(names))
    return f"labels, by share of {unit}: {name_some(percents, 65)}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
