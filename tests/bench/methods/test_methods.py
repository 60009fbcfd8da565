import pytest
import soundfile
import torch
import torch.nn.functional as F
from torchvision.ops import deform_conv2d

from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.harness import Run
from sdg_transforms.bench.methods import audio, networks, published
from sdg_transforms.bench.methods.registry import DEFINITIONS
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.progress import Progress
from sdg_transforms.nn import LeNet
from sdg_transforms.pretrain.batches import ProcessGroup
from tests.bench.conftest import TINY
from tests.helpers import same_weights

CPU = torch.device("cpu")


def plan(data, spec, **settings):
    fits = {name: TINY[name] for name in ("slnp", "geada")}
    settings = settings if "sounds" in data.name else {"size": 16} | settings
    chosen = BenchSettings(sources=["plain"], steps=11, batch_size=4, **fits, **settings)
    return Run.plan(load_experiments(data, chosen)[0], spec, 0, {}, data.parent / "out")


def trained(data, spec):
    run = plan(data, spec)
    for part in run.method.parts:
        if part.fit:
            part.fit.ensure(ProcessGroup(CPU), False)
    return run.trained(CPU, Progress(False))[0]


@pytest.mark.parametrize("modality", ["image", "audio"])
def test_every_method_changes_the_training_and_keeps_it_finite(
    domains, sounds, modality, monkeypatch
):
    monkeypatch.setattr(audio, "_ROOMS", 2)
    data = domains if modality == "image" else sounds
    (sounds.parent / "responses").mkdir()
    soundfile.write(sounds.parent / "responses/echo.wav", [0.5, 0, 0, -0.4, 0.2], 16000)
    specs = {"microphones": f"microphones:folder={sounds.parent}/responses", "jsd": "noise+jsd"}
    if modality == "audio":
        specs["untrained-copy"] = "untrained-copy:weights=speech-v2"
    # Many methods draw random numbers, which must not be all that changes the weights.
    monkeypatch.setattr(torch.nn.Dropout2d, "forward", lambda _, x: x)
    plain = trained(data, "none")
    assert same_weights(plain, trained(data, "noise:p=0"))
    for name, (_, own, _, dense) in DEFINITIONS.items():
        downloads = name == "xcrop-maps"  # test_crops.py tries it without a network.
        suits = own in (modality, "any") and not dense
        if suits and name != "none" and not downloads:
            model = trained(data, specs.get(name, name))
            assert not same_weights(plain, model), name
            assert all(weight.isfinite().all() for weight in model.parameters()), name


def test_torchvision_methods_draw_for_each_sample(domains):
    batch = torch.rand(3, 16, 16).expand(8, -1, -1, -1)
    views = plan(domains, "colorjitter").method.training().augment(batch)
    assert len(views.flatten(1).unique(dim=0)) == 8


def test_a_methods_crop_replaces_that_of_the_base(domains):
    assert [x.name for x in plan(domains, "xcrop", base="crop+flip").method.base] == ["flip"]
    assert len(plan(domains, "noise", base="crop+flip").method.base) == 2


def test_randconv_is_linear_and_treats_each_image_alone():
    def convolved(batch):
        torch.manual_seed(1)
        return 2 * published.random_convolution((batch + 1) / 2) - 1

    batch = torch.rand(16, 3, 9, 9)
    other = torch.cat([batch[:8], torch.rand(8, 3, 9, 9)])
    torch.testing.assert_close(convolved(batch / 2), convolved(batch) / 2)
    torch.testing.assert_close(convolved(other)[:8], convolved(batch)[:8])


def test_the_deformed_convolution_is_torchvisions():
    x, offsets, weight = torch.randn(2, 3, 7, 7), torch.randn(1, 18, 7, 7), torch.randn(3, 3, 3, 3)
    expected = deform_conv2d(x, offsets.repeat(2, 1, 1, 1), weight, padding=(1, 1))
    pixels_first = x.permute(2, 3, 1, 0).flatten(0, 1)
    result = published.DeformedConvolution(offsets, weight)(pixels_first)
    result = result.permute(2, 1, 0).reshape(x.shape)
    torch.testing.assert_close(result, expected, atol=1e-4, rtol=0)


def test_mixstyle_keeps_content_and_mixes_statistics():
    x = torch.randn(2, 1, 8, 8) * torch.tensor([1.0, 3]).view(2, 1, 1, 1)
    layer = networks.MixStatistics((2, 3), alpha=5, p=1)
    mixed = torch.stack([layer(x) for _ in range(20)])
    torch.testing.assert_close(F.instance_norm(mixed[0]), F.instance_norm(x), atol=1e-4, rtol=0)
    low, high = x.std((1, 2, 3))
    deviations = mixed[:, 0].std((1, 2, 3))
    assert low - 1e-4 <= deviations.min() < 1.5 * low < deviations.max() < high
    assert layer.eval()(x) is x


def test_ada_raises_the_loss():
    model, inputs, labels = LeNet(2, width=4), torch.rand(32, 3, 32, 32), torch.arange(32) % 2
    moved = networks._ascend(model, inputs, labels, steps=15, gamma=1)
    assert F.cross_entropy(model(moved), labels) > F.cross_entropy(model(inputs), labels)


@pytest.mark.parametrize(
    ("backbone", "layer", "channels"),
    [("lenet", "conv1", 64), ("wrn-16-4", "block1", 64), ("resnet18", "layer2", 128)],
)
def test_destylization_lies_where_the_paper_has_it(domains, backbone, layer, channels):
    run = plan(domains, "destylization", size=32, backbone=backbone, pretrained=False)
    model = run.experiment.network(CPU, run.method.own[0].insertions)
    assert model.get_submodule(f"backbone.{layer}.inserted.0").num_features == channels
    assert model(torch.rand(2, 3, 32, 32)).shape == (2, 2)


def test_the_simulated_rooms_repeat(monkeypatch):
    monkeypatch.setattr(audio, "_ROOMS", 1)
    (first,), (second,) = (audio._rooms.__wrapped__(8000) for _ in range(2))
    assert first.room.rir[0][0].tolist() == second.room.rir[0][0].tolist()
