"""Input past a stated limit is refused before anything of its size is made."""

import os
import resource
import struct
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile
import torch
from PIL import Image

from sdg_transforms import SLNPAugment
from sdg_transforms.checkpoint import hub as client
from sdg_transforms.data.dataset import Format
from sdg_transforms.data.items import read_file
from sdg_transforms.data.loading import load_samples
from sdg_transforms.pretrain import FitWarning, fit_slnp
from tests.helpers import digits, image_folder, quick_geada, tone
from tests.transforms.enrolled import IMAGE_TRANSFORMS, each

pytestmark = [
    pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="caps memory as on Linux"),
    pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning"),
]


@contextmanager
def capped():
    """Allow 300 MiB more than the process has."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + 300 * 2**20, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@contextmanager
def refused():
    with capped(), pytest.raises(ValueError, match="limit of"):
        yield


def claim_size(png, side):
    content = bytearray(png.read_bytes())
    content[16:24] = struct.pack(">2I", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    png.write_bytes(content)
    return png


@each(IMAGE_TRANSFORMS)
def test_a_huge_image_is_refused_by_each_transform(case, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    transform = case.load()
    with Image.open(claim_size(tmp_path / "a.png", 12_000)) as lazy:
        for image in (torch.zeros(()).expand(3, 50_000, 50_000), lazy):
            with refused():
                transform(image)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_image_file_is_named_and_skipped(tmp_path, side):
    huge = claim_size(image_folder(tmp_path) / "0/00.png", side)
    with refused():
        read_file(huge)
    with capped(), pytest.warns(FitWarning, match=r"00\.png \(over the size limit"):
        assert len(load_samples(tmp_path)) == 11


def test_a_huge_clip_is_refused(tmp_path):
    transform, clip = SLNPAugment.from_pretrained("speech"), torch.zeros(()).expand(2**30)
    soundfile.write(tmp_path / "a.flac", tone(300, 8000).numpy(), 8000)
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[22:26] = struct.pack(">I", 2**31)  # The header's count of samples.
    (tmp_path / "a.flac").write_bytes(content)
    for call in (
        lambda: transform(clip),
        lambda: read_file(tmp_path / "a.flac"),
        lambda: load_samples([(clip, 0)], sample_rate=8000),
    ):
        with refused():
            call()


def test_an_odd_sample_rate_needs_no_more_memory():
    samples = load_samples([(tone(300, 44101), n % 2) for n in range(8)], sample_rate=44101)
    with capped():
        pitch = (
            4
            * torch.fft.rfft(samples.batch(torch.arange(1), Format(None, 16000, 0.25)))
            .abs()
            .argmax()
        )
    assert 295 < pitch < 365


@pytest.mark.parametrize("name", ["config.json", "*.safetensors"])
def test_a_huge_checkpoint_file_is_refused(tmp_path, name):
    SLNPAugment.from_pretrained("digits").save_pretrained(tmp_path)
    os.truncate(next(tmp_path.glob(name)), 3 * 2**30)
    with refused():
        SLNPAugment.from_pretrained(tmp_path)


def test_a_huge_file_on_the_hub_is_not_downloaded(hub, monkeypatch):
    SLNPAugment.from_pretrained("digits").push_to_hub("me/huge")
    monkeypatch.setattr(client, "MAX_WEIGHT_BYTES", 1000)
    with pytest.raises(ValueError, match="limit of"):
        SLNPAugment.from_pretrained("me/huge")
    assert not list(Path(os.environ["HF_HOME"]).glob("hub/*--huge/snapshots/*/*.safetensors"))


def test_a_huge_config_or_backbone_is_refused(tmp_path):
    (tmp_path / "fit.toml").write_text("#" * 2**21)
    with refused():
        fit_slnp(digits(), config=tmp_path / "fit.toml")
    with refused():
        quick_geada(digits(), backbone="lenet", size=1024)
