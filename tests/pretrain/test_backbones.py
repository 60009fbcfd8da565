import safetensors.torch
import torch

from sdg_transforms.checkpoint import hub as client
from sdg_transforms.pretrain.networks import TORCHVISION_RESNET, ImageNetwork


def test_the_hubs_names_for_torchvisions_resnet_are_translated(monkeypatch, tmp_path):
    names = {
        "resnet.embedder.embedder.convolution.weight": "conv1.weight",
        "resnet.embedder.embedder.normalization.running_var": "bn1.running_var",
        "resnet.encoder.stages.0.layers.1.layer.1.convolution.weight": "layer1.1.conv2.weight",
        "resnet.encoder.stages.1.layers.0.shortcut.normalization.bias": (
            "layer2.0.downsample.1.bias"
        ),
    }
    shapes = ImageNetwork(TORCHVISION_RESNET, 2, 32, False).backbone.state_dict()
    stored = {theirs: torch.rand_like(shapes[ours]) for theirs, ours in names.items()}
    safetensors.torch.save_file(stored | {"classifier.1.bias": torch.ones(9)}, tmp_path / "weights")
    monkeypatch.setattr(client, "download", lambda *_: tmp_path / "weights")
    loaded = ImageNetwork(TORCHVISION_RESNET, 2, 32, True).backbone.state_dict()
    assert all(torch.equal(loaded[ours], stored[theirs]) for theirs, ours in names.items())
