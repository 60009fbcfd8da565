"""A call stays short enough to follow."""

import sys
from pathlib import Path

import pytest
import torch
from torchvision import tv_tensors

import sdg_transforms
from tests.helpers import float_photo, photo

MASK = torch.zeros(24, 32, dtype=torch.long)


@pytest.mark.parametrize(
    "inputs",
    [(photo(), MASK), (float_photo(), tv_tensors.Mask(MASK)), ({"image": photo(), "mask": MASK},)],
)
def test_a_call_with_a_mask_runs_through_at_most_35_functions_in_10_files(inputs):
    style, entered = sdg_transforms.StyleModAugment.from_pretrained("general-v2", p=1), set()
    style(*inputs)
    sys.setprofile(lambda frame, event, _: event == "call" and entered.add(frame.f_code))
    style(*inputs)
    sys.setprofile(None)
    ours = [
        x for x in entered if x.co_filename.startswith(str(Path(sdg_transforms.__file__).parent))
    ]
    assert 10 < len(ours) <= 35, sorted(x.co_name for x in ours)
    assert len({x.co_filename for x in ours}) <= 10
