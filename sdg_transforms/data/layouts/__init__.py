"""Readers for benchmark data in its published layout. Each maps a root folder to domains."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from sdg_transforms.data.layouts import (
    camera,
    channels,
    cifar,
    colours,
    digits,
    folders,
    microphones,
    real,
    tau,
    unseen_digits,
)
from sdg_transforms.data.layouts.domains import Domains

LAYOUTS: dict[str, Callable[[Path], Domains]] = {
    "folders": folders.own,
    "real-scans": real.scans,
    "real-photos": real.photos,
    "real-small": real.small,
    "real-speech": real.speech,
    "pacs": folders.pacs,
    "pacs-cameras": camera.pacs_with_cameras,
    "office-home": folders.office_home,
    "fsdd": folders.fsdd,
    "retina": folders.retina,
    "cardiac": folders.cardiac,
    "digits": digits.published,
    "digits-folders": digits.in_folders,
    "digits-unseen": unseen_digits.with_unseen,
    "digits-inks": colours.inked,
    "cifar10-c": cifar.cifar10_c,
    "cifar100-c": cifar.cifar100_c,
    "cifar10-generated": cifar.generated,
    "fsdd-microphones": microphones.fsdd,
    "fsdd-channels": partial(channels.fsdd, conditions=channels.FINAL),
    "fsdd-channels-development": partial(channels.fsdd, conditions=channels.DEVELOPMENT),
    "tau2020": tau.mobile,
}
