import numpy as np
import pytest
import torch
import torchaudio
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import SLNPAugment
from sdg_transforms._core.previews import vowel
from sdg_transforms._core.waveforms import resample
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.loading import load_samples
from tests.helpers import photo
from tests.transforms.enrolled import seeded_call


def speech(**options):
    return SLNPAugment.from_pretrained("speech", **options)


@given(
    leading=st.sampled_from([(), (1,), (2,), (0, 1), (3, 2)]),
    length=st.sampled_from([0, 1, 2, 3, 17, 800, 4001]),
    rate=st.one_of(st.none(), st.integers(8000, 48000)),
    dtype=st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]),
)
def test_any_shape_rate_and_dtype_comes_back(leading, length, rate, dtype):
    torch.manual_seed(0)
    x = torch.randn(*leading, length, dtype=dtype)
    before = x.clone()
    y = speech(sample_rate=rate)(x)
    assert (y.shape, y.dtype) == (x.shape, dtype) and y.isfinite().all()
    assert torch.equal(x, before)


def test_it_goes_before_a_mel_spectrogram():
    features = nn.Sequential(
        speech(sample_rate=16000), torchaudio.transforms.MelSpectrogram(n_mels=40)
    )
    assert features(torch.randn(2, 1, 16000)).shape == (2, 1, 40, 81)


def test_channels_share_a_draw():
    left, right = speech()(vowel(8000).expand(2, -1))
    torch.testing.assert_close(left, right)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_silence_stays_silent(rate):
    assert not speech(sample_rate=rate)(torch.zeros(4, 1, 999)).any()


@pytest.mark.parametrize("scale", [1e-25, 1e-3, 1e4, 1e25])
def test_the_change_follows_the_level_and_floats_are_not_clipped(scale):
    x = vowel(8000)
    y = seeded_call(speech(), x * scale) / scale
    torch.testing.assert_close(y, seeded_call(speech(), x), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32])
def test_integers_saturate(dtype):
    top = torch.iinfo(dtype).max
    x = (vowel(8000) / vowel(8000).abs().max() * 0.99 * top).to(dtype).expand(8, 1, -1)
    y, exact = seeded_call(speech(), x), seeded_call(speech(), x.float())
    assert y.dtype == dtype and exact.max() > top
    torch.testing.assert_close(y / top, (exact / top).clamp(-1, 1), atol=1e-4, rtol=0)


def test_another_rate_sounds_the_same_and_keeps_its_high_band():
    low = vowel(8000)
    whistle = 0.01 * torch.sin(2 * torch.pi * 10000 * torch.arange(48000).double() / 48000).float()
    high = seeded_call(speech(sample_rate=48000), resample(low, 48000) + whistle)
    expected = seeded_call(speech(), low)
    assert (resample(high, 8000) - expected).norm() < 0.2 * expected.norm()
    spectrum = torch.fft.rfft(high)[0].abs()
    assert spectrum[10000] > 20 * spectrum[9000:11000].median()


def test_a_waveform_flow_changes_only_its_fitted_band():
    weights = speech().weights
    architecture = weights.architecture.model_copy(update={"multiscale": False})
    published = Weights(SLNPAugment.build_network(architecture), architecture, weights.origin)
    x = torch.randn(1, 16000)
    change = torch.fft.rfft(SLNPAugment(weights=published, sample_rate=16000)(x) - x).abs()
    assert change[0, 4001:].max() < 1e-3 * change[0, :4000].mean()


def test_a_long_clip_needs_memory_linear_in_its_length():
    def allocated(seconds):
        x, transform = torch.randn(8000 * seconds), speech()
        with torch.profiler.profile(profile_memory=True) as profile:
            assert transform(x).shape == x.shape
        return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())

    assert 0 < allocated(600) <= 12 * allocated(60)


def test_a_label_may_come_first():
    label, y = speech()(torch.tensor([3]), vowel(8000))
    assert label.tolist() == [3] and not torch.equal(y, vowel(8000))


def test_a_plain_float_tensor_follows_the_checkpoint():
    x = torch.rand(3, 1, 50).repeat(1, 4, 1)
    sound, picture = speech()(x), SLNPAugment.from_pretrained("digits")(x)
    # As three clips of four equal channels, the rows stay equal. As an image, they get grain.
    torch.testing.assert_close(sound[:, 0], sound[:, 3])
    assert sound.min() < 0 <= picture.min() and not torch.allclose(picture[:, 0], picture[:, 3])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (photo(), "for audio"),
        (tvf.to_pil_image(photo()), "for audio"),
        (tv_tensors.Image(photo() / 255), "for audio"),
        (torch.rand(2, 3, 8, 8), "for audio"),
        (np.zeros((800, 2)), "swapaxes"),
        (torch.rand(800, 2), "swapaxes"),
        (torch.tensor([0.0, torch.nan]), "NaN"),
        (torch.arange(800), "int16"),
        (torch.zeros(800, dtype=torch.uint8), "int16"),
    ],
)
def test_bad_input_names_the_cause(bad, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        speech()(bad)


@pytest.mark.parametrize("shape", [(800,), (2, 800)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_an_array_gives_the_sound_of_its_tensor(shape, dtype):
    x = (3000 * torch.randn(shape)).numpy().astype(dtype)
    y = seeded_call(speech(), x)
    assert y.dtype == dtype and np.array_equal(y, seeded_call(speech(), torch.from_numpy(x)))


@pytest.mark.filterwarnings("error::sdg_transforms.InputWarning")
@pytest.mark.parametrize(
    "other",
    [torch.rand(128, 100), torch.ones(2, 8000), torch.arange(9000).int(), torch.ones(8000).bool()],
)
def test_only_the_waveform_changes(other):
    x, transform = vowel(8000), speech(sample_rate=8000)
    expected = seeded_call(transform, x)
    for result in (
        seeded_call(transform, x, other)[::-1],
        seeded_call(transform, {"mel": other, "waveform": x}).values(),
    ):
        same, y = result
        assert same is other and torch.equal(y, expected)


def test_two_waveforms_need_keys():
    with pytest.raises(ValueError, match="keys="):
        speech()(vowel(8000), vowel(8000))
    assert torch.equal(*speech(keys=[0, 1])(vowel(8000), vowel(8000)))


def test_time_must_go_last_under_a_key_too():
    entry = {"waveform": torch.rand(800, 1), "label": 0, "sample_rate": 8000}
    for use in (speech(), lambda x: load_samples([x] * 8)):
        with pytest.raises(ValueError, match="swapaxes"):
            use(entry)


@pytest.mark.parametrize("channels", [(), (2,)])
def test_padding_stays_zero_and_does_not_count(channels):
    lengths = torch.tensor([8000, 3000, 0, 501])
    valid = torch.arange(8000) < lengths[:, None]
    x = (vowel(8000) * valid).view(4, *[1] * len(channels), -1).expand(4, *channels, -1)
    y = seeded_call(lambda: speech()(x, lengths=lengths))
    assert y.shape == x.shape and not (y.movedim(0, -2) * ~valid).any()
    torch.manual_seed(0)
    params = {name: x[1:2] for name, x in speech().make_params([torch.zeros(4, 1, 9)]).items()}
    torch.testing.assert_close(y[1, ..., :3000], speech().transform(x[1, ..., :3000], params))
    masked = seeded_call(speech(), {"input_values": x, "attention_mask": valid.long()})
    assert torch.equal(masked["input_values"], y)
    assert torch.equal(seeded_call(speech(), {"audio": x, "lengths": lengths})["audio"], y)
    words = seeded_call(speech(), {"audio": x[:2], "lengths": torch.tensor([3, 5])})["audio"]
    assert not torch.equal(words[0, ..., 4000:], x[0, ..., 4000:])
    for bad in ([1, 2], [9000] * 4, [0.5] * 4):
        with pytest.raises(ValueError, match="lengths="):
            speech()(x, lengths=bad)


def test_a_calls_own_rate_is_used():
    x, transform = vowel(16000), speech(sample_rate=8000)
    expected = seeded_call(speech(sample_rate=16000), x)
    assert torch.equal(seeded_call(lambda: transform(x, sample_rate=16000)), expected)
    audio = seeded_call(transform, {"audio": {"array": x[0].numpy(), "sampling_rate": 16000}})
    assert np.array_equal(audio["audio"]["array"], expected[0]) and transform.sample_rate == 8000
    with pytest.raises(ValueError, match="is for audio"):
        SLNPAugment.from_pretrained("digits")(photo(), sample_rate=8000)


def test_gain_and_clipping_are_options():
    x = (0.9 * vowel(8000) / vowel(8000).abs().max()).expand(64, 1, -1)
    free = seeded_call(speech(), x)
    decibels = 20 * (seeded_call(speech(gain_db=3), x).norm(dim=2) / x.norm(dim=2)).log10()
    assert free.abs().max() > 2 and 1.5 < decibels.abs().max() < 3.5
    assert torch.equal(seeded_call(speech(clipping="clip"), x), free.clamp(-1, 1))
    rescaled = seeded_call(speech(clipping="rescale"), x)
    torch.testing.assert_close(rescaled, free / free.abs().amax(2, True).clamp(min=1))
    integers = seeded_call(speech(clipping="rescale"), (x * 32767).short())
    assert (integers.abs() == 32767).sum(2).max() <= 2


def test_a_blend_of_zero_is_the_identity():
    x, transform = vowel(8000), speech()
    params = transform.make_params([x]) | {"blend": torch.zeros(1)}
    torch.testing.assert_close(transform.transform(x, params), x, atol=1e-6, rtol=0)
