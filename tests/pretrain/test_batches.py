import sys

import pytest
import torch

from sdg_transforms.pretrain import batches


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
def test_streams_share_one_dataloader_which_changes_no_batch(monkeypatch):
    made, real = [], batches.worker_loader
    monkeypatch.setattr(batches, "worker_loader", lambda *x: made.append(1) or real(*x))
    plain, working = (
        batches.BatchLoader(lambda rows: rows + torch.rand(len(rows)), torch.device("cpu"), count)
        for count in (0, 2)
    )
    for length in (6, 10, 4):
        jobs = torch.arange(length).split(2)
        assert torch.equal(torch.cat([*plain.stream(jobs)]), torch.cat([*working.stream(jobs)]))
    assert len(made) == 1
