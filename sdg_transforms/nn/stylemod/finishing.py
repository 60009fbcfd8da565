"""Choosing each view's finish, and applying it."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from sdg_transforms._core.messages import unknown
from sdg_transforms.nn.ops.noise_layout import layout_size, unpack
from sdg_transforms.nn.stylemod.finishes import FINISHES
from sdg_transforms.nn.stylemod.finishes.base import Canvas, Finish
from sdg_transforms.nn.stylemod.ranges import Pen

#: From images and their codes to painted views.
Paint = Callable[[Tensor, Tensor], Tensor]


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
        self.layout: dict[str, Sequence[int]] = {"finish": (1, 1, 1, 1)} if self.shares else {}
        for name in self.shares:
            self.layout |= FINISHES[name].layout
        self.code_size = layout_size(self.layout)

    def apply(self, paint: Paint, x: Tensor, code: Tensor, amount: float) -> Tensor:
        """Paint `x`, (B, 3, H, W), and move each view towards its finish by `amount`, up to 1.

        Every image goes through every finish, so the host never waits to learn which it gets.
        """
        choices, painting = self._choices(code)[:, None, None, None], paint(x, code)
        view = painting
        for number, name in enumerate(self.shares):
            finished = self._finished(FINISHES[name], x, painting, code)
            view = torch.where(choices == number, finished, view)
        return painting.lerp(view, amount)

    def apply_fast(self, paint: Paint, x: Tensor, code: Tensor, amount: float) -> Tensor:
        """`apply` for a CPU, where each image goes through its own steps alone."""
        finishes = [FINISHES[name] for name in self.shares]
        choices = self._choices(code)
        painted = [finish.painted or amount < 1 for finish in finishes] + [True]
        # Sorted by finish, with the images that need no painting last.
        ranking = sorted(range(len(painted)), key=lambda number: not painted[number])
        places = torch.tensor([ranking.index(number) for number in range(len(ranking))])[choices]
        order, counts = places.argsort(), places.bincount(minlength=len(ranking)).tolist()
        x, code = x.index_select(0, order), code.index_select(0, order)
        last = sum(counts[: sum(painted)])
        paintings = paint(x[:last], code[:last]) if last else x
        views = []
        for number, count, end in zip(ranking, counts, itertools.accumulate(counts), strict=True):
            if not count:
                continue
            rows = slice(end - count, end)
            view = paintings[rows] if painted[number] else x[rows]
            if number < len(finishes):
                finished = self._finished(finishes[number], x[rows], view, code[rows])
                view = finished if amount == 1 else view.lerp(finished, amount)
            views.append(view)
        return torch.cat(views).index_select(0, order.argsort())

    def _choices(self, code: Tensor) -> Tensor:
        """The number of each code's finish, (B,). A painting's is one past the last."""
        place = torch.special.ndtr(code[:, -self.code_size])
        passed = [place >= bound for bound in itertools.accumulate(self.shares.values())]
        return torch.stack(passed).sum(0)

    def _finished(self, finish: Finish, x: Tensor, painting: Tensor, code: Tensor) -> Tensor:
        noise = unpack(code[:, -self.code_size :], self.layout)
        return finish.apply(Canvas(x, painting, noise, self.pen))
