import pytest
import torch

from sdg_transforms import SLNPAugment
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn import WaveformPerturbation, mmd_squared
from sdg_transforms.pretrain import FitWarning, fit_slnp
from sdg_transforms.pretrain.slnp import LevelTrainer
from tests.helpers import audio_folder, digits, quick_slnp, same_weights, tone

pytestmark = pytest.mark.filterwarnings("ignore::sdg_transforms.pretrain.FitWarning")


@pytest.mark.parametrize("multiscale", [True, False])
def test_the_transform_meets_each_threshold_on_unseen_images(multiscale):
    data = digits(250, (3, 5, 8), size=12)
    transform = quick_slnp(list(data)[::2], multiscale=multiscale, steps=15, batch_size=16, size=12)
    unseen = data.tensors[0][1::2].expand(-1, 3, -1, -1)[torch.randperm(375)] / 255
    bandwidth = torch.pdist(unseen.flatten(1)).square().median().item()
    for level, line in enumerate(transform.origin.report):
        assert line["measured_mmd"] == pytest.approx(line["target_mmd"], rel=0.25)
        params = transform.make_params([unseen]) | {"level": torch.full((375,), level)}
        views = transform.transform(unseen, params)
        measured = mmd_squared(unseen[:187], views[187:], bandwidth).sqrt().item()
        assert measured == pytest.approx(line["target_mmd"], rel=0.3)


def test_a_seed_repeats_the_fit_and_the_global_one_is_left_alone():
    state = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (quick_slnp(digits(), seed=seed) for seed in (1, 1, 2))
    assert same_weights(first, again) and not same_weights(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_killed_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    real, started = LevelTrainer.fit_level, []

    def dies_once(self, index):
        started.append(index)
        if len(started) == 2:
            raise KeyboardInterrupt
        return real(self, index)

    monkeypatch.setattr(LevelTrainer, "fit_level", dies_once)
    with pytest.raises(KeyboardInterrupt):
        quick_slnp(digits(), out=tmp_path)
    for data, settings in [(digits(), {"steps": 3}), (digits(classes=(2, 3)), {})]:
        with pytest.raises(FileExistsError, match="unfinished fit"):
            quick_slnp(data, out=tmp_path, **settings)
    quick_slnp(digits(), out=tmp_path)
    assert started == [0, 1, 1]
    resumed, unbroken = SLNPAugment.from_pretrained(tmp_path), quick_slnp(digits())
    assert same_weights(resumed, unbroken) and resumed.origin == unbroken.origin
    assert not list(tmp_path.glob("*.state"))
    with pytest.raises(FileExistsError, match="overwrite"):
        quick_slnp(digits(), out=tmp_path, seed=1)


def test_divergence_stops_the_fit_and_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"diverged.*level 2"):
        quick_slnp(digits(), learning_rate=1e30, steps=5, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("fault", ["off its MMD target", "erases content"])
def test_bad_levels_are_warned_of(monkeypatch, fault):
    monkeypatch.setattr(LevelTrainer, "measure", lambda self, *_: (1.3 * self.targets[0], 0.4))
    with pytest.warns(FitWarning, match=fault):
        quick_slnp(digits())


def test_no_more_than_a_batch_is_read_at_once(monkeypatch):
    real, sizes = SampleSet.batch, []
    monkeypatch.setattr(
        SampleSet, "batch", lambda s, rows, form: sizes.append(len(rows)) or real(s, rows, form)
    )
    quick_slnp(digits(200, size=8), levels=1)
    assert max(sizes) <= 32


def test_the_cards_preview_does_not_show_the_data(tmp_path):
    fitted = quick_slnp(digits(), out=tmp_path / "fit")
    SLNPAugment.from_pretrained(tmp_path / "fit").save_pretrained(tmp_path / "without data")
    first, second = (path.read_bytes() for path in tmp_path.glob("*/slnp-preview.png"))
    assert first == second and fitted.modality == "image"


def test_a_folder_of_audio_is_recognised(tmp_path):
    quick_slnp(audio_folder(tmp_path / "data"), out=tmp_path / "out")
    transform, clip = (
        SLNPAugment.from_pretrained(tmp_path / "out", sample_rate=8000),
        tone(500, 8000),
    )
    assert (transform.modality, transform.origin.sample_rate) == ("audio", 16000)
    assert transform(clip).shape == clip.shape and not torch.equal(transform(clip), clip)
    assert "16000 Hz" in (tmp_path / "out/README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("settings", [{}, {"multiscale": False}, {"channel": False}])
def test_audio_gets_a_voice_unless_the_papers_flow_is_asked_for(tmp_path, settings):
    fitted = quick_slnp(audio_folder(tmp_path), levels=1, **settings)
    assert isinstance(fitted.weights.network[0], WaveformPerturbation) == bool(settings)
    assert fitted.weights.architecture.voice == (not settings)


def test_a_preset_must_suit_the_data(tmp_path):
    audio = audio_folder(tmp_path)
    assert quick_slnp(audio, preset="paper-tau", clip_seconds=0.2).weights.architecture.alpha == 1
    with pytest.raises(ValueError, match="holds audio"):
        fit_slnp(audio, preset="paper-pacs")
    with pytest.raises(ValueError, match="holds images"):
        fit_slnp(digits(), preset="paper-tau")
