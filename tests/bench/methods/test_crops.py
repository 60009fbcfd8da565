import pytest
import torch
from torch import nn

from sdg_transforms.transforms.crop import map_making
from tests.bench.methods.test_methods import plan


@pytest.mark.filterwarnings("error::sdg_transforms.InputWarning")
def test_every_training_image_has_a_map_even_when_mirrored(domains, monkeypatch):
    monkeypatch.setattr(map_making, "_resnet", lambda _: nn.AdaptiveAvgPool2d(5))
    run = plan(domains, "xcrop-maps", base="crop+flip", crop_scale=0.08)
    assert [term.name for term in run.method.base] == ["flip"]
    images, _ = run.experiment.source_tensors[0].batch(torch.arange(4), torch.device("cpu"))
    for batch in (images, images.flip(-1)):
        crops = run.method.training().augment(batch)
        assert crops.shape == batch.shape and not torch.equal(crops, batch)


def test_nothing_is_downloaded_without_pretrained(domains):
    with pytest.raises(ValueError, match="pretrained = true"):
        plan(domains, "xcrop-maps", pretrained=False)
