"""`speech-v2`, whose latent is a recording channel."""

import numpy as np
import pytest
import soundfile
import torch

from sdg_transforms import SLNPAugment
from sdg_transforms._core import previews
from sdg_transforms.slnp.speech import channel
from sdg_transforms.slnp.speech.channel import BANDS, band_of
from tests.helpers import audio_folder, quick_slnp
from tests.transforms.enrolled import seeded_call


def speech(rate, **options):
    return SLNPAugment.from_pretrained("speech-v2", sample_rate=rate, **{"p": 1} | options)


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
def test_it_colours_the_whole_band_at_any_rate(rate):
    clips = 0.05 * torch.randn(1, 1, 4096).expand(32, -1, -1)

    def bands(x):
        power = torch.fft.rfft(x)[..., 1:].abs().square().view(len(x), 16, -1).mean(2)
        return 10 * (power / power.sum(1, True)).log10()

    assert (bands(speech(rate)(clips)) - bands(clips)).std(0).min() > 1  # In decibels.


def test_some_views_reverberate_and_none_moves_the_sound():
    clips = 1e-6 * torch.randn(48, 1, 4000)
    clips[..., 1000:1200] = 0.1 * torch.randn(200)
    power = speech(8000)(clips)[:, 0].square().view(48, 20, -1).mean(2)
    assert ((power[:, 5] > power[:, :4].mean(1)).float().mean()) == 1
    assert 0.15 < (power[:, 7] > 5 * power[:, 3] + 0.01 * power[:, 5]).float().mean() < 0.7


def test_a_long_clip_has_no_seams(monkeypatch):
    clip = previews.vowel(8000).repeat(2, 6)
    whole = seeded_call(speech(8000), clip)
    monkeypatch.setattr(channel, "_CHUNK", 3000)
    torch.testing.assert_close(seeded_call(speech(8000), clip), whole, atol=1e-4, rtol=0)


def test_silence_stays_silent_and_the_change_follows_the_level():
    clip, augment = previews.vowel(8000), speech(8000)
    assert not augment(torch.zeros(4, 1, 800)).any()
    quiet = seeded_call(augment, clip / 1000)
    torch.testing.assert_close(1000 * quiet, seeded_call(augment, clip), atol=1e-3, rtol=0)


def test_a_fit_learns_its_responses(tmp_path):
    (tmp_path / "dull").mkdir()
    for number, taps in enumerate([10, 12, 14, 16]):
        soundfile.write(tmp_path / f"dull/{number}.wav", np.hanning(taps) / taps, 48000)
    data = audio_folder(tmp_path / "data")
    fitted = quick_slnp(data, responses=tmp_path / "dull", levels=1)
    (level,) = fitted.weights.network
    responses = level.flow.inverse(torch.randn(64, BANDS))
    low, high = band_of(torch.tensor([500.0, 15000.0])).long()
    assert (responses[:, low] - responses[:, high]).mean() > 2.5

    (tmp_path / "dull/0.wav").unlink()
    with pytest.raises(ValueError, match="3 impulse response"):
        quick_slnp(data, responses=tmp_path / "dull")
