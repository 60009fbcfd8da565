import re
import shutil
from pathlib import Path

import pytest
import torch
from PIL import ImageOps
from torchvision.transforms import v2

from sdg_transforms import SLNPAugment
from sdg_transforms.bench import Report, harness
from sdg_transforms.bench.classification import ImageClassification
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.methods.registry import DEFINITIONS
from sdg_transforms.bench.results import read_results
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import LabelledTensors, TrainingMethod, train
from sdg_transforms.pretrain import FitWarning
from tests.bench.conftest import shifted_copy
from tests.helpers import quick_slnp, same_weights


def lines(tmp_path):
    return [(x.method, x.seed) for x in read_results(tmp_path / "out")]


def test_changing_the_targets_changes_no_trained_weight(bench, domains, tmp_path, monkeypatch):
    models, trained = [], harness.Run.trained

    def recorded(*arguments):
        models.append(trained(*arguments))
        return models[-1]

    monkeypatch.setattr(harness.Run, "trained", recorded)
    methods = "randconv,xcrop+stylemod+slnp+destylization,geada"
    first = bench(methods, out=tmp_path / "first")
    shifted_copy(domains / "plain", domains / "inverted", ImageOps.flip)
    shifted_copy(domains / "plain", domains / "another", ImageOps.mirror)
    next((domains / "inverted").rglob("*.png")).unlink()
    second = bench(methods, out=tmp_path / "second")
    assert first.results[0].protocol != second.results[0].protocol and len(models) == 6
    assert all(same_weights(a[0], b[0]) for a, b in zip(models[:3], models[3:], strict=True))
    # Weight files are named after their content.
    fitted = [{x.name for x in (tmp_path / n).rglob("*.safetensors")} for n in ("first", "second")]
    assert fitted[0] == fitted[1] != set()


def test_the_checkpoint_that_is_best_on_source_validation_is_kept():
    inputs, labels = torch.eye(2).repeat(4, 1), torch.arange(8) % 2
    model = torch.nn.Linear(2, 2, bias=False)
    model.weight.data = torch.eye(2)
    settings = BenchSettings(steps=20, validations=20, learning_rate=0.2, weight_decay=0)
    kept = train(
        ImageClassification(),
        model,
        LabelledTensors(inputs, 1 - labels),
        LabelledTensors(inputs, labels),
        TrainingMethod(torch.clone),
        settings,
    )
    assert kept < 5 and torch.equal(model(inputs).argmax(1), labels)


def test_every_method_sees_the_same_batches(bench):
    seen = {"calm": [], "busy": []}

    def watcher(name, draws):
        def watch(sample):
            torch.rand(draws)
            seen[name].append(sample)
            return sample

        return watch

    bench("calm,busy", callables={"calm": watcher("calm", 0), "busy": watcher("busy", 9)}, steps=8)
    assert torch.equal(torch.stack(seen["calm"]), torch.stack(seen["busy"]))


def test_a_repeat_skips_finished_runs_and_a_changed_setting_reruns(bench, tmp_path):
    bench("none")
    assert len(bench("none,noise", seeds=2).results) == 4
    assert lines(tmp_path) == [("none", 0), ("noise", 0), ("none", 1), ("noise", 1)]
    assert [x.settings["steps"] for x in bench("none", steps=4).results] == [4]
    assert {x.settings["steps"] for x in bench("none").results} == {3}
    assert len(lines(tmp_path)) == 5
    assert [x.settings["steps"] for x in Report.read(tmp_path / "out").results] == [4]


def test_a_fit_is_shared_and_its_settings_rerun_only_its_methods(bench, tmp_path):
    bench("none,slnp,slnp:p=0.5+destylization")
    assert len(list((tmp_path / "out/fits").iterdir())) == 1
    report = bench("none,slnp", slnp={"levels": 1, "steps": 1})
    assert lines(tmp_path)[3:] == [("slnp", 0)]
    assert report.tables[0].row("slnp").results[0].parts[-1]["fit"]["levels"] == 1


def test_a_kill_during_a_write_loses_only_that_run(bench, tmp_path):
    before = bench("none,noise").tables[0].row("noise").overall
    path = tmp_path / "out/results.jsonl"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.warns(UserWarning, match="line 2 .* cut short"):
        assert bench("none,noise").tables[0].row("noise").overall == before
        assert lines(tmp_path) == [("none", 0), ("noise", 0)]


def test_every_setting_and_method_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / x).read_text(encoding="utf-8") for x in ("benchmarks.md", "api.md"))
    names = [*BenchSettings.model_fields, *DEFINITIONS]
    assert [name for name in names if not re.search(f"`{name}[`:=]", manual)] == []


def test_a_callable_reruns_when_its_behaviour_changes(bench, tmp_path):
    for transform in (v2.RandomInvert(), v2.RandomInvert(), v2.RandomRotation(30)):
        bench("none", callables={"mine": transform})
    assert lines(tmp_path) == [("none", 0), ("mine", 0), ("mine", 0)]


def test_a_changed_callable_takes_its_combined_rows_out_of_the_report(bench):
    bench("none,mine,mine+flip", callables={"mine": v2.RandomInvert(1e-9)})
    report = bench("mine", callables={"mine": v2.RandomErasing(1e-9)})
    assert {result.method for result in report.results} == {"none", "mine"}
    assert "Not shown: 2 run(s)" in report.markdown()


def test_weights_that_saw_a_target_are_marked(bench, domains, tmp_path):
    quick_slnp(domains / "inverted", data_name="unnamed", out=tmp_path / "leaky")
    quick_slnp(domains / "plain", out=tmp_path / "clean")
    hidden = v2.Compose([SLNPAugment.from_pretrained(tmp_path / "leaky")])
    methods = [f"slnp:weights={tmp_path / name}" for name in ("leaky", "clean")]
    report = bench(methods, callables={"hidden": hidden})
    assert [report.tables[0].row(x).leaks for x in [*methods, "hidden"]] == [
        ["inverted"],
        [],
        ["inverted"],
    ]
    assert report.markdown().count("INVALID: its weights saw inverted") == 2


def test_a_domain_is_not_marked_for_its_name(bench, domains):
    (domains / "inverted").rename(domains / "photo")
    shifted_copy(domains / "plain", domains / "jpeg")
    assert bench("stylemod:weights=natural-images").results[0].leaks == []


def test_halves_are_every_second_file(domains):
    def inputs(half):
        (task,) = load_experiments(domains, BenchSettings(sources=["plain"], half=half))
        return task.target_tensors["inverted"].inputs

    assert torch.equal(inputs("development"), inputs("all")[0::2])
    assert torch.equal(inputs("kept"), inputs("all")[1::2])


def test_label_drift_has_a_column_for_each_level(bench):
    assert list(bench("none", drift=True).results[0].targets) == ["level 1", "level 2"]


@pytest.mark.parametrize(
    ("methods", "settings", "message"),
    [
        ("none,randcov", {}, "Did you mean 'randconv'"),
        ("noise:sdt=1", {}, "Did you mean 'std'"),
        ("noise:std=much", {}, "Invalid noise:std=much"),
        ("slnp:level=3", {}, "Did you mean 'levels'"),
        ("slnp:strenght=2", {}, "Did you mean 'strength'"),
        ("none,slnp:strength=50", {}, "Invalid slnp:strength=50"),
        ("none", {"callables": {"bytes": lambda x: 255 * x}}, "Leave out Normalize"),
        ("none", {"callables": {"nan": lambda x: x * torch.nan}}, "finite"),
        ("none", {"callables": {"flip": abs}}, "built in"),
        ("rfn", {}, "is for audio data"),
        ("slnp:weights=speech", {}, "for audio"),
        ("mixup+cutmix", {}, "their own loss"),
        ("geada+noise", {}, "only with affine"),
        ("mixstyle", {"backbone": "mobilenetv3_small_050"}, "no place"),
        ("none", {"source": "plian"}, "Did you mean 'plain'"),
        ("none", {"source": None}, "--source: inverted, plain"),
        ("none", {"suite": "pac"}, "Did you mean 'pacs'"),
        ("none", {"backbone": "bcresnet"}, "holds images"),
        ("none", {"callables": {"half": lambda x: x[:, :9]}}, "keep a sample's shape"),
    ],
)
def test_bad_input_is_refused_before_any_run(bench, tmp_path, methods, settings, message):
    with pytest.raises(ValueError, match=message):
        bench(methods, **settings)
    assert not (tmp_path / "out").exists()


def test_domains_with_other_classes_are_refused(bench, domains):
    shutil.move(domains / "inverted/1", domains / "inverted/one")
    with pytest.raises(ValueError, match="inverted lacks '1'; plain lacks 'one'"):
        bench("none")


def test_a_strangers_report_is_not_overwritten(bench, tmp_path):
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(FileExistsError):
        bench("none", out=tmp_path)


def test_workers_change_no_result(bench, tmp_path):
    scores = [
        [(x.source_accuracy, x.targets) for x in bench("colorjitter", out=out, workers=n).results]
        for out, n in ((tmp_path / "one", 1), (tmp_path / "two", 2))
    ]
    assert scores[0] == scores[1]


def test_two_methods_with_identical_results_are_warned_of(bench):
    with pytest.warns(FitWarning, match="none and noise:p=0 gave identical results"):
        bench("none,noise:p=0")


def test_methods_that_agree_on_one_seed_alone_are_not_warned_of(bench, recwarn):
    (template,) = bench("none").results
    runs = [("a", 0, 40.0), ("b", 0, 40.0), ("a", 1, 50.0), ("b", 1, 60.0)]
    changes = [{"method": x, "seed": n, "targets": {"far": score}} for x, n, score in runs]
    harness._warn_of_identical_results([template.model_copy(update=x) for x in changes])
    assert [x for x in recwarn if "identical" in str(x.message)] == []


def test_a_reference_is_one_name(bench):
    with pytest.raises(TypeError, match="reference is a name"):
        bench("none", reference=["none"])


@pytest.mark.parametrize("native", [True, False])
def test_bfloat16_is_used_and_recorded_only_on_a_cpu_that_has_it(bench, monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    (result,) = bench("none", device="cpu", mixed_precision=True).results
    assert result.device.endswith("bfloat16") == native
