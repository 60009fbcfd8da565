import numpy as np
import pytest

from sdg_transforms._core.seeding import seeded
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


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        (
            "split,patient",
            lambda n: f"{'val' if n > 20 else 'train'},p{n // 4}",
            "another split: p5",
        ),
        ("patient", lambda n: n // 4 or "", "no patient on 4 line"),
        ("label,patient", lambda n: f"{n % 2},{n % 2}", "too few patients"),
    ],
)
def test_a_patient_that_may_be_on_both_sides_gets_a_warning(tmp_path, header, row, cause):
    with pytest.warns(FitWarning, match=cause):
        load_samples(manifest(tmp_path, header, row)).split(100)
