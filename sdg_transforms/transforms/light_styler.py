"""Run the light generator on whole images, or on strips of large ones."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from sdg_transforms.nn.light.features import MARGIN, probe_of
from sdg_transforms.nn.light.generator import LightGenerator
from sdg_transforms.nn.ops.strips import Rows, Styler

#: The probe (pixel blocks that give the image's statistics) is read again for every strip, so it is
#: subsampled to this many blocks.
_MOST_BLOCKS = 150


@dataclass
class LightStyler(Styler):
    """Apply `LightGenerator` to whole images, or strip by strip to large ones.

    `code` has a row of random numbers for each sample, which decides its style. `strength`,
    `drawings` and `inversion` are the options of `StyleModAugment`.
    """

    generator: LightGenerator
    code: Tensor
    strength: float
    drawings: float | None
    inversion: float | None

    margin = MARGIN
    splits_frames = True

    def __call__(self, images: Tensor) -> Tensor:
        return self.generator(images, self.code, self.strength, self.drawings, self.inversion)

    def measure(self, samples: Tensor, to_float: Callable[[Tensor], Tensor], step: int) -> None:
        probe = to_float(probe_of(samples))
        blocks = probe.shape[1]
        self._probe = probe[:, torch.linspace(0, blocks - 1, min(blocks, _MOST_BLOCKS)).long()]

    def render(self, strip: Tensor, rows: Rows, frame: int) -> Tensor:
        # A code's first number is the offset of the grain. Shift it, so that strips' grain differs.
        code = torch.cat(
            [self.code[:, :1] + 0.618 * frame + 0.00137 * rows.top, self.code[:, 1:]], dim=1
        )
        return self.generator(
            strip, code, self.strength, self.drawings, self.inversion, rows, self._probe
        )
