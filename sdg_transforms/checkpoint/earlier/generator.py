"""Add further finishes, a subject finder or a simulated scanner to GEADA's generator."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.messages import unknown
from sdg_transforms._core.noise import Noise
from sdg_transforms.checkpoint.earlier.finder import SubjectFinder, centred_ellipse
from sdg_transforms.checkpoint.earlier.finishes import FINISHES
from sdg_transforms.checkpoint.earlier.scanner import SCANNER_LAYOUT, rescanned
from sdg_transforms.checkpoint.ranges import Pen, Scanner
from sdg_transforms.geada.colouring import enlarger
from sdg_transforms.geada.generator import StyleGenerator
from sdg_transforms.geada.request import Request
from sdg_transforms.inputs.strips import Render


class EffectsGenerator(StyleGenerator):
    finishes, margin = FINISHES, 2

    def __init__(
        self,
        pen: Pen,
        finishes: dict[str, float],
        subject: str,
        scanner: Scanner | None,
        **rest: Any,
    ) -> None:
        super().__init__(**rest)
        self.pen, self.scanner, self.chances = pen, scanner, self.chances | finishes
        if strays := finishes.keys() - FINISHES.keys():
            raise ValueError(unknown("effect", min(strays), FINISHES))
        self.finder: Any = None
        if subject != "none":
            self.finder = SubjectFinder() if subject == "finder" else centred_ellipse
            self._layout |= {x: (2, *self._layout[x][1:]) for x in ("z", "contrast", "offset")}
        elif any(name.startswith(("subject", "new")) for name, x in finishes.items() if x):
            raise ValueError("The checkpoint's finishes need a subject, and it has none.")
        for layout in [FINISHES[name].layout for name in finishes] + [SCANNER_LAYOUT]:
            self._layout |= layout

    def _prepare(self, size: Sequence[int], noise: Noise, request: Request, x: Tensor) -> Render:
        subject, slices = None, request.slices
        if self.finder:  # A subject that is found slice by slice would flicker through a volume.
            subject = self.finder(x.detach()) if slices == 1 else torch.zeros_like(x[:, :1])
        view = self._finished(x, noise, request, subject)
        if self.scanner:
            return rescanned(view.clamp(0, 1), x, size, noise, self.scanner, request)
        return enlarger(view, x, size, subject is not None, slices)
