import numpy as np
import pytest

from sdg_transforms._core.randomness import seeded
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.loading import load_samples
from sdg_transforms.pretrain import FitWarning
from tests.data.cases import disc, save


def manifest(root, header, row):
    for number in range(24):
        save(root / f"{number}.png", disc(8, 3) * (number + 1))
    (root / "list.csv").write_text(
        "\n".join([f"path,{header}", *(f"{n}.png,{row(n)}" for n in range(24))])
    )
    return root / "list.csv"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("label,patient", lambda n: f"{n // 12},{n // 4}"),
        ("label,Patient ID", lambda n: f"{n % 2},{n // 4}{'.0' * (n % 2)}"),
        ("label,patient", lambda n: f"{min(n // 4, 1)},{n // 4}"),
        ("patient", lambda n: n // 4),
        ("subject_id", lambda n: n // 4),
    ],
)
def test_a_fit_keeps_each_patient_on_one_side_and_every_class_in_training(tmp_path, header, row):
    samples = load_samples(manifest(tmp_path, header, row))
    for seed in range(8):
        with seeded(seed):
            train, held = samples.split(100)
        assert len(train) + len(held) == 24 and len(held)
        assert not set((train // 4).tolist()) & set((held // 4).tolist())
        assert samples.labels[train].unique().equal(samples.labels.unique())


def test_a_classification_benchmark_splits_and_halves_by_patient(tmp_path):
    path = manifest(tmp_path, "label,site,patient", lambda n: f"{n % 2},{'ab'[n // 12]},p{n // 3}")
    (found,) = load_experiments(path, BenchSettings(sources=["a"], half="kept"))
    assert not set(found.train.patients) & set(found.validation.patients)
    assert found._scored(found.targets["b"]).patients == ["p5"] * 3 + ["p7"] * 3


def test_a_volumes_slices_stay_together_in_class_folders(tmp_path):
    for number in range(6):
        volume = np.random.default_rng(number).random((8, 8, 3))
        save(tmp_path / f"{number % 2}/{number}.nii", volume)
    train, held = load_samples(tmp_path).split(100)
    assert len(held) == 6 and not set((train // 3).tolist()) & set((held // 3).tolist())


def test_a_line_without_a_patient_is_a_patient_of_its_own(tmp_path):
    with pytest.warns(FitWarning, match="no patient on 4 line"):
        samples = load_samples(manifest(tmp_path, "patient", lambda n: n // 4 or ""))
    assert len(samples.groups("patient")) == 4 + 5


def test_named_patients_are_split_by_file_only_on_request(tmp_path):
    path = manifest(tmp_path, "label,patient", lambda n: f"{n % 2},{n % 2}")
    with pytest.raises(ValueError, match=r"too few patients.*--column patient="):
        load_samples(path).split(100)
    assert len(load_samples(path, columns={"patient": ""}).split(100)[1]) == 2


def test_one_volume_for_each_class_is_split_by_slice_with_a_warning(tmp_path):
    for number in range(2):
        save(tmp_path / f"{number}/a.nii", np.random.default_rng(number).random((8, 8, 7)))
    with pytest.warns(FitWarning, match="too few patients"):
        assert len(load_samples(tmp_path).split(100)[1]) == 2


def test_a_benchmark_refuses_to_validate_on_a_patient_in_training(tmp_path):
    def row(n):
        return f"{n % 2},{'ab'[n // 16]},{'val' if 9 < n < 16 else 'train'},p{n // 4}"

    path = manifest(tmp_path, "label,site,split,patient", row)
    with pytest.raises(ValueError, match=r"both in train and in val: p2.*--column split="):
        load_experiments(path, BenchSettings(sources=["a"]))
    (found,) = load_experiments(path, BenchSettings(sources=["a"]), {"split": ""})
    assert not set(found.train.patients) & set(found.validation.patients)
