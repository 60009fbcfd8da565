"""Add further finishes, a subject finder or a simulated scanner to GEADA's generator."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.messages import unknown
from sdg_transforms.checkpoint.earlier.finder import CentredEllipse, SubjectFinder
from sdg_transforms.checkpoint.earlier.finishes import FINISHES
from sdg_transforms.checkpoint.earlier.scanner import (
    ACQUISITION_LAYOUT,
    NoiseAndFocus,
    retoned,
    with_edges_of,
)
from sdg_transforms.checkpoint.ranges import Pen, Scanner
from sdg_transforms.geada.colouring import enlarger
from sdg_transforms.geada.generator import StyleGenerator
from sdg_transforms.geada.request import Request
from sdg_transforms.inputs.strips import Render


class EffectsGenerator(StyleGenerator):
    finishes = FINISHES
    margin = 2

    def __init__(
        self,
        pen: Pen,
        finishes: Mapping[str, float],
        subject: str,
        scanner: Scanner | None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.pen, self.scanner, self.chances = pen, scanner, self.chances | dict(finishes)
        if strays := finishes.keys() - FINISHES.keys():
            raise ValueError(unknown("effect", min(strays), FINISHES))
        self.finder = None
        if subject != "none":
            self.finder = SubjectFinder() if subject == "finder" else CentredEllipse()
            self._layout |= {x: (2, *self._layout[x][1:]) for x in ("z", "contrast", "offset")}
        elif any(name.startswith(("subject", "new")) for name, x in finishes.items() if x):
            raise ValueError("The checkpoint's finishes need a subject, and it has none.")
        for layout in [FINISHES[name].layout for name in finishes] + [ACQUISITION_LAYOUT]:
            self._layout |= layout

    def _prepare(
        self, size: Sequence[int], noise: dict[str, Tensor], request: Request, small: Tensor
    ) -> Render:
        subject, scanner, amount, slices = None, self.scanner, request.strength, request.slices
        if self.finder:  # A subject that is found slice by slice would flicker through a volume.
            subject = self.finder(small.detach()) if slices == 1 else torch.zeros_like(small[:, :1])
        view = self._finished(small, noise, request, subject)
        if scanner is None:
            return enlarger(view, small, size, subject is not None, slices)
        view = retoned(view.clamp(0, 1), noise, scanner, amount)
        view = with_edges_of(view, small, noise, scanner, amount, slices)
        enlarge, focus = (
            enlarger(view, small, size, True, slices),
            NoiseAndFocus(view, noise, scanner, amount, slices),
        )
        return lambda strip, rows: focus(enlarge(strip, rows), rows)
