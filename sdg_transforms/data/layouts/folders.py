"""Sets laid out as <domain>/<class>/<file>, where every domain can be the source."""

from functools import cache, partial
from pathlib import Path

from sdg_transforms.data.folders import subfolders
from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.data.loading import from_folder


def own(root: Path) -> Domains:
    if not root.is_dir():
        raise FileNotFoundError(f"No such folder: {root}.")
    folders = subfolders(root)
    if len(folders) < 2 or not any(map(subfolders, folders.values())):
        raise ValueError(
            f"{root} does not hold two domains with class folders. Arrange the files as "
            "DATA/<domain>/<class>/<file>, and give DATA itself."
        )
    return from_folders(folders)


def pacs(root: Path) -> Domains:
    origin = "Da Li's page for 'Deeper, Broader and Artier Domain Generalization', or DomainBed"
    names = ["photo", "art_painting", "cartoon", "sketch"]
    return from_folders(_published(root, "pacs", names, "PACS", origin))


def office_home(root: Path) -> Domains:
    origin = "https://www.hemanthdv.org/officeHomeDataset.html"
    real = "Real_World" if (root / "office-home/Real_World").exists() else "Real World"
    folders = _published(
        root, "office-home", ["Art", "Clipart", "Product", real], "Office-Home", origin
    )
    return from_folders({name.replace("_", " "): path for name, path in folders.items()})


def fsdd(root: Path) -> Domains:
    origin = "https://github.com/Jakobovski/free-spoken-digit-dataset, sorted into folders"
    layout = "fsdd/<speaker>/<digit>/<file>"
    return own(require(root / "fsdd", "The Free Spoken Digit Dataset", origin, layout))


def from_folders(folders: dict[str, Path]) -> Domains:
    loaders: dict[str, Loader] = {
        name: cache(partial(from_folder, path)) for name, path in folders.items()
    }
    return Domains(loaders, loaders)


def _published(root: Path, top: str, names: list[str], title: str, origin: str) -> dict[str, Path]:
    layout = f"{top}/{{{','.join(names)}}}/<class>/<file>"
    return {name: require(root / top / name, title, origin, layout) for name in names}
