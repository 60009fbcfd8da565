"""The classifiers of the papers, and the normalisation layers that go with them."""

# Pickles of the first release look for these here.
from sdg_transforms.nn.backbones.lenet import LeNet
from sdg_transforms.nn.backbones.wideresnet import WideResNet, _WideBlock

__all__ = ["LeNet", "WideResNet", "_WideBlock"]
