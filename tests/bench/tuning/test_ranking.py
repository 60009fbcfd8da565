import pytest
import torch

from sdg_transforms.bench.tuning import candidates
from sdg_transforms.bench.tuning.label_check import is_destroyed
from sdg_transforms.bench.tuning.page import Tuning
from sdg_transforms.bench.tuning.ranking import leaders, rank, survivors
from sdg_transforms.bench.tuning.search import Request
from sdg_transforms.bench.tuning.state import Measurements, Round
from sdg_transforms.samples import bundled
from tests.helpers import float_photo

MENUS = [candidates.PHOTOS, candidates.SMALL_IMAGES, candidates.SCANS, candidates.SOUND]
MILDEST_FIRST = ["none", "noise", "colorjitter", "randconv"]


def scores(clean=90, colour=50, noise=50, blur=50, wobble=0.0):
    means = {"clean": clean, "colour": colour, "noise": noise, "blur": blur}
    return {name: [mean + wobble, mean - wobble] * 4 for name, mean in means.items()}


def gains(round_, expected=()):
    return {x.candidate: x.gain.mean for x in rank({"none": scores()} | round_, expected)}


def test_a_candidate_gets_no_credit_for_a_family_that_it_trained_on():
    found = gains({"colorjitter": scores(colour=90), "noise": scores(colour=60, blur=60)})
    assert found == {"noise": pytest.approx(10), "colorjitter": 0, "none": 0}


def test_an_expected_family_makes_up_two_thirds_even_if_it_was_trained_on():
    assert gains({"colorjitter": scores(colour=80)}, ["colour"])["colorjitter"] == pytest.approx(20)


@pytest.mark.parametrize(
    ("strong", "most_drop", "chosen"),
    [
        (scores(blur=80), 2, ["randconv"]),
        (scores(clean=85, blur=80), 2, ["noise"]),
        (scores(clean=85, blur=80), 6, ["randconv"]),
        (scores(blur=62, wobble=10), 2, ["noise", "randconv"]),
    ],
)
def test_the_best_within_the_bound_wins_and_a_tie_goes_to_the_milder(strong, most_drop, chosen):
    standings = rank({"none": scores(), "noise": scores(blur=60), "randconv": strong}, [])
    assert leaders(standings, most_drop, MILDEST_FIRST) == chosen


def test_nothing_is_chosen_when_every_candidate_does_harm():
    standings = rank({"none": scores(), "randconv": scores(blur=40)}, [])
    assert leaders(standings, 2, MILDEST_FIRST) == ["none"]


@pytest.mark.parametrize(
    ("before", "rival", "chosen"),
    [(60, "randconv", "randconv"), (88, "randconv", "none"), (60, "noise", "none")],
)
def test_a_network_that_is_still_learning_gets_the_default_if_that_is_allowed(
    tmp_path, before, rival, chosen
):
    rounds = [
        Round(steps=50, candidates=list(x), scores=x)
        for x in ({"none": scores(clean), rival: scores(blur=40)} for clean in (before, 90))
    ]
    menu, measured = candidates.Menu(MILDEST_FIRST, "randconv", {}), Measurements(identity="")
    measured.rounds = rounds
    tuning = Tuning(tmp_path, menu, Request([], [], 2, 1), measured)
    assert tuning.chosen == chosen and ("still learning" in str(tuning)) == (chosen != "none")


@pytest.mark.parametrize(
    ("kept", "relearned", "steps", "destroyed"),
    [(2, 2, 20, True), (39, 41, 20, False), (39, 41, 200, True), (32, 53, 200, False)],
)
def test_only_labels_that_do_not_come_back_are_destroyed(kept, relearned, steps, destroyed):
    assert is_destroyed(kept, relearned, steps) == destroyed


def test_halving_keeps_no_augmentation_and_puts_losses_at_home_last():
    round_ = {
        "none": scores(),
        "gin": scores(clean=70, blur=90),
        "randconv": scores(blur=70),
        "noise": scores(blur=60),
        "colorjitter": scores(blur=55),
    }
    assert survivors(rank(round_, []), 2, "randconv") == ["none", "randconv", "noise"]
    assert survivors(rank(round_, []), 2, "gin") == ["none", "gin", "randconv"]


@pytest.mark.parametrize("menu", MENUS, ids=["photos", "small", "scans", "sound"])
def test_every_candidate_has_families_left_and_every_family_changes_a_sample(menu):
    assert all(menu.families.keys() - candidates.trained_on(x) for x in menu.candidates)
    sample = bundled.vowel(8000)[:, :4000] if menu is candidates.SOUND else float_photo(32, 32)
    batch = torch.stack([sample] * 4)
    for name, family in menu.families.items():
        views = family.shift(batch)
        assert views.shape == batch.shape and views.isfinite().all(), name
        assert (views - batch).abs().mean() > 0.005 * batch.abs().mean(), name
