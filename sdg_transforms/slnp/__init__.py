"""SLNP: multi-level stochastic latent noise perturbation.

| in the paper | here |
|---|---|
| one level's perturbation (equations 1 and 2) | `perturbation.py`, with the flows of `flows.py` |
| its loss, and the levels' MMD thresholds (equations 3 and 4) | `mmd.py` |
| destylization and RFN | `norms.py` |
| the classifier of its audio experiments | `bcresnet.py` |

`SLNPAugment` is in `augment.py`. Our levels are `pyramid.py` for images, and `speech/` for sound.
`local_normalize.py` is our layer that removes style from a network's input. `docs/methods.md` lists
our departures from the paper.
"""
