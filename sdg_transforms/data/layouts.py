"""Find a benchmark's source and target domains: a user's own, or those of a published data set."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from pathlib import Path

import numpy as np
from torch.utils.data import StackDataset, Subset
from torchvision import datasets

from sdg_transforms._core.files import reading
from sdg_transforms._core.messages import import_extra, name_some
from sdg_transforms.data.dataset import Columns, SampleSet
from sdg_transforms.data.folders import Entry
from sdg_transforms.data.listing import list_data, list_domains
from sdg_transforms.data.loading import from_dataset, from_entries, from_masked

Loader = Callable[[], SampleSet]
_DANN = "Yaroslav Ganin's page for 'Unsupervised Domain Adaptation by Backpropagation'"
_DOWNLOAD = "torchvision.datasets.{}, with root=DATA and download=True"
_GROUPS = {
    "noise": ["gaussian_noise", "shot_noise", "impulse_noise"],
    "blur": ["defocus_blur", "glass_blur", "motion_blur", "zoom_blur"],
    "weather": ["snow", "frost", "fog", "brightness"],
    "digital": ["contrast", "elastic_transform", "pixelate", "jpeg_compression"],
}
CORRUPTIONS = {f"{group}/{name}": name for group, names in _GROUPS.items() for name in names}
_SCANS = ["cardiac", "retina", "cells", "nuclei"]
#: The domains of the scoreboard's sets, and where to get them.
_SETS = {
    "cardiac": ("bssfp lge", "the MS-CMRSeg 2019 challenge"),
    "retina": ("drive stare chase", "the pages of DRIVE, STARE and CHASE_DB1"),
    "cells": ("tecom cellavision", "https://github.com/zxaoyou/segmentation_WBC"),
    "nuclei": ("fluorescence histology", "https://bbbc.broadinstitute.org/BBBC038"),
    "office-caltech": ("amazon caltech dslr webcam", "Office-31 and Caltech-256's shared classes"),
    "digits": ("mnist mnist_m usps", f"torchvision.datasets and {_DANN}, saved as PNG files"),
}


@dataclass(frozen=True)
class Domains:
    """Functions that load a benchmark's source (training) and target (test) domains, by name."""

    sources: dict[str, Loader]
    #: Targets named "group/name" are reported by group.
    targets: dict[str, Loader]
    #: The targets of each source that is not tested on all of them.
    targets_of: dict[str, dict[str, Loader]] = field(default_factory=dict)
    #: Loads a source's validation split. If it returns None, source samples are held out instead.
    validation: Callable[[str], SampleSet | None] = lambda _: None


def require(root: Path, name: str, origin: str, layout: str = "") -> Path:
    if not (path := root / name).exists():
        fix = f"The expected layout is DATA/{layout or name}, and the command takes DATA itself."
        raise FileNotFoundError(f"{path} is missing. Get it from {origin}. {fix}")
    return path


def own(root: Path, columns: Columns | None = None) -> Domains:
    """List a user's domains from DATA/<domain>/..., or from a manifest with a domain column."""
    if len(listings := list_domains(root, columns)) < 2:
        raise ValueError(
            f"{root} does not hold two domains with class folders or masks. Arrange the files as "
            "DATA/<domain>/<class>/<file> or DATA/<domain>/{images,masks}/, and give DATA itself."
        )
    folders = {name: root if root.is_file() else root / name for name in listings}
    return from_folders(folders, lambda name: listings[name]())


def from_folders(folders: dict[str, Path], listing: Callable | None = None) -> Domains:
    """Train on each domain in turn, and test on the others. `listing` lists one by its name."""
    listed = cache(listing or (lambda name: list_data(folders[name])))

    @cache
    def load_split(name: str, split: str | None) -> SampleSet:
        entries = [entry for entry in listed(name) if entry.split == split]
        is_segmentation = any(entry.mask for entry in entries) and not entries[0].label
        return (from_masked if is_segmentation else from_entries)(folders[name], entries)

    def load(name: str, *preferred: str | None) -> SampleSet:
        for split in preferred:
            if any(entry.split == split for entry in listed(name)):
                return load_split(name, split)
        raise ValueError(f"The domain {name} has no split called {preferred[0]}.")

    def validation(name: str) -> SampleSet | None:
        train, val = ([x for x in listed(name) if x.split == split] for split in ("train", "val"))
        # Beside masks, a folder's "patients" may be subfolders that each split repeats.
        named = {x.patient for x in val if folders[name].is_file() or not x.mask}
        if both := name_some(sorted({x.patient for x in train if x.patient} & named), 5):
            fix = "Keep each in one split, or ignore the splits with --column split=."
            raise ValueError(f"{name} has patients both in train and in val: {both}. {fix}")
        return load_split(name, "val") if val else None

    sources: dict[str, Loader] = {x: partial(load, x, "train", None) for x in folders}
    tests: dict[str, Loader] = {x: partial(load, x, "test", "val", "train", None) for x in folders}
    others = {name: {x: y for x, y in tests.items() if x != name} for name in folders}
    return Domains(sources, tests, others, validation)


def _folders(root: Path, top: str, names: list[str], origin: str) -> dict[str, Path]:
    inside = "{images,masks}" if top in _SCANS else "<class>"
    layout = f"{top}/{{{','.join(names)}}}/{inside}/<file>"
    return {name: require(root, f"{top}/{name}", origin, layout) for name in names}


def pacs(root: Path) -> Domains:
    """List the four domains of PACS, with its official split if the lists are there."""
    origin = "Da Li's page for 'Deeper, Broader and Artier Domain Generalization', or DomainBed"
    tops = ["pacs", "PACS", "kfold", "PACS/kfold", "pacs/kfold", "."]
    top = next((x for x in tops if (root / x / "art_painting").is_dir()), "pacs")
    folders = _folders(root, top, ["photo", "art_painting", "cartoon", "sketch"], origin)
    places = (x for above in (root / top, (root / top).parent) for x in (above, above / "splits"))
    if not (lists := next((x for x in places if (x / "photo_train_kfold.txt").is_file()), None)):
        return from_folders(folders)

    def listing(domain: str) -> list[Entry]:
        entries = []
        for name, split in {"train": "train", "crossval": "val", "test": "test"}.items():
            lines = _lines(require(lists, f"{domain}_{name}_kfold.txt", origin))
            files = (root / top / line.rsplit(maxsplit=1)[0] for line in lines)
            entries += [Entry(file, file.parent.name, split=split) for file in files]
        return entries

    return from_folders(folders, listing)


def office_home(root: Path) -> Domains:
    origin = "https://www.hemanthdv.org/officeHomeDataset.html"
    real = "Real_World" if (root / "office-home/Real_World").exists() else "Real World"
    folders = _folders(root, "office-home", ["Art", "Clipart", "Product", real], origin)
    return from_folders({name.replace("_", " "): path for name, path in folders.items()})


def digits(root: Path) -> Domains:
    def mnist() -> SampleSet:
        require(root, "MNIST/raw/train-images-idx3-ubyte", _DOWNLOAD.format("MNIST"))
        whole = datasets.MNIST(root)
        return from_dataset(Subset(whole, range(min(len(whole), 10_000))))

    def mnist_m() -> SampleSet:
        index = require(root, "mnist_m/mnist_m_test_labels.txt", _DANN)
        pairs = [line.split() for line in _lines(index)]
        if not pairs or not all(len(pair) == 2 and pair[1].isdecimal() for pair in pairs):
            raise ValueError(f"{index} must be UTF-8 text with lines like '00000000.png 7'.")
        return _by_class(index.parent, [(f"mnist_m_test/{name}", label) for name, label in pairs])

    def matlab(name: str, origin: str) -> SampleSet:
        arrays = import_extra("scipy.io", "bench").loadmat(require(root, name, origin))
        labels = arrays["y"].ravel().astype(int) % 10  # SVHN labels the digit zero as 10.
        return from_dataset(StackDataset(arrays["X"].transpose(3, 2, 0, 1), labels))

    def usps() -> SampleSet:
        require(root, "usps.t.bz2", _DOWNLOAD.format("USPS(train=False)"))
        return from_dataset(datasets.USPS(root, train=False))

    svhn = partial(matlab, "test_32x32.mat", _DOWNLOAD.format("SVHN(split='test')"))
    syn = partial(matlab, "synth_test_32x32.mat", _DANN)
    targets: dict[str, Loader] = {"mnist_m": mnist_m, "svhn": svhn, "syn": syn, "usps": usps}
    return Domains({"mnist": cache(mnist)}, targets)


def cifar_c(root: Path, classes: int) -> Domains:
    clean = "cifar-10-batches-py" if classes == 10 else "cifar-100-python"
    origin = f"https://zenodo.org/records/{2535967 if classes == 10 else 3555552}"
    require(root, clean, _DOWNLOAD.format(f"CIFAR{classes}"))

    def source() -> SampleSet:
        with reading(root / clean):
            return from_dataset(getattr(datasets, f"CIFAR{classes}")(root))

    def target(name: str) -> SampleSet:
        files = [require(root, f"CIFAR-{classes}-C/{x}.npy", origin) for x in (name, "labels")]
        return from_dataset(StackDataset(*(np.load(file, "r") for file in files)))

    targets: dict[str, Loader] = {key: partial(target, name) for key, name in CORRUPTIONS.items()}
    return Domains({f"cifar{classes}": cache(source)}, targets)


def tau(root: Path) -> Domains:
    """List the devices of TAU 2020 Mobile. As in the paper, a source's test split is a target."""
    top = "TAU-urban-acoustic-scenes-2020-mobile-development"
    origin = "https://zenodo.org/records/3819968"

    def by_device(split: str) -> dict[str, Loader]:
        path = require(root, f"{top}/evaluation_setup/fold1_{split}.csv", origin)
        rows = list(csv.DictReader(_lines(path), delimiter="\t"))
        if not rows or not all(row.get("filename") and row.get("scene_label") for row in rows):
            raise ValueError(
                f"{path} must be tab-separated UTF-8 with the columns filename and scene_label, as "
                "published. A spreadsheet may have saved it with commas, or as UTF-16."
            )
        devices = defaultdict(list)
        for name, label in ((row["filename"].strip(), row["scene_label"].strip()) for row in rows):
            devices[Path(name).stem.rpartition("-")[2]].append((name, label))
        return {x: cache(partial(_by_class, root / top, devices[x])) for x in sorted(devices)}

    domains = Domains(by_device("train"), by_device("evaluate"))
    require(root, f"{top}/audio", origin, f"{top}/audio/<file>.wav")
    return domains


def _lines(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [line.strip() for line in lines if line.strip()]


def _by_class(folder: Path, files: Iterable[tuple[str, str]]) -> SampleSet:
    """Read the (name, label) pairs below `folder`, one class after another."""
    entries = [Entry(folder / name, label) for name, label in files]
    order = {label: n for n, label in enumerate(dict.fromkeys(x.label for x in entries))}
    return from_entries(folder, sorted(entries, key=lambda x: order[x.label]))


def in_folders(root: Path, tops: list[str], others: tuple[Domains, ...] = ()) -> Domains:
    sets = list(others)
    for top in tops:
        names, origin = _SETS[top]
        sets.append(from_folders(_folders(root, top, names.split(), origin)))
    owners = {name: domains for domains in sets for name in domains.sources}
    return Domains(
        {name: domains.sources[name] for name, domains in owners.items()},
        {name: domains.targets[name] for name, domains in owners.items()},
        targets_of={name: domains.targets_of[name] for name, domains in owners.items()},
        validation=lambda name: owners[name].validation(name),
    )


def small(root: Path) -> Domains:
    usual = in_folders(root, ["digits"])
    origin = "https://github.com/jomjol/neural-network-digital-counter-readout"
    folder = require(root, "meters", origin, "meters/<digit>/<file>")

    def optical_digits() -> SampleSet:  # Of Alpaydin and Kaynak, at 8 px.
        bunch = import_extra("sklearn.datasets", "digits").load_digits()
        return from_dataset([*zip((bunch.images / 16).astype("f"), bunch.target, strict=True)])

    further: dict[str, Loader] = {"meters": lambda: from_entries(folder, list_data(folder))}
    targets = usual.targets_of["mnist"] | {"optdigits": optical_digits} | further
    return Domains({"mnist": usual.sources["mnist"]}, targets)


def speech(root: Path) -> Domains:
    origin = "https://github.com/Jakobovski/free-spoken-digit-dataset, sorted into folders"
    speakers = own(require(root, "fsdd", origin, "fsdd/<speaker>/<digit>/<file>")).sources.values()
    origin = "torchaudio.datasets.SPEECHCOMMANDS, keeping the digits"
    commands = require(root, "speech-commands", origin, "speech-commands/<digit>/<file>")
    source = cache(lambda: reduce(SampleSet.joined, (load() for load in speakers)))

    def with_speaker(entry: Entry) -> Entry:
        if not (speaker := re.search(r"[0-9a-f]{8}", entry.path.stem)):
            raise ValueError(f"{entry.path} lacks its speaker's code. Keep the original names.")
        return replace(entry, patient=speaker[0])

    target = partial(from_entries, commands, list(map(with_speaker, list_data(commands))))
    return Domains({"fsdd": source}, {"speech-commands": target})


LAYOUTS: dict[str, Callable[[Path], Domains]] = {
    "folders": own,
    "real-scans": partial(in_folders, tops=_SCANS),
    "real-photos": lambda root: in_folders(root, ["office-caltech"], others=(pacs(root),)),
    "real-small": small,
    "real-speech": speech,
    **{name: partial(in_folders, tops=[name]) for name in _SCANS},
    "fsdd": lambda root: own(root / "fsdd"),
    "digits-folders": partial(in_folders, tops=["digits"]),
    "pacs": pacs,
    "office-home": office_home,
    "digits": digits,
    "cifar10-c": partial(cifar_c, classes=10),
    "cifar100-c": partial(cifar_c, classes=100),
    "tau2020": tau,
}
