"""GEADA: generative and explainable adversarial data augmentation.

| in the paper | here |
|---|---|
| the style-modulated generator (section 3.1) | `generator.py`, with the layers of `modulated.py` |
| our additions to its output | `colouring.py` and `drawings.py` |
| the AdvCon and SupCent losses (equations 1 and 2) | `losses.py` |
| the explainable crop (section 3.2) | `crop/saliency.py` and `crop/boxes.py` |
| the classifiers of its experiments | `classifiers.py` |

The transforms are in `stylemod.py` and `xcrop.py`. `light/` is our smallest form of the generator.
"""
