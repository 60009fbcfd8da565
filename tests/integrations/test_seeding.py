"""The private generator that adapters draw from."""

from concurrent.futures import ThreadPoolExecutor

import torch

from sdg_transforms._core.randomness import PrivateGenerator
from sdg_transforms.checkpoint.earlier.recipe_steps import BASELINES, Weightless
from tests.helpers import float_photo
from tests.transforms.enrolled import ALL_TRANSFORMS, each, seeded_call


def private_call(transform, x, seed):
    with PrivateGenerator(seed):
        return transform(x)


@each(ALL_TRANSFORMS)
def test_a_private_seed_gives_the_global_seeds_view_and_leaves_the_global_state(case):
    transform, x = case.load(p=0.7), case.batch(3)
    expected, state = seeded_call(transform, x, seed=5), torch.get_rng_state()
    assert torch.equal(private_call(transform, x, 5), expected)
    assert torch.equal(state, torch.get_rng_state())


def test_the_baselines_leave_the_global_state():
    state, x = torch.get_rng_state(), float_photo()
    for name in BASELINES.keys() - {"gain-noise"}:
        assert torch.equal(*(private_call(Weightless(name), x, 1) for _ in range(2))), name
    assert torch.equal(state, torch.get_rng_state())


def test_threads_do_not_share_a_generator():
    transform, x = Weightless("colorjitter"), float_photo()
    with ThreadPoolExecutor(4) as pool:
        views = list(pool.map(lambda seed: private_call(transform, x, seed), range(16)))
    assert all(torch.equal(y, private_call(transform, x, seed)) for seed, y in enumerate(views))
