"""Learned, frozen augmentations that help a model trained on one domain work on unseen ones."""

import gc

# Left running, the collector would scan all of torch's objects, for longer than the import takes.
_collecting = gc.isenabled()
gc.disable()
try:
    from sdg_transforms._version import __version__
    from sdg_transforms.transforms.slnp import SLNPAugment
    from sdg_transforms.transforms.stylemod import StyleModAugment
    from sdg_transforms.transforms.xcrop import XCrop
finally:
    if _collecting:
        gc.enable()

__all__ = ["SLNPAugment", "StyleModAugment", "XCrop", "__version__"]
