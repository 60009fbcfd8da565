"""Keep the module names that earlier releases' pickles refer to importable."""

import sys

import sdg_transforms.nn

_MOVED = {
    "attribution": "xcrop.patches",
    "bcresnet": "backbones.bcresnet",
    "draws": "slnp.scales",
    "envelope": "slnp.earlier.envelope",
    "flow": "slnp.image_flow",
    "generator": "stylemod.generator",
    "losses": "stylemod.losses",
    "mmd": "slnp.mmd",
    "modulated": "stylemod.modulated",
    "norms": "backbones.norms",
    "perturbation": "slnp.perturbation",
    "pyramid": "slnp.pyramid",
    "scorer": "xcrop.scorer",
    "slnp.envelope": "slnp.earlier.envelope",
    "spectral": "ops.spectral",
    "subject.finder": "stylemod.earlier.finder",
    "waveflow": "slnp.waveform_flow",
}


def register_old_names() -> None:
    package = sdg_transforms.nn.__name__
    for old, new in _MOVED.items():
        sys.modules[f"{package}.{old}"] = sys.modules[f"{package}.{new}"]
