"""`speech-v3`, whose latent is a speaker and a recording channel."""

import math

import pytest
import torch
from transformers import Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

from sdg_transforms import SLNPAugment
from sdg_transforms.slnp.speech import voice
from tests.transforms.enrolled import seeded_call

EFFECTS = ("voice", "room", "microphone", "noise")


def speech(rate=8000, only=EFFECTS, **options):
    effects = {name: float(name in only) for name in EFFECTS}
    return SLNPAugment.from_pretrained("speech-v3", sample_rate=rate, effects=effects, **options)


def vowel(pitch, rate=8000, seconds=0.5, formant=900):
    time, hertz = torch.arange(int(seconds * rate)) / rate, pitch * torch.arange(1, 3500 // pitch)
    sizes = 0.05 + torch.exp(-(((hertz - formant) / 350) ** 2))
    return 0.03 * (sizes[:, None] * (math.tau * hertz[:, None] * time + 1).sin()).sum(0)[None]


def centroid(clip, rate):
    power = torch.fft.rfft(clip[0]).abs().square()
    return (power * torch.fft.rfftfreq(clip.shape[1], 1 / rate)).sum() / power.sum()


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize(("pitch", "formants"), [(1.5, 1.0), (0.7, 1.0), (1.0, 1.2), (1.3, 0.85)])
def test_pitch_and_formants_move_apart(rate, pitch, formants):
    clip = vowel(140, rate)
    view = voice.change_voice(clip, rate, *torch.tensor([pitch, formants]).view(2, 1, 1, 1))
    assert voice.usual_pitch(view, rate).item() == pytest.approx(140 * pitch, rel=0.03)
    assert centroid(view, rate) / centroid(clip, rate) == pytest.approx(formants, abs=0.07)


def test_factors_of_one_change_nothing():
    clip, one = torch.randn(2, 3001), torch.ones(2, 1, 1)
    torch.testing.assert_close(
        voice.change_voice(clip, 8000, one, one)[:, 200:-200], clip[:, 200:-200], atol=2e-3, rtol=0
    )


@pytest.mark.parametrize(("pitch", "least", "most"), [(95, 0.0, 0.15), (250, 0.6, 0.95)])
def test_high_voices_go_down_and_low_ones_up(pitch, least, most):
    views = speech(only=["voice"])(vowel(pitch).repeat(64, 1, 1))
    pitches = voice.usual_pitch(views[:, 0], 8000)
    assert least <= (pitches < 0.97 * pitch).float().mean() <= most
    assert pitches.min() > 80 and pitches.max() < 285 and pitches.std() > 20


def test_nothing_moves_in_time():
    clip = 1e-5 * torch.randn(1, 8000)
    clip[:, 3000:5000] += vowel(120, seconds=0.25)
    power = speech(only=["voice"])(clip.repeat(16, 1, 1)).square()
    assert (power[..., 2900:5100].sum(2) / power.sum(2)).min() > 0.98


def test_a_long_clip_keeps_its_voice_and_level_over_its_blocks(monkeypatch):
    monkeypatch.setattr(voice, "_BLOCK", 1)
    seconds = seeded_call(speech(only=["voice"]), vowel(120, seconds=4), seed=1).view(4, -1)
    pitches, levels = voice.usual_pitch(seconds, 8000), seconds.std(1)
    assert pitches.max() < 1.03 * pitches.min() and levels.max() < 1.15 * levels.min()


def test_each_effect_can_be_turned_off():
    clips = vowel(120).repeat(32, 1, 1)
    torch.testing.assert_close(speech(only=[])(clips), clips, atol=1e-4, rtol=0)
    for name in EFFECTS:
        views = speech(only=[name])(clips)
        pitches = voice.usual_pitch(views[:, 0], 8000)
        assert (views - clips).abs().max() > 0.01
        assert ((pitches - 120).abs().median() > 3) == (name == "voice")


@pytest.mark.parametrize("name", ["speech-v3", "speech-v2"])
@pytest.mark.parametrize("strength", [1, 5])
def test_noise_stays_ten_decibels_under_the_clip(name, strength):
    clips, effects = vowel(120).repeat(128, 1, 1), {"room": 0, "microphone": 0}
    effects |= {"voice": 0} if name == "speech-v3" else {}
    options = {"sample_rate": 8000, "effects": effects, "strength": strength}
    views = SLNPAugment.from_pretrained(name, **options)(clips)
    signal = clips * (views * clips).sum(2, True) / clips.square().sum(2, True)
    decibels = 10 * (signal.square().sum(2) / (views - signal).square().sum(2)).log10()
    assert 9 < decibels.min() < 20


def test_it_needs_the_sample_rate_and_known_effects():
    with pytest.raises(ValueError, match="sample_rate=16000"):
        SLNPAugment.from_pretrained("speech-v3")
    with pytest.raises(ValueError, match="Did you mean 'voice'"):
        SLNPAugment.from_pretrained("speech-v3", sample_rate=8000, effects={"voices": 0})


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("masked", [True, False])
def test_a_wav2vec2_batch_keeps_its_type_and_its_padding(side, masked):
    # Its normalisation takes any padding to be on the right.
    options = {"padding_side": side, "do_normalize": side == "right"}
    extractor = Wav2Vec2FeatureExtractor(return_attention_mask=masked, **options)
    clips = [vowel(120, 16000, seconds)[0].numpy() for seconds in (0.5, 0.25, 0.25)]
    batch = extractor(clips, sampling_rate=16000, padding=True, return_tensors="pt")
    before = batch["input_values"].clone()
    result = speech(16000)(batch)
    views, padding = result["input_values"], slice(4000) if side == "left" else slice(4000, None)
    assert type(result) is type(batch) and torch.equal(batch["input_values"], before)
    assert torch.equal(views[1:, padding], before[1:, padding])
    assert not torch.equal(views[1], views[2]) and not torch.equal(views[0], before[0])


def test_padding_stays_zero_with_lengths_beside_the_batch_or_without():
    clips, lengths = vowel(120).repeat(4, 1), torch.tensor([4000, 3000, 1000, 2000])
    clips = clips * (torch.arange(4000) < lengths[:, None])
    for views in speech()(clips, lengths)[0], speech()(clips[:, None])[:, 0]:
        assert torch.equal(views == 0, clips == 0) and not torch.equal(views, clips)


def test_whispers_features_are_refused():
    batch = WhisperFeatureExtractor()(vowel(120)[0], sampling_rate=16000, return_tensors="pt")
    with pytest.raises(ValueError, match="spectrograms"):
        speech(16000)(batch["input_features"])
    with pytest.raises((TypeError, ValueError), match=r"spectrograms|no waveform"):
        speech(16000)(batch)


def test_torchaudios_pair_gives_the_rate():
    clip = vowel(120, 48000)
    view, rate = seeded_call(speech(16000), (clip, 48000))
    assert rate == 48000 and torch.equal(view, seeded_call(speech(48000), clip))


def test_a_dicts_lengths_keep_padding_that_is_faint_noise():
    lengths = torch.tensor([4000, 1000, 2000])
    clips = vowel(120).where(torch.arange(4000) < lengths[:, None], 1e-4 * torch.randn(3, 4000))
    views = speech()({"audio": clips, "lengths": lengths})["audio"]
    assert torch.equal(views[1:, 2000:], clips[1:, 2000:]) and (views != clips).any(1).all()


def test_a_data_loaders_list_of_clips_and_labels_is_a_batch():
    views, labels = speech()([vowel(120).repeat(4, 1), torch.arange(4)])
    assert len(views.unique(dim=0)) == 4 and labels.tolist() == [0, 1, 2, 3]
