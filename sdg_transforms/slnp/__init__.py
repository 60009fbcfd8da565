"""SLNP: multi-level stochastic latent noise perturbation.

| in the paper | here |
|---|---|
| one level's perturbation (equations 1 and 2) | `Perturbation.perturb` in `perturbation.py` |
| the flows | `flows.py` |
| the loss, and the MMD thresholds (equations 3 and 4) | `level_loss`, `linear_levels` in `mmd.py` |
| destylization and RFN | `norms.py` |
| the classifier of its audio experiments | `bcresnet.py` |

`sdg_transforms.SLNPAugment` is in `augment.py`, and its training in `pretrain/slnp.py`, whose log
counts levels from the weakest. By default, `pyramid.py` for images and `speech/` for sound replace
the paper's perturbation. `local_normalize.py` is our own layer. `docs/methods.md` has the reasons.
"""
