"""Choosing each view's finish, and applying it."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from sdg_transforms._core.messages import unknown
from sdg_transforms.nn.ops.noise_layout import layout_size, unpack
from sdg_transforms.nn.stylemod.finishes import FINISHES, PLAIN_DRAWINGS
from sdg_transforms.nn.stylemod.finishes.base import Canvas, Finish
from sdg_transforms.nn.stylemod.ranges import Pen

#: From images, their codes and their subjects to painted views.
Paint = Callable[[Tensor, Tensor, Tensor], Tensor]
#: From images to their subjects.
FindSubject = Callable[[Tensor], Tensor]


class Finishing:
    """Finishes by name, with the share of the views that each gets. The rest stay paintings.

    Their draws end a view's code, and the first of those chooses the finish.
    """

    def __init__(self, shares: Mapping[str, float], pen: Pen) -> None:
        if strays := shares.keys() - FINISHES.keys():
            raise ValueError(unknown("finish", min(strays), FINISHES))
        if sum(shares.values()) > 1 + 1e-6:
            raise ValueError("The shares of the finishes and the drawings add up to more than 1.")
        self.shares = {name: share for name, share in shares.items() if share}
        self.pen = pen
        self._refused: set[str] = set()
        self.layout: dict[str, Sequence[int]] = {"finish": (1, 1, 1, 1)} if self.shares else {}
        for name in self.shares:
            self.layout |= FINISHES[name].layout
        self.code_size = layout_size(self.layout)

    def with_drawings(self, share: float) -> "Finishing":
        """With `share` for the drawings together. The other views keep their proportions."""
        drawings = {name: x for name, x in self.shares.items() if FINISHES[name].drawing}
        others = {name: x for name, x in self.shares.items() if name not in drawings}
        rest = max(1 - sum(drawings.values()), 1e-9)
        drawings = drawings or dict.fromkeys(PLAIN_DRAWINGS, 1.0)
        scaled = {name: x * share / sum(drawings.values()) for name, x in drawings.items()}
        return Finishing(
            scaled | {name: x * (1 - share) / rest for name, x in others.items()}, self.pen
        )

    def without(self, refused: Callable[[Finish], bool]) -> "Finishing":
        """For the same codes, with a painting in place of each refused finish."""
        other = copy.copy(self)
        other._refused = {name for name in self.shares if refused(FINISHES[name])}
        return other

    def apply(
        self, paint: Paint, find: FindSubject, x: Tensor, code: Tensor, amount: float
    ) -> Tensor:
        """Paint `x`, (B, 3, H, W), and move each view towards its finish by `amount`, up to 1.

        Every image goes through every finish, so the host never waits to learn which it gets.
        """
        choices, subject = self._choices(code)[:, None, None, None], find(x)
        view = painting = paint(x, code, subject)
        for number, name in enumerate(self.shares):
            if name not in self._refused:
                finished = self._finished(FINISHES[name], x, painting, subject, code)
                if amount < 1:
                    start = x if FINISHES[name].fades_to_image else painting
                    finished = start.lerp(finished, amount)
                view = torch.where(choices == number, finished, view)
        return view

    def apply_fast(
        self, paint: Paint, find: FindSubject, x: Tensor, code: Tensor, amount: float
    ) -> Tensor:
        """`apply` for a CPU, where each image goes through its own steps alone."""
        finishes = [None if name in self._refused else FINISHES[name] for name in self.shares] + [
            None
        ]
        painted = [x is None or x.painted or (x.drawing and amount < 1) for x in finishes]
        found = [p or bool(x and x.needs_subject) for p, x in zip(painted, finishes, strict=True)]
        # Sorted by finish: first the images to paint, then the others that need their subject.
        ranking = sorted(range(len(finishes)), key=lambda n: (not painted[n], not found[n]))
        places = torch.tensor([ranking.index(n) for n in range(len(ranking))])[self._choices(code)]
        order, counts = places.argsort(), places.bincount(minlength=len(ranking)).tolist()
        x, code = x.index_select(0, order), code.index_select(0, order)
        to_paint, to_find = (sum(counts[: sum(needs)]) for needs in (painted, found))
        subject = find(x[:to_find]) if to_find else x[:0, :1]
        paintings = paint(*(y[:to_paint] for y in (x, code, subject))) if to_paint else x
        views = []
        for number, count, end in zip(ranking, counts, itertools.accumulate(counts), strict=True):
            if not count:
                continue
            rows = slice(end - count, end)
            view = paintings[rows] if painted[number] else x[rows]
            if finish := finishes[number]:
                finished = self._finished(finish, x[rows], view, subject[rows], code[rows])
                view = finished if amount == 1 else view.lerp(finished, amount)
            views.append(view)
        return torch.cat(views).index_select(0, order.argsort())

    def _choices(self, code: Tensor) -> Tensor:
        """The number of each code's finish, (B,). A painting's is one past the last."""
        place = torch.special.ndtr(code[:, -self.code_size])
        passed = [place >= bound for bound in itertools.accumulate(self.shares.values())]
        return torch.stack(passed).sum(0)

    def _finished(
        self, finish: Finish, x: Tensor, painting: Tensor, subject: Tensor, code: Tensor
    ) -> Tensor:
        noise = unpack(code[:, -self.code_size :], self.layout)
        return finish.apply(Canvas(x, painting, noise, self.pen, subject))


@lru_cache(maxsize=64)
def finishing_of(
    plain: float, others: tuple[tuple[str, float], ...], pen: Pen, drawings: float | None
) -> Finishing:
    """For weights with a share of `plain` drawings and `others`, under the option `drawings`."""
    own = Finishing(dict.fromkeys(PLAIN_DRAWINGS, plain / len(PLAIN_DRAWINGS)) | dict(others), pen)
    return own if drawings is None else own.with_drawings(drawings)
