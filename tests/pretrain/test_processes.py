"""Two real processes against one, and workers and mixed precision against neither."""

import subprocess
import sys

import pytest
import torch
from accelerate import PartialState

from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms._core.tensors import pick_device
from sdg_transforms.bench.results import read_results
from sdg_transforms.pretrain import load_classifier
from sdg_transforms.pretrain.batches import BatchLoader, ProcessGroup
from tests.bench.conftest import shifted_copy
from tests.data.test_loading import Stream
from tests.helpers import audio_folder, digits, image_folder, quick_geada, quick_slnp, same_weights
from tests.pretrain import launched_job


def test_two_processes_give_the_result_of_one(tmp_path):
    data, one, two = (tmp_path / name for name in ("data", "one", "two"))
    shifted_copy(image_folder(data / "plain", per_class=8), data / "inverted")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launcher, "--nproc-per-node=2", launched_job.__file__, data, two]
    subprocess.run(command, check=True, timeout=200)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As the launcher does. Sums round differently on more.
    try:
        slnp, geada = launched_job.job(data, one)
    finally:
        torch.set_num_threads(threads)

    first, second = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert same_weights(SLNPAugment.from_pretrained(two / "slnp"), slnp)
    pairs = [
        (load_classifier(two / "geada"), geada.classifier),
        (
            StyleModAugment.from_pretrained(two / "geada").weights.network,
            geada.augment.weights.network,
        ),
    ]
    for spread, alone in pairs:
        torch.testing.assert_close(spread.state_dict(), alone.state_dict(), atol=1e-5, rtol=0)
    scores = [
        [(x.key, x.source_accuracy, x.targets) for x in read_results(out / "bench")]
        for out in (one, two)
    ]
    assert scores[0] == scores[1] and len(scores[0]) == 3


@pytest.mark.parametrize("asked", [None, "cuda"])
@pytest.mark.parametrize(("visible", "own"), [(1, "cuda:0"), (4, "cuda:3")])
def test_under_a_launcher_only_the_processs_own_gpu_is_opened(monkeypatch, asked, visible, own):
    opened = []
    for name, value in {"WORLD_SIZE": "4", "RANK": "3", "LOCAL_RANK": "3"}.items():
        monkeypatch.setenv(name, value)
    for name, mock in {
        "cuda.is_available": lambda: True,
        "cuda.device_count": lambda: visible,
        "cuda.get_device_name": lambda *_: "mock",
        "cuda.set_device": opened.append,
        "cuda._lazy_init": lambda: opened.append("a probe"),
        "zeros": lambda *_, device: opened.append(device),
        "distributed.is_initialized": lambda: True,
        "distributed.get_world_size": lambda: 4,
        "distributed.get_rank": lambda: 3,
    }.items():
        monkeypatch.setattr(f"torch.{name}", mock)
    monkeypatch.setattr(PartialState, "_shared_state", {})
    processes = ProcessGroup.join(pick_device(asked))
    assert processes == ProcessGroup(torch.device(own), 3, 4) and opened == [torch.device(own)]


def test_workers_change_no_fit(tmp_path):
    for data, fit in [
        (audio_folder(tmp_path), lambda *a, **k: quick_slnp(*a, levels=1, **k)),
        (Stream(), lambda *a, **k: quick_geada(*a, batch_size=8, **k).classifier),
    ]:
        assert same_weights(fit(data, workers=2), fit(data, workers=0))


@pytest.mark.parametrize(("count", "reads"), [(100, 0), (10**9, 1)])
def test_only_a_small_set_stays_on_an_accelerator(count, reads):
    calls = []
    loader = BatchLoader(
        lambda rows: calls.append(rows) or torch.zeros(len(rows), 8), torch.device("meta"), 0
    )
    loader.hold(count)
    calls.clear()
    assert next(loader.stream([torch.arange(5)])).shape == (5, 8) and len(calls) == reads


def test_mixed_precision_keeps_the_losses_and_weights_in_float32():
    mixed, plain = (quick_geada(digits(6), epochs=1, mixed_precision=x) for x in (True, False))
    assert not same_weights(mixed.classifier, plain.classifier)
    assert {x.dtype for x in mixed.classifier.parameters()} == {torch.float32}
    losses = [fit.augment.origin.report[0]["loss"] for fit in (mixed, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)
