"""The steps of one call of `StyleGenerator`: stylize a thumbnail, apply effects, and enlarge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.strips import Rows
from sdg_transforms.nn.ops.triples import RGBStyler
from sdg_transforms.nn.stylemod.earlier.acquisition import (
    MARGIN,
    NoiseAndFocus,
    retoned,
    with_edges_of,
)


@dataclass(frozen=True)
class Request:
    """The options of one call of `StyleGenerator`."""

    strength: float = 1.0
    #: The probabilities of a sketch or cartoon, and of a negative. None keeps the weights' own.
    drawings: float | None = None
    inversion: float | None = None
    #: Whether the images have masks, boxes or keypoints. No effect may then erase a part of them.
    labelled: bool = False
    #: How many consecutive images are the slices of one volume. Volumes get no effects.
    slices: int = 1
    #: False skips the drawings, without changing the layout of the codes.
    drawn: bool = True


class GeneratorStyler(RGBStyler):
    """Restyle one batch of images with a `StyleGenerator`, whole or in horizontal strips.

    `prepare` stylizes a thumbnail, and `render` enlarges the result. `shape` is the batch's
    (B, 3, H, W), `code` has each image's vector of standard normal numbers, and `request` has the
    options, such as the strength.
    """

    def __init__(
        self, generator: Any, shape: Sequence[int], code: Tensor, request: Request
    ) -> None:
        self._generator, self._shape, self._code, self._request = generator, shape, code, request
        self.margin = MARGIN if generator.scanner else 0

    def thumbnail_size(self) -> tuple[int, int]:
        return self._generator.working_size(self._shape)

    def prepare(self, thumbnail: Tensor) -> None:
        generator, request, scanner = self._generator, self._request, self._generator.scanner
        amount, slices = min(request.strength, 1.0), request.slices
        chooser = generator._chooser(request.drawings)
        if request.labelled:
            chooser = chooser.without(lambda effect: effect.drawing or effect.needs_subject)
        elif not request.drawn:
            chooser = chooser.without(lambda effect: effect.drawing)
        if chooser.probabilities and slices == 1:
            eager = thumbnail.is_cpu and not torch.compiler.is_compiling()
            apply = chooser.apply_fast if eager else chooser.apply
            view = apply(self._stylize, self._find_subject, thumbnail, self._code, amount)
        else:
            view = self._stylize(thumbnail, self._code, self._find_subject(thumbnail))
        if scanner:
            noise = generator._unpacked(self._code)
            view = retoned(view.clamp(0, 1), noise, scanner, amount)
            view = with_edges_of(view, thumbnail, noise, scanner, amount, slices)
            self._noise_and_focus = NoiseAndFocus(view, noise, scanner, amount, slices)
        self._enlarge = generator._upsampler(view, thumbnail, self._shape, slices)

    def render(self, strip: Tensor, rows: Rows) -> Tensor:
        view = self._enlarge(strip, rows)
        return self._noise_and_focus(view, rows) if self._generator.scanner else view

    def _stylize(self, images: Tensor, codes: Tensor, subject: Tensor) -> Tensor:
        return self._generator._stylize(images, codes, subject, self._request)[0]

    def _find_subject(self, images: Tensor) -> Tensor:
        # A subject that is found slice by slice would flicker through a volume.
        if self._generator.subject == "none" or self._request.slices > 1:
            return images.new_zeros(()).expand_as(images[:, :1])
        with torch.no_grad():
            return self._generator.finder(images.detach())
