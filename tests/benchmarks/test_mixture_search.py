"""The shipped mixture is what the committed search gives."""

import numpy as np

from benchmarks.accuracy import search_mixture as search
from sdg_transforms import StyleModAugment


def test_the_design_is_orthogonal():
    assert (search.DESIGN[:12].T @ search.DESIGN[:12] == 12 * np.eye(11)).all()


def test_general_v2_is_the_searchs_result_and_its_control_the_start():
    shipped = StyleModAugment.from_pretrained("general-v2")
    result = search.transform_with(search.chosen(), shipped.origin)
    assert (result.p, result.weights.architecture) == (shipped.p, shipped.weights.architecture)
    start = search.transform_with(search.numbers_at(np.zeros(11)), shipped.origin)
    expected = {"p": start.p, "architecture": start.weights.architecture.model_dump()}
    assert shipped.origin.settings["start"] == expected
