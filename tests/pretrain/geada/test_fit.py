import copy

import pytest
import timm
import torch
from torch import nn
from torchvision.ops import Permute

from sdg_transforms import StyleModAugment, XCrop
from sdg_transforms.pretrain import FitWarning, load_classifier
from sdg_transforms.pretrain.geada.fit import warn_on_collapse
from sdg_transforms.pretrain.geada.trainer import JointTrainer
from tests.helpers import audio_folder, digits, quick_geada, same_weights
from tests.released.stored import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::sdg_transforms.pretrain.FitWarning")


@pytest.mark.parametrize("loss", ["supcent", "supcon", "cross-entropy"])
def test_each_loss_learns_to_classify(loss):
    fit = quick_geada(digits(100), loss=loss, epochs=3, batch_size=16)
    images, labels = digits(150).tensors
    unseen = torch.arange(300) % 150 >= 100
    predictions = fit.classifier(images[unseen].expand(-1, 3, -1, -1) / 255).argmax(1)
    assert (predictions == labels[unseen]).float().mean() > 0.9


def test_one_folder_holds_all_three_and_a_push_leaves_out_the_users_images(tmp_path, hub, capsys):
    fit = quick_geada(digits(), out=tmp_path, progress=True)
    log = capsys.readouterr().err
    assert all(
        word in log for word in ("Epoch 2/2", "cosine", "gamma", "diversity", "views correct")
    )
    assert len(list(tmp_path.glob("epochs/*.png"))) == 2
    fit.push_to_hub("me/geada")
    assert not any("epoch" in name for name in hub.snapshot("me/geada")[1])
    for source in (tmp_path, "me/geada"):
        assert same_weights(StyleModAugment.from_pretrained(source), fit.augment)
        assert same_weights(XCrop.from_pretrained(source, size=8), fit.crop)
        assert same_weights(load_classifier(source), fit.classifier)
    assert load_classifier(tmp_path).classes == ["0", "1"]


@pytest.mark.parametrize("backbone", ["wrn-10-1", "test_resnet", "test_vit"])
def test_other_backbones_fit_and_load(tmp_path, backbone):
    fit = quick_geada(
        digits(6), backbone=backbone, pretrained=False, size=32, crop=True, out=tmp_path
    )
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(load_classifier(tmp_path)(images), fit.classifier(images))


def test_only_a_trained_generator_moves():
    fixed, longer, trained = (
        quick_geada(digits(), train_generator=train, epochs=epochs).augment
        for train, epochs in [(False, 1), (False, 2), (True, 1)]
    )
    assert same_weights(fixed, longer) and not same_weights(fixed, trained)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_killed_fit_resumes_to_the_same_weights(tmp_path, monkeypatch, optimizer):
    real, started = JointTrainer.train_epoch, []

    def dies_once(self, epoch):
        started.append(epoch)
        if len(started) == 3:
            raise KeyboardInterrupt
        real(self, epoch)

    settings = {"epochs": 3, "crop": True, "backbone": "wrn-10-1", "optimizer": optimizer}
    unbroken = quick_geada(digits(), **settings)
    monkeypatch.setattr(JointTrainer, "train_epoch", dies_once)
    with pytest.raises(KeyboardInterrupt):
        quick_geada(digits(), out=tmp_path, **settings)
    resumed = quick_geada(digits(), out=tmp_path, **settings)
    assert started == [0, 1, 2, 2] and resumed.augment.origin == unbroken.augment.origin
    assert all(same_weights(getattr(resumed, x), getattr(unbroken, x)) for x in vars(resumed))


@pytest.mark.parametrize(
    ("diversity", "correct", "cause"),
    [(0.01, 0.9, "hardly differ"), (0.8, 0.3, "lose their class")],
)
def test_collapse_is_warned_of(diversity, correct, cause):
    line = {"epoch": 1, "accuracy": 0.95, "diversity": diversity, "painting_accuracy": correct}
    with pytest.warns(FitWarning, match=cause):
        warn_on_collapse(line)


def test_bad_requests_name_the_cause(tmp_path):
    with pytest.raises(ValueError, match="GEADA is for images"):
        quick_geada(audio_folder(tmp_path))
    with pytest.raises(ValueError, match="Did you mean 'resnet18'"):
        quick_geada(digits(), backbone="resnet-18")
    with pytest.raises(ValueError, match="diverged"):
        quick_geada(digits(), learning_rate=1e30, batch_size=4)


class OwnBackbone(nn.Module):
    """It calls `.view`, which fails on channels-last memory, and has a frozen layer."""

    def __init__(self, width=4):
        super().__init__()
        self.frozen = nn.Conv2d(3, 3, 1).requires_grad_(False)
        self.layers = nn.Sequential(nn.Conv2d(3, width, 4, 4), nn.BatchNorm2d(width), nn.ReLU())

    def forward(self, images):
        return self.layers(self.frozen(images)).view(len(images), -1)


def test_a_users_module_is_trained_in_place_and_loads_again(tmp_path):
    module = OwnBackbone()
    before = copy.deepcopy(module)
    settings = {"crop": True, "epochs": 3, "batch_size": 8, "out": tmp_path}
    fit = quick_geada(digits(24), backbone=module, **settings)
    assert fit.classifier.backbone is module and fit.augment.origin.pretrained_network is None
    assert same_weights(module.frozen, before.frozen) and not module.frozen.weight.requires_grad
    assert not torch.equal(module.layers[0].weight, before.layers[0].weight)
    assert all(x.requires_grad and x.grad is None for x in module.layers.parameters())
    images, labels = digits(24).tensors
    images = images.expand(-1, 3, -1, -1) / 255
    assert (fit.classifier(images).argmax(1) == labels).float().mean() > 0.9

    loaded = load_classifier(tmp_path, backbone=OwnBackbone())
    torch.testing.assert_close(loaded(images), fit.classifier(images))
    quick_geada(digits(24), backbone=before, **settings)  # The finished fit is loaded into it.
    assert same_weights(before, module)
    with pytest.raises(FileExistsError):
        quick_geada(digits(24), backbone=OwnBackbone(5), **settings)
    with pytest.raises(ValueError, match="backbone=module"):
        load_classifier(tmp_path)
    with pytest.raises(ValueError, match="does not match"):
        load_classifier(tmp_path, backbone=OwnBackbone(5))


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_timm_model_gets_its_own_normalisation_and_is_pooled(name):
    options = {"img_size": 32} if "vit" in name else {}
    module = timm.create_model(name, num_classes=0, global_pool="", **options)
    fit = quick_geada(digits(6), backbone=module, size=32, epochs=1)
    assert fit.classifier.std.flatten().tolist() == pytest.approx(module.pretrained_cfg["std"])
    assert fit.classifier.projection.in_features == module.num_features


@pytest.mark.parametrize(
    ("module", "error", "cause"),
    [
        (nn.Sequential(nn.Flatten(), nn.Linear(7, 2)), ValueError, "set size="),
        (nn.MaxPool2d(2, return_indices=True), TypeError, "not tuple"),
        (nn.Flatten(0, 1), ValueError, "each image"),
    ],
)
def test_an_unusable_module_is_refused(module, error, cause):
    with pytest.raises(error, match=cause):
        quick_geada(digits(), backbone=module)


def test_the_light_design_trains_against_the_classifier():
    fit = quick_geada(digits(), design="light", drawings=0.2, inversion=0.3)
    assert fit.augment.weights.network.mapping.rescale.any()
    assert fit.augment.weights.architecture.inversion == 0.3


@pytest.mark.parametrize("settings", [{"design": "light", "blocks": 1}, {"inversion": 0.2}])
def test_a_setting_of_the_other_design_is_refused(settings):
    with pytest.raises(ValueError, match=r"design has no setting (blocks|inversion)"):
        quick_geada(digits(), **settings)


def test_a_backbone_with_its_channels_last_is_refused():
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 6, 8, 8), Permute([0, 2, 3, 1]))
    with pytest.raises(ValueError, match="channels last"):
        quick_geada(digits(), backbone=backbone)


def test_the_classifier_refuses_bytes_and_a_lone_image():
    classifier = load_classifier(FOLDER / "images")
    for images in (torch.zeros(1, 3, 32, 32).byte(), torch.zeros(3, 32, 32)):
        with pytest.raises(TypeError, match="float batch"):
            classifier(images)
