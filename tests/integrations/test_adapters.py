"""Each adapter in its real library's pipeline."""

import pickle

import albumentations as A
import audiomentations
import monai
import nibabel
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from sdg_transforms._core import previews
from sdg_transforms._core.randomness import PrivateGenerator
from sdg_transforms.geada.stylemod import StyleModAugment
from sdg_transforms.slnp.augment import SLNPAugment
from tests.helpers import photo
from tests.transforms.enrolled import IMAGE_TRANSFORMS, SIZE, distinct, each

IMAGE = np.ascontiguousarray(photo().permute(1, 2, 0))
MASK = np.zeros(SIZE, np.uint8)
MASK[6:18, 8:24] = 7


@each(IMAGE_TRANSFORMS)
def test_albumentations_repeats_a_seed_and_keeps_the_labels(case):
    def results(seed):
        boxes, points = A.BboxParams("pascal_voc", ["names"]), A.KeypointParams("xy")
        pipeline = A.Compose([case.load().to_albumentations()], boxes, points, seed=seed)
        pipeline = pickle.loads(pickle.dumps(pipeline))
        labels = {"mask": MASK, "bboxes": [[8, 6, 24, 18]], "names": ["a"], "keypoints": [[16, 12]]}
        return [pipeline(image=IMAGE, **labels) for _ in range(4)]

    state = torch.get_rng_state()
    first, again, other = ([x["image"] for x in results(seed)] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and distinct(map(torch.tensor, first + other)) == 8
    assert torch.equal(state, torch.get_rng_state())
    for result in results(1):
        assert result["image"].dtype == np.uint8 and set(np.unique(result["mask"])) <= {0, 7}
        rows, columns = result["mask"].nonzero()
        for box in result["bboxes"]:
            extent = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(box, extent, atol=1.5)
        assert case.geometric or np.array_equal(result["mask"], MASK)


@pytest.mark.parametrize(
    "label", [{"mask": MASK}, {"bboxes": [[8, 6, 24, 18]]}, {"bboxes": []}, {"keypoints": [[9, 9]]}]
)
def test_albumentations_labels_keep_the_drawings_off(label):
    style = StyleModAugment.from_pretrained("natural-images", p=1, drawings=1).to_albumentations()
    pipeline = A.Compose([style], A.BboxParams("pascal_voc"), A.KeypointParams("xy"), seed=0)

    def white(**labels):
        return np.mean([pipeline(image=IMAGE, **labels)["image"] > 250 for _ in range(12)])

    assert white(**label) < 0.02 and white() > 0.3


def test_albumentations_volumes_and_grey_images_keep_their_shape():
    pipeline = A.Compose(
        [SLNPAugment.from_pretrained("natural-images").to_albumentations()], seed=0
    )
    for name, x in {
        "image": IMAGE[..., 0],
        "volume": np.stack([IMAGE] * 5),
        "images": np.stack([IMAGE] * 2),
    }.items():
        y = pipeline(**{name: x})[name]
        assert y.shape == x.shape and not np.array_equal(y, x)


def test_workers_and_epochs_do_not_repeat_an_unseeded_pipeline():
    pipeline = A.Compose([SLNPAugment.from_pretrained("digits").to_albumentations()])
    loader = DataLoader(
        [IMAGE] * 2,
        None,
        num_workers=2,
        multiprocessing_context="fork",
        collate_fn=lambda x: torch.tensor(pipeline(image=x)["image"]),
    )
    assert distinct([*loader, *loader]) == 4


@each(IMAGE_TRANSFORMS)
def test_monai_loads_a_volume_and_set_determinism_repeats_it(case, tmp_path, request):
    request.addfinalizer(lambda: monai.utils.set_determinism(None))
    scan = np.stack([IMAGE[..., 0].astype(np.int16) * 8 - 1000] * 5, axis=-1)
    for name, values in {"image": scan, "label": np.stack([MASK] * 5, axis=-1)}.items():
        nibabel.save(nibabel.Nifti1Image(values, np.diag([2, 2, 5, 1])), tmp_path / f"{name}.nii")

    def results(seed):
        monai.utils.set_determinism(seed)
        load = monai.transforms.LoadImaged(["image", "label"], ensure_channel_first=True)
        pipeline = monai.transforms.Compose(
            [load, case.load(value_range="auto").to_monai(keys="image")]
        )
        return [pipeline({x: tmp_path / f"{x}.nii" for x in ("image", "label")}) for _ in range(2)]

    first, again = results(1), results(1)
    assert distinct(x["image"].as_tensor() for x in first + again) == 2
    image, label = first[0]["image"], first[0]["label"]
    assert image.shape == label.shape == (1, *SIZE, 5) and image.affine[2, 2] == 5
    assert scan.min() <= image.min() < image.max() <= scan.max() + 0.01
    assert set(label.unique().tolist()) <= {0, 7}
    assert np.array_equal(label[0, ..., 0], MASK) != case.geometric


def test_audiomentations_gives_its_rate_and_can_freeze_a_draw():
    step = SLNPAugment.from_pretrained("speech").to_audiomentations()
    pipeline, x = audiomentations.Compose([step]), previews.vowel(16000)[0].numpy()
    y = pipeline(x, sample_rate=16000)
    assert y.dtype == np.float32 and not np.array_equal(pipeline(x, sample_rate=16000), y)
    pipeline.freeze_parameters()
    with PrivateGenerator(step.parameters["seed"]):
        expected = SLNPAugment.from_pretrained("speech", sample_rate=16000)(x)
    assert np.array_equal(pipeline(x, sample_rate=16000), expected)
    assert pipeline(np.stack([x, x]), sample_rate=16000).shape == (2, 16000)


def test_an_adapter_for_another_kind_is_refused():
    speech, image = map(SLNPAugment.from_pretrained, ("speech", "digits"))
    for adapt in (speech.to_albumentations, speech.to_monai, image.to_audiomentations):
        with pytest.raises(ValueError, match="is for"):
            adapt()
