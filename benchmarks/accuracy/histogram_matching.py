"""Measure histogram matching to thirty unlabelled images of the new site, on the blood cells.

This is domain adaptation, and so is not on the scoreboard. The thirty images come from the target's
development split, and its test split is scored, under the protocol of `real-scans`.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import RESULTS
from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench import run_bench
from sdg_transforms.data.layouts import LAYOUTS
from sdg_transforms.samples.values import to_float


@dataclass(frozen=True, repr=False)
class MatchHistogram:
    """Give half of the patches the colour histograms of a random reference image."""

    references: list[Tensor]

    def __call__(self, patch: Tensor) -> Tensor:
        if torch.rand(()) < 0.5:
            return patch
        reference = self.references[int(torch.randint(len(self.references), ()))]
        match = import_extra("skimage.exposure", "corruptions").match_histograms
        return torch.from_numpy(match(patch.numpy(), reference.numpy(), channel_axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=RESULTS / "histogram-matching")
    arguments = parser.parse_args()
    domains = LAYOUTS["real-scans"](arguments.data)
    for source, target in (("tecom", "cellavision"), ("cellavision", "tecom")):
        site = domains.targets[target]()
        development = torch.cat(site.groups("patient")[::2])[:30]
        references = [to_float(site.read(row, None).content) for row in development.tolist()]
        run_bench(
            arguments.data,
            suite="real-scans",
            source=source,
            methods="match+stylemod:weights=general",
            callables={"match": MatchHistogram(references)},
            out=arguments.out,
        )


if __name__ == "__main__":
    main()
