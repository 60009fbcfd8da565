import pytest
import torch
from torch import nn

from sdg_transforms.geada.crop import map_making
from tests.bench.methods.test_methods import plan


@pytest.mark.filterwarnings("error::sdg_transforms.InputWarning")
def test_every_training_image_has_a_map_and_is_cropped_before_it_is_mirrored(domains, monkeypatch):
    network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(5))
    monkeypatch.setattr(map_making, "_resnet", lambda _: network)
    run = plan(domains, "xcrop-maps", base="crop+flip", crop_scale=0.08)
    assert [term.name for term in run.method.base] == ["flip"]
    images, _ = run.experiment.source_tensors[0].batch(torch.arange(4), torch.device("cpu"))
    crops = run.method.training().base(images)
    assert crops.shape == images.shape
    assert not any(x.equal(y) or x.equal(y.flip(-1)) for x, y in zip(crops, images, strict=True))


def test_nothing_is_downloaded_without_pretrained(domains):
    with pytest.raises(ValueError, match="pretrained = true"):
        plan(domains, "xcrop-maps", pretrained=False)
