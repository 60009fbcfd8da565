import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.data import loading
from sdg_transforms.data.dataset import Format
from sdg_transforms.data.loading import load_samples
from sdg_transforms.pretrain import FitWarning
from tests.helpers import audio_folder, digits, image_folder, mess_up, tone


def everything(samples):
    return samples.batch(torch.arange(len(samples)), Format(16)), samples.labels


def test_a_folder_as_people_keep_it_reads_as_a_clean_one(tmp_path):
    clean, messy = image_folder(tmp_path / "clean"), image_folder(tmp_path / "mes données")
    mess_up(messy)
    with pytest.warns(FitWarning, match=r"2 unreadable.*cut\.png.*empty\.jpg"):
        found = load_samples(messy)
    torch.testing.assert_close(everything(found), everything(load_samples(clean)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda root: shutil.rmtree(root), "No such folder"),
        (lambda root: shutil.rmtree(root / "0"), "one class"),
        (lambda root: (root / "cats").mkdir(), "No images or audio.*cats"),
        (lambda root: [shutil.rmtree(root / name) for name in "01"], "no class folders"),
        (lambda root: [file.unlink() for file in root.glob("0/0[0-3].png")], "too few"),
        (lambda root: (root / "0/a.wav").touch(), "mixes images.*and audio"),
    ],
)
def test_a_bad_folder_names_the_cause(tmp_path, change, cause):
    change(image_folder(tmp_path / "data"))
    with pytest.raises((ValueError, OSError), match=cause):
        load_samples(tmp_path / "data")


class Stream(IterableDataset):
    def __iter__(self):
        return iter(digits())


def test_only_a_stream_is_cut_short_and_never_a_folder_of_volumes(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_STREAMED", 14)
    with pytest.warns(FitWarning, match="first 14 samples"):
        assert len(loading.from_dataset(Stream())) == 14
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", torch.rand(6, 16, 16).numpy())
    assert len(load_samples(tmp_path)) == 18


@pytest.mark.parametrize(
    "convert",
    [
        lambda x, y: (tvf.to_pil_image(x), int(y)),
        lambda x, y: (x / 255, f"class {y}"),
        lambda x, y: (x.expand(3, -1, -1).permute(1, 2, 0).numpy(), y.numpy()),
        lambda x, y: {"image": x[0], "label": 10 * int(y)},
        None,
    ],
)
def test_any_dataset_reads_the_same(convert):
    data = [convert(*item) for item in digits()] if convert else Stream()
    torch.testing.assert_close(everything(load_samples(data)), everything(load_samples(digits())))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TensorDataset(3 * torch.randn(8, 3, 9, 9), torch.arange(8) % 2), "Normalize"),
        (TensorDataset(torch.rand(8, 3, 9, 9)), "without labels needs 12"),
        (TensorDataset(torch.rand(8, 3, 9, 9), torch.eye(8)), "one class"),
        (TensorDataset(torch.randn(8, 900), torch.arange(8) % 2), "sample_rate="),
        (DataLoader(digits()), r"\.dataset"),
    ],
)
def test_a_bad_dataset_names_the_cause(data, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        load_samples(data)


def test_mixed_audio_arrives_at_one_rate_and_length(tmp_path):
    samples = load_samples(audio_folder(tmp_path))
    clips = samples.batch(torch.arange(10), Format(None, 8000, 0.25))
    assert samples.classes == ["high", "low"] and clips.shape == (10, 1, 2000)
    pitch = (
        4 * torch.fft.rfft(clips[:, 0]).abs().argmax(1) / torch.tensor([1500, 300])[samples.labels]
    )
    assert ((pitch > 0.98) & (pitch < 1.22)).all()


def test_audio_without_a_decoder_is_named(tmp_path):
    (audio_folder(tmp_path) / "low/memo.m4a").write_bytes(b"AAC")
    with pytest.warns(FitWarning, match=r"1 unreadable.*memo\.m4a"):
        assert len(load_samples(tmp_path)) == 10


def test_torchaudio_style_items_carry_their_rate():
    samples = load_samples(
        [(tone(300, 16000)[None], 16000, word, "id") for word in ["yes", "no"] * 4]
    )
    assert (samples.rate, samples.classes, samples.extent) == (16000, ["no", "yes"], 0.25)


def test_the_split_is_disjoint_and_balanced():
    samples = load_samples(digits(30))
    train, held_out = samples.split(6)
    assert sorted([*train.tolist(), *held_out.tolist()]) == list(range(60))
    assert samples.labels[held_out].bincount().tolist() == [3, 3]


def test_a_folder_of_domains_is_not_read_as_classes(tmp_path):
    for domain in ("photo", "sketch"):
        image_folder(tmp_path / domain)
    (tmp_path / "photo/New folder").mkdir()
    with pytest.raises(ValueError, match=r"photo, sketch hold.*domains or splits.*manifest"):
        load_samples(tmp_path)
