"""Readers for benchmark data in its published layout. Each maps a root folder to domains."""

from collections.abc import Callable
from pathlib import Path

from sdg_transforms.data.layouts import cifar, digits, folders, real, tau
from sdg_transforms.data.layouts.domains import Domains

LAYOUTS: dict[str, Callable[[Path], Domains]] = {
    "folders": folders.own,
    "real-scans": real.scans,
    "real-photos": real.photos,
    "real-small": real.small,
    "real-speech": real.speech,
    "pacs": folders.pacs,
    "office-home": folders.office_home,
    "fsdd": folders.fsdd,
    "retina": folders.retina,
    "cardiac": folders.cardiac,
    "digits": digits.published,
    "digits-folders": digits.in_folders,
    "cifar10-c": cifar.cifar10_c,
    "cifar100-c": cifar.cifar100_c,
    "tau2020": tau.mobile,
}
