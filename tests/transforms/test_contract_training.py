"""How every transform lives in a training loop."""

import copy
import pickle
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

import sdg_transforms
from tests.helpers import same_weights
from tests.transforms.enrolled import (
    ALL_TRANSFORMS,
    APPEARANCE_TRANSFORMS,
    SHIPPED,
    distinct,
    each_device,
    seeded_call,
)

every_transform = each_device(ALL_TRANSFORMS)
every_weight_set = each_device(SHIPPED)


def test_every_public_transform_is_enrolled():
    public = {x for x in vars(sdg_transforms).values() if hasattr(x, "from_pretrained")}
    assert public == {case.cls for case in ALL_TRANSFORMS.values()}
    assert all(issubclass(cls, v2.Transform) for cls in public)


@every_weight_set
def test_each_sample_has_its_own_draw_and_chance(case):
    x = case.batch(200)
    assert distinct(case.load()(x[:12])) == 12
    unchanged = (case.load(p=0.3)(x) == x).flatten(1).all(1)
    assert 120 < unchanged.sum() < 160


@each_device(APPEARANCE_TRANSFORMS)
def test_only_chosen_samples_are_computed(case, monkeypatch):
    transform, x = case.load(p=0.3), case.batch(20)
    real, computed = transform._augment, []
    monkeypatch.setattr(
        transform, "_augment", lambda b, x, p: computed.append(len(x)) or real(b, x, p)
    )
    changed = (transform(x) != x).flatten(1).any(1).sum()
    assert 0 < sum(computed) == changed < 20


@every_transform
@pytest.mark.parametrize("option", ["p", "strength"])
def test_zero_is_the_identity_in_a_new_tensor(case, option):
    transform, x = case.load(), case.sample()
    setattr(transform, option, 0)
    y = transform(x)
    assert torch.equal(y, x) and y.data_ptr() != x.data_ptr()


@every_weight_set
def test_strength_scales_the_change(case):
    x = case.batch(16)
    views = [x, *(seeded_call(case.load(strength=s), x) for s in (0.1, 1))]
    if x.ndim == 3:  # The least change of pitch puts a waveform out of phase.
        views = [torch.fft.rfft(y.unfold(2, 200, 200)).abs() for y in views]
    weak, full = ((y - views[0]).abs().mean() for y in views[1:])
    assert 0 < weak < 0.8 * full


@every_transform
def test_bad_options_are_refused(case):
    transform = case.load()
    for name, value in [("p", 1.5), ("p", "1"), ("strength", -1), ("strength", float("nan"))]:
        with pytest.raises((ValueError, TypeError), match=name):
            setattr(transform, name, value)
    with pytest.raises(TypeError, match="Did you mean 'strength'"):
        case.load(strenght=1)
    with pytest.raises(ValueError, match="both mean= and std="):
        case.load(mean=0.5)


@every_weight_set
def test_replay_is_stateless_and_a_batch_equals_its_samples(case):
    transform = case.load(p=0.7)
    x = case.batch(5) * torch.linspace(0.5, 1, 5).view(5, *[1] * case.sample().ndim)
    params = transform.make_params([x])
    state = torch.get_rng_state()
    y = transform.transform(x, params)
    assert torch.equal(state, torch.get_rng_state())
    transform(x)
    assert torch.equal(y, transform.transform(x, params))
    for row in range(5):
        own = {name: values[row : row + 1] for name, values in params.items()}
        torch.testing.assert_close(
            transform.transform(x[row : row + 1], own)[0], y[row], atol=1e-4, rtol=0
        )


@every_transform
def test_views_differ(case):
    views = case.load().views((case.sample(), 7), 4)
    assert [label for _, label in views] == [7] * 4 and distinct(x for x, _ in views) == 4


class Augmented(Dataset):
    def __init__(self):
        self.pairs = [(case.load(), case.sample()) for case in ALL_TRANSFORMS.values()]

    def __len__(self):
        return 4

    def __getitem__(self, _):
        return [transform(sample) for transform, sample in self.pairs]


def two_epochs(context, persistent, workers):
    torch.manual_seed(1)
    loader = DataLoader(
        Augmented(),
        None,
        num_workers=workers,
        multiprocessing_context=context,
        persistent_workers=persistent,
    )
    return [item for _ in range(2) for item in loader]


# Each spawned worker imports torch anew, so one serves.
@pytest.mark.parametrize(
    ("context", "persistent", "workers"),
    [("fork", False, 2), ("fork", True, 2), ("spawn", True, 1)],
)
def test_workers_and_epochs_draw_differently_and_a_seed_repeats_them(context, persistent, workers):
    items = two_epochs(context, persistent, workers)
    assert [distinct(draws) for draws in zip(*items, strict=True)] == [8] * len(ALL_TRANSFORMS)
    torch.testing.assert_close(two_epochs("fork", persistent, workers), items, rtol=0, atol=0)


@every_weight_set
def test_pickle_and_deepcopy_before_and_after_a_call(case):
    transform, x = case.load(strength=0.8), case.sample()
    for _ in range(2):
        twins = [pickle.loads(pickle.dumps(transform)), copy.deepcopy(transform)]
        expected = seeded_call(transform, x)
        assert all(torch.equal(seeded_call(twin, x), expected) for twin in twins)


@every_transform
def test_a_parent_module_cannot_thaw_or_stop_it(case):
    transform, x = case.load(), case.sample()
    expected = seeded_call(transform, x)
    parent = nn.Sequential(transform).requires_grad_(True).half()
    assert not list(parent.parameters()) and not parent.state_dict()
    for training in (True, False):
        y = seeded_call(parent.train(training), x)
        assert torch.equal(y, expected) and not y.requires_grad


@every_transform
@pytest.mark.parametrize("p", [0.5, 1])
def test_autocast_changes_nothing(case, p):
    transform, x = case.load(p=p), case.batch(6)
    with torch.autocast("cpu", torch.bfloat16):
        y = seeded_call(transform, x)
    torch.testing.assert_close(y, seeded_call(transform, x), rtol=0, atol=0)


@every_weight_set
def test_the_output_works_in_backward(case):
    with torch.inference_mode():
        transform = case.load(p=0.7)
    weight = torch.ones((), requires_grad=True)
    (weight * transform(case.batch(4)).sub_(0.5)).sum().backward()
    x = case.batch(4).requires_grad_()
    transform(x).square().sum().backward()
    assert weight.grad != 0 and x.grad.isfinite().all() and x.grad.abs().sum() > 0


@every_transform
def test_loading_and_saving_leave_the_seed_and_threads_alone(case, tmp_path, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)  # From one thread, a transform that set one would go unseen.
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    transform = case.load()
    transform.save_pretrained(tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    transform(case.sample())
    assert (torch.initial_seed(), torch.get_num_threads()) == (0, threads)


@every_transform
def test_options_are_saved_as_they_stand(case, tmp_path):
    transform, x = case.load(), case.batch(4)
    transform.p, transform.strength = 0.75, 0.5
    transform.save_pretrained(tmp_path)
    loaded = case.cls.from_pretrained(tmp_path)
    assert (loaded.p, loaded.strength) == (0.75, 0.5) and same_weights(loaded, transform)
    assert torch.equal(seeded_call(loaded, x), seeded_call(transform, x))


@every_transform
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_torchs_default_dtype_changes_nothing(case, dtype, request):
    x = case.batch(6)
    expected = seeded_call(case.load(p=0.7), x)
    request.addfinalizer(partial(torch.set_default_dtype, torch.float32))
    torch.set_default_dtype(dtype)
    torch.testing.assert_close(seeded_call(case.load(p=0.7), x), expected, atol=1e-4, rtol=0)


@every_transform
def test_a_subclass_that_passes_its_arguments_on_loads_and_saves(case, tmp_path):
    class Mine(case.cls):
        def __init__(self, *args, note="none", **kwargs):
            super().__init__(*args, **kwargs)
            self.note = note

    replace(case, cls=Mine).load(p=0.3, note="kept").save_pretrained(tmp_path)
    loaded = Mine.from_pretrained(tmp_path)
    assert (type(loaded), loaded.p, loaded.note) == (Mine, 0.3, "kept")
