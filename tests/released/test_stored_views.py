"""Stored and shipped transforms keep the distribution of their views in every release."""

import pytest
import safetensors.torch
from scipy.stats import ks_2samp

from tests.released.views import FOLDER, LOADERS, measured

RECORDED = safetensors.torch.load_file(FOLDER / "views.safetensors")


def test_every_recorded_transform_still_has_a_loader():
    assert RECORDED.keys() == LOADERS.keys()


@pytest.mark.parametrize("name", sorted(RECORDED))
def test_its_views_have_the_recorded_distribution(name):
    for old, new in zip(RECORDED[name], measured(name).half(), strict=True):
        # Rounded, since a recorded zero may be a rounding error on another CPU.
        old, new = (x.float().round(decimals=4) for x in (old, new))
        assert ks_2samp(old, new).pvalue > 1e-4
