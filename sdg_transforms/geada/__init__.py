"""GEADA: generative and explainable adversarial data augmentation.

| in the paper | here |
|---|---|
| the style-modulated generator (section 3.1) | `generator.py`, with the layers of `modulated.py` |
| our additions to its output | the end of `generator.py`, and `drawings.py` |
| the two losses (equations 1 and 2) | `advcon_loss` and `supcent_loss` in `losses.py` |
| the explainable crop (section 3.2) | `crop/saliency.py` and `crop/boxes.py` |
| the classifiers of its experiments | `classifiers.py` |

`StyleModAugment` is in `stylemod.py`, and `XCrop` in `xcrop.py`. `light/` is our smallest form of
the generator, which `general-v2` uses. `docs/methods.md` lists our departures from the paper.
"""
