"""Choose a recipe from the measurements, and say why."""

from sdg_transforms.bench.tuning.candidates import Menu, in_words
from sdg_transforms.bench.tuning.ranking import rank
from sdg_transforms.bench.tuning.search import Request, contestants, forbidden
from sdg_transforms.bench.tuning.state import Measurements


def choose(menu: Menu, request: Request, measured: Measurements) -> tuple[str, list[str]]:
    """Choose an augmentation from the measurements, and return it with the reasons as sentences.

    A candidate is allowed if it alters nothing that the user keeps or that the labels depend on,
    and loses at most `max_source_drop` on unshifted data, beyond noise. The first allowed one on
    the `menu` wins, unless another beats it by more than the noise under simulated shifts.
    """
    reasons = _label_reasons(menu, request, measured)
    standings = {x.candidate: x for x in rank(measured.scores, request.expect)}
    losing = [x for x in standings.values() if not x.is_within(request.max_source_drop)]
    reasons += [
        f"With {in_words(x.candidate)}, your own domain loses {x.drop} points, which is more than "
        f"--max-source-drop {request.max_source_drop:g} allows."
        for x in losing
    ]
    names = contestants(menu, forbidden(request, measured))
    first = next(name for name in names if name not in {x.candidate for x in losing})
    rivals = [x for x in standings.values() if x.is_within(request.max_source_drop)]
    if compared := first in standings and len(standings) > 1:
        for rival in rivals:
            if (lead := rival.lead(standings[first])).mean > lead.noise:
                won = (
                    f"Under simulated shifts, the choice beats {in_words(first)} by {lead} points."
                )
                return rival.candidate, [*reasons, won]
        reasons.append("No allowed candidate beats the choice beyond noise under simulated shifts.")
        if (drop := standings[first].drop).mean > request.max_source_drop:
            reasons.append(
                f"It costs your own domain {drop} points, which is within noise of "
                f"--max-source-drop {request.max_source_drop:g}."
            )
    if measured.stopped:
        untried = "Some candidates were not tried" if compared else "No candidates were compared"
        reasons.append(f"{untried}, because {measured.stopped}.")
    return first, reasons


def _label_reasons(menu: Menu, request: Request, measured: Measurements) -> list[str]:
    reasons = [
        f"The classes differ by {menu.families[name].cue}, so nothing may change that: under such "
        f"changes, a network that trained on them kept {check.relearned:.0f}% of its skill."
        for name, check in measured.checks.items()
        if check.destroys
    ]
    if not measured.checks:
        reasons.append(
            "The labels were not checked. If colour or the like decides a class, use --keep."
        )
    elif not reasons:
        reasons.append(f"Your labels survive these changes: {', '.join(measured.checks)}.")
    if kept := sorted(menu.changes(menu.default) & set(request.keep)):
        reasons.append(f"The manual's recipe changes {' and '.join(kept)}, which --keep forbids.")
    return reasons
