"""List the data sets of the scoreboard. A model is tested on the other domains of its own set."""

import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from accelerate.utils import reduce

from sdg_transforms._core.messages import import_extra
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts import digits, folders
from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.data.listing import list_data
from sdg_transforms.data.loading import from_dataset, from_entries, from_folder


def scans(root: Path) -> Domains:
    """List the domains of four segmentation data sets: cardiac MRI, retinas, cells and nuclei."""
    cells = "https://github.com/zxaoyou/segmentation_WBC"
    nuclei = "the 2018 Data Science Bowl, https://bbbc.broadinstitute.org/BBBC038"
    return _together(
        folders.cardiac(root),
        folders.retina(root),
        folders.with_masks(root, "cells", ["tecom", "cellavision"], "The set cells", cells),
        folders.with_masks(root, "nuclei", ["fluorescence", "histology"], "The set nuclei", nuclei),
    )


def photos(root: Path) -> Domains:
    """List the domains of two image classification data sets: PACS and Office-Caltech."""
    origin = "the pages of Office-31 and Caltech-256, keeping the ten classes that they share"
    names = ["amazon", "caltech", "dslr", "webcam"]
    office = folders.published(root, "office-caltech", names, "The set office-caltech", origin)
    return _together(folders.pacs(root), folders.from_folders(office))


def small(root: Path) -> Domains:
    """List MNIST as the training domain, and four other sets of digits as test domains."""
    usual = digits.in_folders(root)
    origin = "https://github.com/jomjol/neural-network-digital-counter-readout"
    meters = require(root / "meters", "The set of meter digits", origin, "meters/<digit>/<file>")
    further: dict[str, Loader] = {
        "optdigits": optical_digits,
        "meters": partial(from_folder, meters),
    }
    return Domains({"mnist": usual.sources["mnist"]}, usual.targets_of["mnist"] | further)


def speech(root: Path) -> Domains:
    """List the Free Spoken Digit Dataset to train on, and Speech Commands' digits to test on."""
    speakers = folders.fsdd(root).sources.values()
    origin = "torchaudio.datasets.SPEECHCOMMANDS, keeping the digits"
    layout = "speech-commands/<digit>/<file>"
    commands = require(root / "speech-commands", "Speech Commands", origin, layout)
    return Domains(
        {"fsdd": cache(lambda: reduce(SampleSet.joined, (load() for load in speakers)))},
        {"speech-commands": partial(_by_speaker, commands)},
    )


def _by_speaker(folder: Path) -> SampleSet:
    """Read Speech Commands, grouping the clips by the speaker's code in each file's name."""
    entries = []
    for entry in list_data(folder):
        if not (speaker := re.search(r"[0-9a-f]{8}", entry.path.stem)):
            raise ValueError(f"{entry.path} lacks its speaker's code. Keep the original names.")
        entries.append(replace(entry, patient=speaker[0]))
    return from_entries(folder, entries)


def _together(*sets: Domains) -> Domains:
    owners = {name: domains for domains in sets for name in domains.sources}
    return Domains(
        {name: domains.sources[name] for name, domains in owners.items()},
        {name: domains.targets[name] for name, domains in owners.items()},
        targets_of={name: domains.targets_of[name] for name, domains in owners.items()},
        validation=lambda name: owners[name].validation(name),
    )


def optical_digits() -> SampleSet:
    """Load the 8 px UCI optical digits (Alpaydin and Kaynak) that ship with scikit-learn."""
    digits = import_extra("sklearn.datasets", "digits").load_digits()
    pairs = zip(digits.images, digits.target, strict=True)
    return from_dataset([((image / 16).astype(np.float32), int(label)) for image, label in pairs])
