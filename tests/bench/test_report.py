import csv
import io

import pytest
from PIL import Image

from sdg_transforms.bench import Report
from sdg_transforms.bench.results import read_results


@pytest.fixture
def report(bench):
    (template,) = bench("none").results

    def make(scores, **fields):
        """`scores` maps a method, or a source and a method, to one figure for each seed."""
        results = []
        for key, figures in scores.items():
            source, method = key if isinstance(key, tuple) else ("plain", key)
            kind = "ours" if method.startswith("ours") else "baseline"
            for seed, figure in enumerate(figures):
                targets = figure if isinstance(figure, dict) else {"far": figure}
                changes = {"source": source, "protocol": source, "method": method, "seed": seed}
                changes |= {"kind": kind, "targets": targets, "test_samples": 40_000} | fields
                results.append(template.model_copy(update=changes))
        return Report(results)

    return make


def cells(report, table=0):
    header, *rows = report.measured()[table][2]
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_differences_are_paired_by_seed(report):
    rows = cells(
        report(
            {
                "none": [40, 50, 60],
                "rival": [50, 60, 70],
                "ours": [51, 61.2, 70.8],
                "ours-noisy": [59, 55, 75],
                "ours-once": [90],
            }
        )
    )
    assert rows["rival"]["mean"] == "60.0 ± 10.0"
    assert {name: (row["seeds"], row["Δ"], row["verdict"]) for name, row in rows.items()} == {
        "none": ("3", "-10.0 ± 0.0", "worse"),
        "rival": ("3", "", "best baseline"),
        "ours": ("3", "+1.0 ± 0.2", "better"),
        "ours-noisy": ("3", "+3.0 ± 7.2", "within noise"),
        "ours-once": ("1", "+40.0", "one seed: may be noise"),
    }


def test_seeds_that_tie_on_few_samples_prove_nothing(report):
    rows = cells(report({"none": [50, 50], "ours": [53, 53]}, test_samples=60))
    assert rows["ours"]["verdict"] == "within noise"


def test_groups_are_columns_and_the_mean_is_over_all_targets(report):
    row = cells(report({"none": [{"noise/a": 10, "noise/b": 20, "blur/c": 60}]}))["none"]
    assert (row["noise"], row["blur"], row["mean"]) == ("15.0", "60.0", "30.0")


def test_a_group_that_is_set_apart_stays_out_of_the_mean(report):
    scores = {"none": [{"noise/a": 10, "blur/c": 60}]}
    assert report(scores, settings={"apart": "blur"}).tables[0].row("none").overall == {0: 10}


def test_the_mean_over_sources_takes_what_they_all_have(report):
    scores = {("a", "none"): [10, 99], ("b", "none"): [30], ("a", "noise"): [50]}
    rows = cells(report(scores), table=2)
    assert list(rows) == ["none"] and (rows["none"]["seeds"], rows["none"]["mean"]) == ("1", "20.0")


def test_published_figures_stand_in_their_own_table(report):
    measured, published = report({"none": [1]}, published=["digits"]).markdown().split("## GEADA")
    assert "52.72" in published and "not measured here" in published and "52.72" not in measured


def test_names_stay_text(bench, domains, tmp_path):
    (domains / "inverted").rename(domains / "=1+1")
    (domains / "plain").rename(domains / "a|b [bold] $^$ <i>")
    report = bench("none", source=["=1+1", "a|b [bold] $^$ <i>"])
    assert "a|b [bold] $^$ <i>" in str(report).split("\n\n")[2]
    page = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    assert r"| a\|b \[bold\] \$^\$ \<i\> |" in page
    sheet = (tmp_path / "out/report.csv").read_text(encoding="utf-8-sig")
    texts = [cell for line in csv.reader(io.StringIO(sheet)) for cell in line]
    assert "'=1+1" in texts and not any(text.startswith("=") for text in texts)
    assert Image.open(tmp_path / "out/report.png").width > 500


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"format_version": 2}', "Upgrade"), ('{"loss": 1}', "no sdg-transforms result")],
)
def test_other_lines_are_refused(tmp_path, line, message):
    (tmp_path / "results.jsonl").write_text(line)
    with pytest.raises(ValueError, match=message):
        read_results(tmp_path)


def test_every_row_is_paired_with_the_chosen_reference(report):
    results = report({"ours": [50, 60], "ours-own": [53, 63], "none": [70, 70]}).results
    rows = cells(Report(results, reference="ours"))
    assert {name: (row["Δ"], row["verdict"]) for name, row in rows.items()} == {
        "none": ("+15.0 ± 7.1", "within noise"),
        "ours-own": ("+3.0 ± 0.0", "better"),
        "ours": ("", "reference"),
    }
    with pytest.raises(ValueError, match="Did you mean 'ours'"):
        Report(results, reference="our")


def test_a_reference_is_run_even_if_the_methods_leave_it_out(bench, tmp_path):
    report = bench("noise", reference="stylemod:weights=general")
    (table,) = report.tables
    assert table.compare(table.row("stylemod:weights=general")) == ({}, "reference")
    assert cells(report)["noise"]["Δ"]
    assert "difference to stylemod:weights=general" in (tmp_path / "out/report.md").read_text()
    assert cells(Report.read(tmp_path / "out", "noise"))["noise"]["verdict"] == "reference"
