"""A network must be fed in training as it is at test time."""

import pytest
import soundfile
import torch
from PIL import Image

from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import mono_clip
from sdg_transforms.data.loading import load_samples
from sdg_transforms.pretrain.patches import Patches
from tests.bench.methods.test_methods import plan
from tests.helpers import tone

CPU = torch.device("cpu")


def detail(images):
    return images.diff(dim=-1).square().mean().item()


def test_a_short_clip_is_said_once_in_noise_50_db_below_it():
    places = set()
    for _ in range(4):
        word = tone(440, 8000, 0.25)[None]
        clip = mono_clip(word, 8000, 8000, 8000, 0.5)[0]
        (first,) = (clip.unfold(0, 2000, 1) == word).all(1).nonzero()[:, 0].tolist()
        padding = torch.cat([clip[:first], clip[first + 2000 :]])
        assert 20 * (padding.std() / word.std()).log10() == pytest.approx(-50, abs=0.5)
        assert mono_clip(word, 8000, 8000, 8000, 0.5)[0].equal(clip)
        places.add(first)
    assert len(places) == 4


@pytest.mark.parametrize("method", ["none", "crop:p=0.5", "xcrop:weights=photos:p=0.5"])
def test_crops_are_as_sharp_as_test_images(tmp_path, method):
    for number in range(32):
        folder = tmp_path / ("plain", "other")[number % 2] / str(number // 16)
        folder.mkdir(parents=True, exist_ok=True)
        noise = torch.randint(256, (64, 64), dtype=torch.uint8).numpy()
        Image.fromarray(noise).save(folder / f"{number}.png")
    run = plan(tmp_path, method, base="crop+flip", size=32)
    train, test = run.experiment.source_tensors[0], run.experiment.target_tensors["other"]
    crops = run.method.training().base(train.batch(torch.arange(12), CPU)[0])
    assert crops.shape == (12, 3, 32, 32)
    assert detail(crops) > 0.8 * detail(test.batch(torch.arange(12), CPU)[0])


def test_patches_keep_most_of_the_fine_detail(tmp_path):
    for name, top in {"images": 256, "masks": 2}.items():
        (tmp_path / name).mkdir()
        for number in range(2):
            pixels = torch.randint(top, (64, 64), dtype=torch.uint8).numpy()
            Image.fromarray(pixels).save(tmp_path / name / f"{number}.png")
    patches = Patches(load_samples(tmp_path, masks=True), 32)
    # Bilinear resampling keeps 0.35.
    assert detail(patches.batch(torch.arange(32), CPU)[0]) > 0.5 * detail(patches.whole(0)[0])


def test_no_speaker_is_in_both_halves_of_speech_commands(tmp_path):
    for digit in range(2):
        for folder in (f"{name}/{digit}" for name in ("fsdd/jo", "fsdd/mo", "speech-commands")):
            (tmp_path / folder).mkdir(parents=True)
            for take in range(9):
                name = f"{take % 3 + digit:08x}_nohash_{take}.wav"
                soundfile.write(tmp_path / folder / name, tone(300, 8000).numpy(), 8000)
    halves = []
    for half in ("development", "kept"):
        settings = BenchSettings.over_suite("real-speech", None, None, {"half": half})
        (experiment,) = load_experiments(tmp_path, settings)
        halves.append(experiment._scored(experiment.targets["speech-commands"]).patients)
    assert len(halves[0]) + len(halves[1]) == 18
    assert [set(x) for x in halves] == [{"00000000", "00000002"}, {"00000001", "00000003"}]
