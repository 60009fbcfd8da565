"""The subject finder's intersection over union on ECSSD, beside the best centred ellipse.

DATA holds ecssd/images and ecssd/masks. Every second photo from the second is scored: some of the
others were used to design the teacher's masks. No fit sees any of them.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch

from benchmarks import RESULTS
from sdg_transforms import XCrop
from sdg_transforms.data.items import read_file
from sdg_transforms.data.listing import list_data
from sdg_transforms.pretrain.stylemod.earlier.distil import intersection_over_union
from sdg_transforms.samples.values import to_float

RECORD = RESULTS / "subject_iou.json"
RADII = [radius / 20 for radius in range(8, 21)]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    entries = list_data(parser.parse_args().data / "ecssd")[1::2]
    finder: Any = XCrop.from_pretrained("photos").weights.network.finder
    found, ellipses = [], []
    for entry in entries:
        assert entry.mask
        image, mask = (to_float(read_file(x).content)[None] for x in (entry.path, entry.mask))
        found.append(intersection_over_union(finder(image.expand(-1, 3, -1, -1)), mask[:, :1]))
        down, across = (torch.linspace(-1, 1, side) for side in mask.shape[-2:])
        radii = torch.tensor(RADII)
        shapes = (down[:, None] / radii[:, None, None, None]).hypot(
            across / radii[:, None, None]
        ) < 1
        ellipses.append(intersection_over_union(shapes.flatten(0, 1)[:, None], mask[:, :1]))
    scores = {
        "subject finder": torch.cat(found).mean(),
        "best centred ellipse": torch.stack(ellipses).mean(0).max(),
    }
    record = {
        "photos": len(entries),
        "iou": {name: round(x.item(), 3) for name, x in scores.items()},
    }
    RECORD.write_text(json.dumps(record, indent=2) + "\n")
    print(RECORD.read_text())


if __name__ == "__main__":
    main()
