"""The share of views in which a labelled structure can no longer be seen.

DATA holds retina/ and cardiac/. A structure's visibility is `border_contrast` less one: how much
more two pixels differ across its border than beside it. It is lost under 0.05.
Structures under 0.2 in the image itself are not counted.
"""

import argparse
import json
from pathlib import Path

import torch

from benchmarks import RESULTS
from sdg_transforms import StyleModAugment
from sdg_transforms.data.layouts import LAYOUTS
from sdg_transforms.data.loading import settle_labels
from sdg_transforms.pretrain.patches import Patches
from sdg_transforms.pretrain.stylemod import border_contrast

RECORD = RESULTS / "lost_structures.json"
PATCHES = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    data, shares = parser.parse_args().data, dict[str, dict[str, float]]()
    style = StyleModAugment.from_pretrained("general-v2", p=1, value_range="auto")
    torch.manual_seed(0)
    for layout, shrink, channels in (("cardiac", 3, slice(1, 2)), ("retina", 1, slice(None))):
        for site, load in LAYOUTS[layout](data).sources.items():
            patches = Patches(settle_labels([load()], None)[0], 64, shrink)
            images, masks = patches.batch(
                torch.randint(len(patches), (PATCHES,)), torch.device("cpu")
            )
            classes = len(patches.samples.mask_classes)
            before = border_contrast(images[:, channels], masks, classes)[:, 1:] - 1
            counted = before > 0.2
            views = style(images[:, channels], masks)[0]
            after = border_contrast(views, masks, classes)[:, 1:] - 1
            low, high = (bound(views, (2, 3), True) for bound in (torch.amin, torch.amax))
            flat = ((views == low) | (views == high)).all(1) & (masks > 0)
            failures = {
                "lost": (counted & (after < 0.05)).any(1),
                "clipped": flat.sum((1, 2)) > (masks > 0).sum((1, 2)) / 2,
            }
            for name, failed in failures.items():
                share = failed.sum() / counted.any(1).sum()
                shares.setdefault(name, {})[site] = round(100 * share.item(), 1)
    RECORD.write_text(json.dumps(shares, indent=2) + "\n")
    print(RECORD.read_text())


if __name__ == "__main__":
    main()
