import os
import sys

import pytest
import torch

from sdg_transforms.pretrain import batches


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
def test_streams_share_their_workers_which_change_no_batch():
    def read(rows):
        return rows + torch.rand(len(rows)), torch.tensor(os.getpid())

    plain, working = (batches.BatchLoader(read, torch.device("cpu"), count) for count in (0, 2))
    readers = set()
    for length in (6, 10, 4):
        jobs = torch.arange(length).split(2)
        for (own, _), (theirs, pid) in zip(plain.stream(jobs), working.stream(jobs), strict=True):
            assert torch.equal(own, theirs)
            readers.add(int(pid))
    assert len(readers - {os.getpid()}) == 2
