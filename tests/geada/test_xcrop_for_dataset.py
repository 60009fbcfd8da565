import copy
import pickle
import warnings
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.models import resnet18
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import InputWarning, XCrop
from sdg_transforms.geada.crop import map_making
from sdg_transforms.geada.crop.maps import Glimpse, fingerprints
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.inputs.ranges import InputOptions

pytestmark = pytest.mark.filterwarnings("error::sdg_transforms.InputWarning")
SMALL = {"size": 16, "scale": (0.02, 0.05), "progress": False}


class Corners(nn.Module):
    """Class 0 looks at the top left of an image and class 1 at the bottom right, until swapped."""

    swapped = False

    def forward(self, images):
        logits = [images[..., :8, :8].mean((1, 2, 3)), images[..., 8:, 8:].mean((1, 2, 3))]
        return torch.stack(logits[:: -1 if self.swapped else 1], dim=1)


def hashes(image, *options):
    return fingerprints(ImageBatch(image, InputOptions(*options)))


def noise(*shape):
    return torch.randint(256, shape or (3, 37, 50), dtype=torch.uint8)


def pairs(count=4):
    return [(noise(), index % 2) for index in range(count)]


def favoured_class(crop, image):
    """The class whose corner holds most of the image's map."""
    probabilities = crop.probabilities(image)
    corners = torch.stack([probabilities[:4, :4].sum(), probabilities[4:, 4:].sum()])
    assert corners.max() > 0.8
    return corners.argmax().item()


@pytest.fixture
def folder(tmp_path):
    for index, (image, label) in enumerate(pairs()):
        path = tmp_path / "data" / "ab"[label] / f"{index}.{'jpg' if index < 2 else 'png'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        tvf.to_pil_image(image).convert(["RGB", "L", "RGBA", "P"][index]).save(path)
    return tmp_path / "data"


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (32, 32), (375, 500), (1001, 33)])
def test_a_picture_has_one_fingerprint_in_every_form(shape):
    image = noise(3, *shape)
    pil, floats = tvf.to_pil_image(image), image / 255
    forms = [pil, pil.convert("RGBA"), floats, floats.half(), floats.double(), image[None]]
    forms += [image[1:2], pil.getchannel("G"), floats.clone().requires_grad_(), image.flip(0)]
    forms += [np.array(pil), np.array(pil)[..., ::-1]] if shape[0] > 4 else []
    forms += [Image.fromarray(image[1].numpy().astype(np.uint16) * 257), tv_tensors.Image(image)]
    expected = hashes(image)
    assert [hashes(x) for x in forms] == [expected] * len(forms)
    assert hashes((floats - 0.4) / 0.2, [0.4], [0.2]) == expected
    for mode in ("RGB", "RGBA", "L", "P", "CMYK", "1"):
        assert fingerprints(Glimpse(pil.convert(mode), InputOptions())) == hashes(pil.convert(mode))
    assert hashes(255 - image) != expected


def test_blank_images_of_different_sizes_differ():
    wide, tall = torch.zeros(3, 40, 50), torch.zeros(3, 50, 40)
    assert hashes(wide) != hashes(tall)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("as_function", [False, True])
def test_a_classifier_gets_its_own_dtype(as_function, dtype):
    model, data = nn.Sequential(nn.Conv2d(3, 3, 1), Corners()).to(dtype), pairs()
    crop = XCrop.for_dataset(data, (lambda x: model(x)) if as_function else model, **SMALL)
    assert [favoured_class(crop, image) for image, _ in data] == [0, 1, 0, 1]


@pytest.mark.parametrize("as_function", [False, True])
def test_a_classifier_on_the_cpu_is_followed_where_another_device_is_best(as_function, monkeypatch):
    monkeypatch.setattr(map_making, "pick_device", lambda _: torch.device("meta"))
    model, data = nn.Sequential(nn.Conv2d(3, 3, 1), Corners()), pairs()
    crop = XCrop.for_dataset(data, (lambda x: model(x)) if as_function else model, **SMALL)
    assert [favoured_class(crop, image) for image, _ in data] == [0, 1, 0, 1]


def test_a_pil_image_is_cropped_as_its_tensor_is_and_never_converted_whole(monkeypatch):
    data = [(tvf.to_pil_image(noise(3, 60, 90)), 1)]
    crop, (image, _), sizes = XCrop.for_dataset(data, Corners(), **SMALL), data[0], []
    crop.refresh()
    torch.manual_seed(1)
    expected = crop.transform(image, crop.make_params([tvf.pil_to_tensor(image)]))
    tobytes = Image.Image.tobytes
    monkeypatch.setattr(Image.Image, "tobytes", lambda x: sizes.append(x.size) or tobytes(x))
    torch.manual_seed(1)
    assert crop(image) == expected and crop(image, 1)[0].size == (16, 16)
    assert image.size not in sizes


def test_crops_follow_each_labels_gradient_alone_and_in_a_batch():
    data = pairs()
    crop = XCrop.for_dataset(data, Corners(), batch_size=3, **SMALL)
    for image, label in data[:2]:
        alone = torch.stack([crop.make_params([image])["boxes"] for _ in range(200)])
        for boxes in (alone, crop.make_params([image.expand(200, -1, -1, -1)])["boxes"]):
            centres = boxes[:, :2] + boxes[:, 2:] / 2
            assert 0.8 < ((centres > 0.5) == label).all(1).float().mean() < 0.98
    batch = torch.stack([image for image, _ in data])
    assert torch.equal(crop.probabilities(batch)[1], crop.probabilities(batch[1]))
    assert crop(batch[:0]).shape == (0, 3, 16, 16) and len(crop.views(batch[0], 3)) == 3
    crop.p = 0
    assert torch.equal(crop(batch[0]), tvf.resize(batch[0], [16, 16]))


def test_the_default_needs_no_labels_and_leaves_the_random_state(monkeypatch, capsys):
    weights = {k: x for k, x in resnet18().state_dict().items() if not k.startswith("fc")}
    monkeypatch.setenv("FORCE_COLOR", "1")  # The bar is shown in a terminal.
    monkeypatch.setattr("sdg_transforms.checkpoint.hub.resnet18_weights", lambda _: weights)
    images = [torch.full((channels, 40, 60), 115, dtype=torch.uint8) for channels in (3, 1)]
    images[0][:, :16, :24], images[1][:, 24:, 36:] = noise(3, 16, 24), noise(1, 16, 24)
    state = torch.get_rng_state()
    crop = XCrop.for_dataset(images)
    assert torch.equal(state, torch.get_rng_state()) and "100%" in capsys.readouterr().err
    assert [favoured_class(crop, x) for x in images] == [0, 1]
    assert crop(images[0]).shape == (3, 224, 224)
    assert crop.origin.pretrained_network == "microsoft/resnet-18"


def test_a_flat_feature_map_favours_no_patch():
    weights = map_making.feature_saliency(torch.zeros_like, torch.rand(1, 3, 5, 5))
    assert torch.equal(weights, torch.ones(1, 64))


def test_a_folder_and_a_manifest_match_image_folder(folder):
    rows = [
        f"{x.relative_to(folder.parent)},{'ab'.index(x.parent.name)}" for x in folder.glob("*/*")
    ]
    (folder.parent / "list.csv").write_text("\n".join(["path,label", *rows]))
    for data in (folder, str(folder.parent / "list.csv")):
        crop = XCrop.for_dataset(data, Corners(), **SMALL)
        assert all(favoured_class(crop, image) == label for image, label in ImageFolder(folder))


def test_a_rotated_photo_is_known_both_ways_and_a_damaged_one_is_named(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    tvf.to_pil_image(noise()).save(folder / "b/turned.jpg", exif=exif)
    (folder / "a/cut.jpg").write_bytes((folder / "b/turned.jpg").read_bytes()[:900])
    with pytest.warns(InputWarning, match=r"1 unreadable.*cut\.jpg"):
        crop = XCrop.for_dataset(folder, Corners(), workers=1, **SMALL)
    with Image.open(folder / "b/turned.jpg") as stored:
        assert [favoured_class(crop, x) for x in (stored, ImageOps.exif_transpose(stored))] == [
            1,
            1,
        ]


def test_a_classifier_gets_the_datas_own_channels_and_units():
    seen = []

    def classifier(images):
        seen.append(images)
        return Corners()(images)

    data = [{"image": noise(1, 16, 16) / 255 * 4 - 2, "label": torch.tensor(1)}]
    crop = XCrop.for_dataset(data, classifier, mean=0.5, std=0.25, augment=torch.neg, **SMALL)
    assert len(seen) == 4 and torch.equal(seen[0][0], -data[0]["image"])
    assert crop(data[0])["image"].shape == (1, 16, 16)


def test_an_unknown_image_favours_the_centre_and_warns_once(tmp_path):
    crop = XCrop.for_dataset(pairs(), Corners(), **SMALL)
    crop.save_pretrained(tmp_path)  # Its preview shows an unknown photo, and must not warn.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        crop(noise())
        probabilities = crop.probabilities(noise())
    assert ["first in the pipeline" in str(x.message) for x in caught] == [True]
    assert probabilities[2:6, 2:6].sum() > 0.6 and probabilities.sum() == pytest.approx(1)


def test_it_saves_loads_and_pickles_without_its_data_or_model(tmp_path, hub):
    data, model = pairs(), Corners()
    crop = XCrop.for_dataset(data, lambda images: model(images), **SMALL)
    crop.push_to_hub("me/maps")
    crop.save_pretrained(tmp_path)
    copies = [XCrop.from_pretrained(x) for x in (tmp_path, "me/maps")]
    for other in [*copies, pickle.loads(pickle.dumps(crop)), copy.deepcopy(crop)]:
        assert repr(other) == repr(crop) and other.weights.network.maps.is_shared()
        assert [favoured_class(other, image) for image, _ in data] == [0, 1, 0, 1]
        with pytest.raises(ValueError, match=r"refresh\(classifier, data\)"):
            other.refresh()
        other.refresh(lambda images: model(images).flip(1), data[:1])
        assert [favoured_class(other, image) for image, _ in data] == [1, 1, 0, 1]
    assert favoured_class(crop, data[0][0]) == 0 and not crop.state_dict()
    assert sum(x.nbytes for x in crop.weights.network.state_dict().values()) == 72 * len(data)


def test_a_refresh_reaches_running_workers(folder):
    data, model = ImageFolder(folder), Corners()
    crop = XCrop.for_dataset(Subset(data, range(4)), model, **SMALL)
    data.transform = crop.probabilities
    loader = DataLoader(data, 4, num_workers=1, persistent_workers=True)
    before, _ = next(iter(loader))
    spawned = pickle.loads(ForkingPickler.dumps(crop))  # What a spawned worker gets.
    model.swapped = True
    crop.refresh()
    after, _ = next(iter(loader))
    torch.testing.assert_close(after, before.flip(0))
    assert not torch.equal(after, before)
    assert torch.equal(spawned.weights.network.maps, crop.weights.network.maps)


def test_a_refresh_on_changed_images_changes_nothing(folder):
    data, model = ImageFolder(folder), Corners()
    crop, (image, label) = XCrop.for_dataset(ConcatDataset([data]), model, **SMALL), data[0]
    data.transform, model.swapped = v2.Resize(20), True
    with pytest.raises(ValueError, match="nothing was refreshed"):
        crop.refresh()
    assert favoured_class(crop, image) == label


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([], {}, "empty"),
        (DataLoader([1]), {}, r"its \.dataset"),
        ([torch.ones(3, 8, 8)], {}, "class number"),
        ([(torch.ones(3, 8, 8), 2)], {}, "from 0 to 1"),
        ([(torch.full((3, 8, 8), -2.0), 0)], {}, "mean= and std="),
        ([(torch.ones(3, 8, 8), 0)], {"scales": (0.5, 1)}, "Did you mean 'scale'"),
        ([(torch.ones(3, 8, 8), 0)], {"device": "abacus"}, "Cannot use the device"),
        ([(torch.ones(3, 8, 8), 0)], {"augment": lambda x: x * torch.nan}, "not finite"),
    ],
)
def test_a_bad_request_names_the_cause(data, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        XCrop.for_dataset(data, lambda images: Corners()(images**2), **SMALL, **options)


def test_random_transforms_and_a_missing_download_are_explained(folder):
    with pytest.raises(ValueError, match="has no random transforms"):
        XCrop.for_dataset(ImageFolder(folder, v2.RandomHorizontalFlip()), Corners(), **SMALL)
    with pytest.raises(OSError, match="your own classifier="):
        XCrop.for_dataset(folder)
    with pytest.raises(ValueError, match="for_dataset has maps"):
        XCrop(8).refresh()
