import pickle
from unittest.mock import Mock

import pytest
import torch

from sdg_transforms.bench.tuning import candidates
from sdg_transforms.bench.tuning.page import Tuning
from sdg_transforms.bench.tuning.ranking import rank
from sdg_transforms.bench.tuning.search import Request, Search, contestants
from sdg_transforms.bench.tuning.state import Check, Measurements, Round
from sdg_transforms.bench.tuning.verdict import choose
from sdg_transforms.checkpoint.recipe import RecipeConfig
from sdg_transforms.samples import bundled
from sdg_transforms.transforms.recipe import Recipe
from tests.helpers import float_photo

MENUS = [candidates.IMAGES, candidates.DIGITS, candidates.SCANS, candidates.AUDIO]
DEFAULT, GENTLE, RIVAL = candidates.DIGITS.candidates[:3]


def scores(clean=90, colour=50, blur=50, wobble=0.0):
    means = {"clean": clean, "colour": colour, "blur": blur}
    return {name: [mean + wobble, mean - wobble] * 4 for name, mean in means.items()}


def verdict(round_, expect=(), keep=(), most_drop=2, **fields):
    rounds = [Round(steps=1, candidates=[], scores={"none": scores()} | round_)] if round_ else []
    measured = Measurements(identity="", rounds=rounds, **fields)
    request = Request(list(expect), list(keep), most_drop, 1)
    chosen, reasons = choose(candidates.DIGITS, request, measured)
    return chosen, " ".join(reasons)


@pytest.mark.parametrize(
    ("default", "rival", "chosen", "reason"),
    [
        (scores(blur=70), scores(blur=60), DEFAULT, "beyond noise"),
        (scores(blur=70), scores(blur=73), DEFAULT, "beyond noise"),
        (scores(blur=70), scores(blur=80, wobble=8), DEFAULT, "beyond noise"),
        (scores(blur=70), scores(blur=80), RIVAL, "by 5.0 ± 2.0 points"),
        (scores(blur=70), scores(clean=80, blur=90), DEFAULT, "loses 10.0"),
        (scores(clean=87, blur=70), scores(), DEFAULT, "costs your own domain 3.0 ± 2.0"),
        (scores(clean=87, colour=46, blur=66), scores(blur=70), DEFAULT, "beyond noise"),
        (scores(clean=80, blur=70), scores(), GENTLE, "--max-source-drop 2"),
    ],
)
def test_the_default_stays_unless_it_clearly_loses(default, rival, chosen, reason):
    found, reasons = verdict({DEFAULT: default, GENTLE: scores(blur=60), RIVAL: rival})
    assert found == chosen and reason in reasons


def test_a_larger_drop_can_be_allowed():
    assert verdict({DEFAULT: scores(clean=80, blur=70)}, most_drop=10)[0] == DEFAULT


@pytest.mark.parametrize("harm", [scores(clean=70), scores(blur=30)], ids=["source", "shifts"])
def test_nothing_is_chosen_when_every_candidate_does_harm(harm):
    assert verdict(dict.fromkeys([DEFAULT, GENTLE, RIVAL], harm))[0] == "none"


def test_an_expected_family_makes_up_two_thirds_and_can_decide():
    round_ = {DEFAULT: scores(colour=80), RIVAL: scores(blur=80)}
    best = rank({"none": scores()} | round_, ["blur"])[0]
    assert (best.candidate, best.gain.mean) == (RIVAL, pytest.approx(2 / 3 * 30 + 1 / 3 * 15))
    assert (verdict(round_)[0], verdict(round_, expect=["blur"])[0]) == (DEFAULT, RIVAL)


def test_without_a_round_only_the_label_check_and_keep_forbid_the_default():
    chosen, reasons = verdict({}, stopped="the time ran out")
    assert chosen == DEFAULT and "not checked" in reasons and "because the time ran out" in reasons
    chosen, reasons = verdict({}, checks={"colour": Check(kept=3, relearned=4, destroys=True)})
    assert chosen == "none" and "differ by colour" in reasons
    chosen, reasons = verdict({}, keep=["blur"])
    assert chosen == RIVAL and "changes blur, which --keep forbids" in reasons


def test_the_round_has_no_augmentation_and_the_first_allowed_candidates():
    assert contestants(candidates.DIGITS, set()) == [DEFAULT, GENTLE, RIVAL, "none"]
    assert contestants(candidates.SCANS, {"inversion"}) == ["colorjitter", "none", "noise:p=0.5"]


@pytest.mark.parametrize(
    ("after_each_training", "destroyed"),
    [
        ([2, 2], True),
        ([39, 41], True),
        ([3, 37, 40], True),
        ([32, 53, 70], False),
        ([50, 58], False),
    ],
)
def test_only_labels_that_do_not_come_back_are_destroyed(after_each_training, destroyed):
    proxy = Mock(chance=0)
    proxy.scores = lambda *_: [after_each_training[proxy.train.call_count]]
    menu = Mock(families={"colour": Mock(cue="colour")})
    search = Search(proxy, menu, Request([], [], 2, 1), Mock(), Mock(), Mock(), 0)
    check = search._check_labels(torch.nn.Identity(), clean=100)["colour"]
    assert (check.relearned, check.destroys) == (after_each_training[-1], destroyed)


def test_a_pickle_from_before_the_choice_was_stored_keeps_its_choice(tmp_path):
    config = RecipeConfig(modality="image", steps=[], tuning={"chosen": "none"})
    (tmp_path / "recipe.json").write_bytes(config.to_bytes())
    measured = Measurements(identity="")
    for name in ("chosen", "reasons", "image_options"):
        del vars(measured)[name]
    old = Tuning(tmp_path, candidates.IMAGES, Request([], [], 2, 1), measured)
    tuning = pickle.loads(pickle.dumps(old))
    assert "Chosen: no augmentation." in str(tuning) and not tuning.recipe.transforms


@pytest.mark.parametrize("menu", MENUS, ids=["images", "digits", "scans", "audio"])
def test_every_candidate_and_every_family_changes_a_sample(menu):
    audio = menu is candidates.AUDIO
    sample = bundled.vowel(16000)[:, :4000] if audio else float_photo(32, 32)
    batch = torch.stack([sample] * 12)
    changes = {name: family.shift for name, family in menu.families.items()}
    for name in (x for x in menu.candidates if x != "none"):
        steps = candidates.steps_of(name)
        fields = {"modality": "audio", "sample_rate": 16000} if audio else {"modality": "image"}
        changes[name] = Recipe(RecipeConfig(steps=steps, **fields))
    for name, change in changes.items():
        views = change(batch)
        assert views.shape == batch.shape and views.isfinite().all(), name
        assert (views - batch).abs().mean() > 0.005 * batch.abs().mean(), name
