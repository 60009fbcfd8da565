"""Fit the transforms on your own data. Every fit takes these keywords, beside its settings:

- `out`: A folder for the checkpoint. Progress is saved there, and the same call resumes.
- `overwrite`: Replace weights of the same kind, or another unfinished fit, in `out`.
- `preset`: "quick", or a paper's settings. `config`: A TOML file of settings, which override it.
- `columns`: A manifest's nonstandard column names, as in `{"label": "diagnosis"}`.
- `device`: By default CUDA, MPS or the CPU, whichever is present first.
- `workers`: The number of data-loading processes; by default up to 8 with a GPU, and else 0.
- `distributed`: Under `torchrun`, share the work, by default. Every process must make the call.
- `progress`: Show progress and results on standard error, by default.
"""

from sdg_transforms._core.messages import FitWarning
from sdg_transforms.pretrain.geada.fit import GEADAFit, fit_geada
from sdg_transforms.pretrain.networks import Classifier, load_classifier
from sdg_transforms.pretrain.slnp import fit_slnp
from sdg_transforms.pretrain.stylemod import StyleModFit, fit_stylemod

__all__ = [
    "Classifier",
    "FitWarning",
    "GEADAFit",
    "StyleModFit",
    "fit_geada",
    "fit_slnp",
    "fit_stylemod",
    "load_classifier",
]
