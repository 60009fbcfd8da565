"""List data sets that have a folder for each domain: a user's own, and published ones."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.folders import Entry, in_split
from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.data.listing import list_data, list_domains
from sdg_transforms.data.loading import from_entries
from sdg_transforms.data.manifests import Columns
from sdg_transforms.data.segmentation import from_masked


def own(root: Path, columns: Columns | None = None) -> Domains:
    """List a user's domains from DATA/<domain>/..., or from a manifest with a domain column."""
    domains = list_domains(root, columns)
    if len(domains) < 2:
        raise ValueError(
            f"{root} does not hold two domains with class folders or masks. Arrange the files as "
            f"DATA/<domain>/<class>/<file> or DATA/<domain>/{{images,masks}}/, and give DATA "
            "itself."
        )
    return from_listings(
        {name: (root if root.is_file() else root / name, x) for name, x in domains.items()}
    )


def pacs(root: Path) -> Domains:
    """List the four domains of PACS: photos, art paintings, cartoons and sketches."""
    origin = "Da Li's page for 'Deeper, Broader and Artier Domain Generalization', or DomainBed"
    names = ["photo", "art_painting", "cartoon", "sketch"]
    tops = ["pacs", "PACS", "kfold", "PACS/kfold", "pacs/kfold", "."]
    top = next((x for x in tops if (root / x / "art_painting").is_dir()), "pacs")
    folders = published(root, top, names, "PACS", origin)
    places = (x for above in (root / top, (root / top).parent) for x in (above, above / "splits"))
    lists = next((x for x in places if (x / "photo_train_kfold.txt").is_file()), None)
    if lists is None:
        return from_folders(folders)
    return from_listings(
        {x: (folders[x], partial(_pacs_split, root / top, lists, x)) for x in names}
    )


def _pacs_split(images: Path, lists: Path, domain: str) -> list[Entry]:
    """Read a domain's split lists, whose lines look like `photo/dog/056_0001.jpg 1`."""
    entries = []
    for name, split in {"train": "train", "crossval": "val", "test": "test"}.items():
        path = lists / f"{domain}_{name}_kfold.txt"
        require(path, "A PACS split list", "where PACS is", path.name)
        lines = path.read_text("utf-8-sig")
        files = (images / line.rsplit(maxsplit=1)[0] for line in lines.splitlines() if line.strip())
        entries += [Entry(file, file.parent.name, split=split) for file in files]
    return entries


def office_home(root: Path) -> Domains:
    origin = "https://www.hemanthdv.org/officeHomeDataset.html"
    real = "Real_World" if (root / "office-home/Real_World").exists() else "Real World"
    folders = published(
        root, "office-home", ["Art", "Clipart", "Product", real], "Office-Home", origin
    )
    return from_folders({name.replace("_", " "): path for name, path in folders.items()})


def fsdd(root: Path) -> Domains:
    origin = "https://github.com/Jakobovski/free-spoken-digit-dataset, sorted into folders"
    layout = "fsdd/<speaker>/<digit>/<file>"
    return own(require(root / "fsdd", "The Free Spoken Digit Dataset", origin, layout))


def retina(root: Path) -> Domains:
    origin = "the pages of DRIVE, STARE and CHASE_DB1"
    return with_masks(root, "retina", ["drive", "stare", "chase"], "A retina set", origin)


def cardiac(root: Path) -> Domains:
    origin = "the MS-CMRSeg 2019 challenge"
    return with_masks(root, "cardiac", ["bssfp", "lge"], "MS-CMRSeg", origin)


def from_folders(folders: dict[str, Path]) -> Domains:
    return from_listings({name: (x, partial(list_data, x)) for name, x in folders.items()})


def from_listings(listings: dict[str, tuple[Path, Callable[[], list[Entry]]]]) -> Domains:
    """Build a benchmark that trains on each domain in turn, and tests on all the others.

    `listings` maps a domain's name to its path and a function that lists its files. A domain with
    splits trains on train, validates on val, and is tested on test, or else val, or else train.
    """
    listed = cache(lambda name: listings[name][1]())

    @cache
    def load(name: str, *splits: str | None) -> SampleSet:
        if not (entries := in_split(listed(name), *splits)):
            raise ValueError(f"The domain {name} has no split called {splits[0]}.")
        if splits != (None,) and entries[0].split is None:
            return load(name, None)  # Share one cached copy between the source and the target.
        if any(entry.mask for entry in entries) and not entries[0].label:
            return from_masked(listings[name][0], entries)
        return from_entries(listings[name][0], entries)

    def validation(name: str) -> SampleSet | None:
        return load(name, "val") if in_split(listed(name), "val") else None

    targets: dict[str, Loader] = {
        x: partial(load, x, "test", "val", "train", None) for x in listings
    }
    return Domains(
        {name: partial(load, name, "train", None) for name in listings},
        targets,
        targets_of={name: {x: y for x, y in targets.items() if x != name} for name in listings},
        validation=validation,
    )


def published(
    root: Path, top: str, names: list[str], title: str, origin: str, inside: str = "<class>"
) -> dict[str, Path]:
    """Return a public data set's domain folders `root/top/<name>`, for each name in `names`."""
    layout = f"{top}/{{{','.join(names)}}}/{inside}/<file>"
    return {name: require(root / top / name, title, origin, layout) for name in names}


def with_masks(root: Path, top: str, names: list[str], title: str, origin: str) -> Domains:
    return from_folders(published(root, top, names, title, origin, "{images,masks}"))
