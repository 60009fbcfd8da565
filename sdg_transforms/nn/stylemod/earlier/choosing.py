"""Choose and apply each styled image's effect, such as a sketch or a new background."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from sdg_transforms._core.messages import unknown
from sdg_transforms.nn.ops.noise_layout import layout_size, unpack
from sdg_transforms.nn.stylemod.earlier.effects import EFFECTS, PLAIN_DRAWINGS
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect
from sdg_transforms.nn.stylemod.ranges import Pen

#: A function from (images, codes, subject masks) to styled images.
Stylize = Callable[[Tensor, Tensor, Tensor], Tensor]
#: A function from images to their subject masks.
FindSubject = Callable[[Tensor], Tensor]


class EffectChooser:
    """Choose at most one effect, such as a sketch or a new background, for each image; apply it.

    `probabilities` is keyed by the names in `EFFECTS`. All of an image's randomness is one standard
    normal vector, its code. The effects read the end of it, and their first number picks the
    effect.
    """

    def __init__(self, probabilities: Mapping[str, float], line_ranges: Pen) -> None:
        if strays := probabilities.keys() - EFFECTS.keys():
            raise ValueError(unknown("effect", min(strays), EFFECTS))
        if sum(probabilities.values()) > 1 + 1e-6:
            raise ValueError("The probabilities in finishes and drawings add up to more than 1.")
        self.probabilities = {name: x for name, x in probabilities.items() if x}
        self.line_ranges = line_ranges
        self._refused: set[str] = set()
        self.layout: dict[str, Sequence[int]] = (
            {"finish": (1, 1, 1, 1)} if self.probabilities else {}
        )
        for name in self.probabilities:
            self.layout |= EFFECTS[name].layout
        self.code_size = layout_size(self.layout)

    def with_drawings(self, total: float) -> "EffectChooser":
        """Return a chooser that picks a drawing, such as a sketch, with the probability `total`.

        The drawings keep their proportions. The other effects, and having none, share the rest in
        theirs. A chooser that has no drawings gets those of `PLAIN_DRAWINGS`.
        """
        drawings = {name: x for name, x in self.probabilities.items() if EFFECTS[name].drawing}
        others = {name: x for name, x in self.probabilities.items() if name not in drawings}
        rest = max(1 - sum(drawings.values()), 1e-9)
        drawings = drawings or dict.fromkeys(PLAIN_DRAWINGS, 1.0)
        scaled = {name: x * total / sum(drawings.values()) for name, x in drawings.items()}
        return EffectChooser(
            scaled | {name: x * (1 - total) / rest for name, x in others.items()}, self.line_ranges
        )

    def without(self, refused: Callable[[Effect], bool]) -> "EffectChooser":
        """Return a copy that never applies an effect for which `refused(effect)` is true.

        Images that pick such an effect get none. The other images' results do not change.
        """
        other = copy.copy(self)
        other._refused = {name for name in self.probabilities if refused(EFFECTS[name])}
        return other

    def apply(
        self, stylize: Stylize, find: FindSubject, x: Tensor, code: Tensor, amount: float
    ) -> Tensor:
        """Stylize `x`, (B, 3, H, W), and blend in each image's effect by `amount`, from 0 to 1.

        `code` has a standard normal vector for each image, which sets its style and its effect.
        `find(x)` gives foreground masks, and `stylize(x, code, masks)` the styled images. Every
        effect is computed for every image and then selected, so a GPU never synchronises.
        """
        choices, subject = self._choices(code)[:, None, None, None], find(x)
        view = styled = stylize(x, code, subject)
        for number, name in enumerate(self.probabilities):
            if name not in self._refused:
                changed = self._with_effect(EFFECTS[name], x, styled, subject, code)
                if amount < 1:
                    start = x if EFFECTS[name].fades_to_image else styled
                    changed = start.lerp(changed, amount)
                view = torch.where(choices == number, changed, view)
        return view

    def apply_fast(
        self, stylize: Stylize, find: FindSubject, x: Tensor, code: Tensor, amount: float
    ) -> Tensor:
        """Stylize `x` and apply each image's effect, with the arguments and the result of `apply`.

        It computes only the effect that each image chose, which is up to twice as fast on a CPU.
        """
        effects = [
            None if name in self._refused else EFFECTS[name] for name in self.probabilities
        ] + [None]
        needs_style = [x is None or x.needs_style or (x.drawing and amount < 1) for x in effects]
        needs_subject = [
            p or bool(x and x.needs_subject) for p, x in zip(needs_style, effects, strict=True)
        ]
        # Sorted by effect: first the images to stylize, then the others that need their subject.
        ranking = sorted(
            range(len(effects)), key=lambda n: (not needs_style[n], not needs_subject[n])
        )
        places = torch.tensor([ranking.index(n) for n in range(len(ranking))])[self._choices(code)]
        order, counts = places.argsort(), places.bincount(minlength=len(ranking)).tolist()
        x, code = x.index_select(0, order), code.index_select(0, order)
        to_stylize, to_find = (sum(counts[: sum(needs)]) for needs in (needs_style, needs_subject))
        subject = find(x[:to_find]) if to_find else x[:0, :1]
        styled = stylize(*(y[:to_stylize] for y in (x, code, subject))) if to_stylize else x
        views = []
        for number, count, end in zip(ranking, counts, itertools.accumulate(counts), strict=True):
            if not count:
                continue
            rows = slice(end - count, end)
            view = styled[rows] if needs_style[number] else x[rows]
            if effect := effects[number]:
                changed = self._with_effect(effect, x[rows], view, subject[rows], code[rows])
                view = changed if amount == 1 else view.lerp(changed, amount)
            views.append(view)
        return torch.cat(views).index_select(0, order.argsort())

    def _choices(self, code: Tensor) -> Tensor:
        """Pick each image's effect from its standard normal vector in `code`.

        The result, (B,), indexes `self.probabilities`. An index past the last means no effect.
        """
        place = torch.special.ndtr(code[:, -self.code_size])
        passed = [place >= bound for bound in itertools.accumulate(self.probabilities.values())]
        return torch.stack(passed).sum(0)

    def _with_effect(
        self, effect: Effect, x: Tensor, styled: Tensor, subject: Tensor, code: Tensor
    ) -> Tensor:
        noise = unpack(code[:, -self.code_size :], self.layout)
        return effect.apply(Canvas(x, styled, noise, self.line_ranges, subject))


@lru_cache(maxsize=64)
def chooser_for(
    plain: float, others: tuple[tuple[str, float], ...], line_ranges: Pen, drawings: float | None
) -> EffectChooser:
    """Build the `EffectChooser` for a generator's saved probabilities of effects.

    Args:
        plain: The total probability of `PLAIN_DRAWINGS`, which share it equally.
        others: The (name, probability) pairs of further effects.
        line_ranges: The ranges of the drawings' random parameters.
        drawings: If given, it overrides the total probability of all drawings.
    """
    own = EffectChooser(
        dict.fromkeys(PLAIN_DRAWINGS, plain / len(PLAIN_DRAWINGS)) | dict(others), line_ranges
    )
    return own if drawings is None else own.with_drawings(drawings)
