"""What only a GPU shows. The contract tests run on it too."""

import pickle

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms.bench import run_bench
from sdg_transforms.pretrain import batches, load_classifier
from tests.bench.conftest import TINY, shifted_copy
from tests.helpers import audio_folder, digits, image_folder, quick_geada, quick_slnp, same_weights
from tests.transforms.enrolled import ALL_TRANSFORMS, APPEARANCE_TRANSFORMS, GPU, each, seeded_call

pytestmark = pytest.mark.cuda


@each(ALL_TRANSFORMS)
def test_the_weights_follow_the_input_there_and_back(case):
    transform, x = case.load(p=0.7), case.batch(6)
    expected = seeded_call(transform, x)
    y = seeded_call(v2.Compose([transform]), x.to(GPU))
    assert y.device.type == GPU.type and (y.cpu() - expected).abs().mean() < 1e-3
    assert torch.equal(seeded_call(pickle.loads(pickle.dumps(transform.to(GPU))), x), expected)


@each(ALL_TRANSFORMS)
def test_a_forked_worker_can_use_a_transform_that_has_run_on_the_gpu(case):
    transform, x = case.load(), case.batch(2)
    transform.to(GPU)(x.to(GPU))
    (y,) = DataLoader(
        [x], None, num_workers=1, collate_fn=transform, multiprocessing_context="fork"
    )
    assert y.shape == x.shape and not torch.equal(y, x)


@each(ALL_TRANSFORMS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_changes_nothing(case, dtype):
    transform, x = case.load(p=0.5), case.batch(6).to(GPU)
    with torch.autocast(GPU.type, dtype):
        y = seeded_call(transform, x)
    torch.testing.assert_close(y, seeded_call(transform, x))


@each(APPEARANCE_TRANSFORMS)
@pytest.mark.skipif(GPU.type != "cuda", reason="needs CUDA itself")
def test_only_the_first_call_waits_for_the_gpu(case):
    transform, x = case.load(p=0.7), case.batch(16).to(GPU)
    transform(x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        y = transform(x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(y, x)


@pytest.mark.parametrize("audio", [False, True])
def test_slnp_fitted_on_the_gpu_runs_on_the_cpu(tmp_path, audio):
    data = audio_folder(tmp_path / "data") if audio else digits()
    fitted = quick_slnp(data, device=GPU, workers=2, out=tmp_path / "out")
    loaded = SLNPAugment.from_pretrained(tmp_path / "out")
    x = torch.rand(3, 1, 4000) - 0.5 if audio else torch.rand(3, 16, 900)
    assert same_weights(loaded, fitted) and 0 < (loaded(x) - x).abs().mean() < 10


@pytest.mark.parametrize("held_bytes", [0, 2**30], ids=["streamed", "held"])
def test_geada_fitted_on_the_gpu_runs_on_the_cpu(tmp_path, monkeypatch, held_bytes):
    monkeypatch.setattr(batches, "MOST_HELD_BYTES", held_bytes)
    data = digits(100)
    fit = quick_geada(data, device=GPU, workers=2, epochs=4, batch_size=16, crop=True, out=tmp_path)
    images, labels = data.tensors
    predictions = load_classifier(tmp_path)(images.expand(-1, 3, -1, -1) / 255).argmax(1)
    assert (predictions == labels).float().mean() > 0.9
    assert same_weights(StyleModAugment.from_pretrained(tmp_path), fit.augment)
    assert same_weights(XCrop.from_pretrained(tmp_path), fit.crop)


def test_the_harness_runs_on_the_gpu(tmp_path):
    shifted_copy(image_folder(tmp_path / "data/plain", 8), tmp_path / "data/inverted")
    methods = ["randconv", "trivialaugment", "xcrop+stylemod+slnp"]
    options = TINY | {"device": GPU, "source": "plain", "methods": methods}
    report = run_bench(tmp_path / "data", out=tmp_path / "out", **options)
    assert {result.method for result in report.results} == set(methods)
