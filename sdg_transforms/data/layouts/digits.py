"""Read the Digits benchmark: train on 10,000 MNIST images, test on MNIST-M, SVHN, SYN and USPS."""

from functools import cache, partial
from pathlib import Path

from torch.utils.data import StackDataset, Subset
from torchvision import datasets

from sdg_transforms._core.messages import import_extra
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.layouts.domains import Domains, Loader, require
from sdg_transforms.data.layouts.folders import from_folders
from sdg_transforms.data.loading import from_dataset, from_files

_DANN = "Yaroslav Ganin's page for 'Unsupervised Domain Adaptation by Backpropagation'"
#: For each data set, a file whose presence shows that it is installed, and where to get it.
_FILES = {
    "mnist": (
        "MNIST/raw/train-images-idx3-ubyte",
        "torchvision.datasets.MNIST(DATA, download=True)",
    ),
    "mnist_m": ("mnist_m/mnist_m_test_labels.txt", _DANN),
    "svhn": ("test_32x32.mat", "torchvision.datasets.SVHN(DATA, 'test', download=True)"),
    "syn": ("synth_test_32x32.mat", _DANN),
    "usps": ("usps.t.bz2", "torchvision.datasets.USPS(DATA, train=False, download=True)"),
}


def published(root: Path) -> Domains:
    def file(name: str) -> Path:
        path, origin = _FILES[name]
        return require(root / path, name.upper().replace("_", "-"), origin, path)

    def mnist() -> SampleSet:
        file("mnist")
        whole = datasets.MNIST(root)
        return from_dataset(Subset(whole, range(min(len(whole), 10_000))))

    targets: dict[str, Loader] = {
        "mnist_m": lambda: _mnist_m(file("mnist_m")),
        "svhn": lambda: _matlab(file("svhn")),
        "syn": lambda: _matlab(file("syn")),
        "usps": lambda: from_dataset(datasets.USPS(file("usps").parent, train=False)),
    }
    return Domains({"mnist": cache(mnist)}, targets)


def in_folders(root: Path) -> Domains:
    origin = f"torchvision.datasets (MNIST, USPS) and {_DANN} (MNIST-M), saved as PNG files"
    folder = partial(require, origin=origin, layout="digits/{mnist,mnist_m,usps}/<digit>/<file>")
    names = ("mnist", "mnist_m", "usps")
    return from_folders({name: folder(root / "digits" / name, name) for name in names})


def _mnist_m(index: Path) -> SampleSet:
    classes: dict[str, list[Path]] = {}
    words = index.read_text(encoding="utf-8-sig", errors="replace").split()
    if not words or len(words) % 2 or not all(map(str.isdecimal, words[1::2])):
        raise ValueError(f"{index} must be UTF-8 text with lines like '00000000.png 7'.")
    for name, label in zip(words[::2], words[1::2], strict=True):
        classes.setdefault(label, []).append(index.parent / "mnist_m_test" / name)
    return from_files(index.parent, classes)


def _matlab(path: Path) -> SampleSet:
    """Read a MATLAB file whose `X` is (32, 32, 3, N). SVHN labels the digit zero as 10."""
    arrays = import_extra("scipy.io", "bench").loadmat(path)
    labels = arrays["y"].ravel().astype(int) % 10
    return from_dataset(StackDataset(arrays["X"].transpose(3, 2, 0, 1), labels))
