"""GEADA: Generative and Explainable Data Augmentation for Single-Domain Generalization.

| in the paper | here |
|---|---|
| the style-modulated generator (section 3.1) | `generator.py`, with the layers of `modulated.py` |
| our additions to its output | what `standardise=False` skips there, and `drawings.py` |
| the two losses (equations 1 and 2) | `advcon_loss` and `supcent_loss` in `losses.py` |
| the explainable crop (section 3.2) | `crop/saliency.py` and `crop/boxes.py` |
| the classifiers of its experiments | `classifiers.py` |

`sdg_transforms.StyleModAugment` is in `stylemod.py`, `XCrop` in `xcrop.py`, and their training in
`pretrain/geada/trainer.py`. `light/` is our smallest form of the generator, which `general-v2`
uses. `docs/methods.md` lists our departures from the paper.
"""
