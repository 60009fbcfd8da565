import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
import torch
from torchvision.models import resnet18
from torchvision.transforms.v2 import functional as tvf

import sdg_transforms
from benchmarks.manual.tables import filled
from tests.bench.conftest import shifted_copy
from tests.helpers import image_folder, photo

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [*ROOT.glob("[RC]*.md"), *ROOT.glob("docs/*.md")]
}
SNIPPETS = {
    path.stem: re.findall(r"```python\n(.*?)```", text, re.DOTALL) for path, text in PAGES.items()
}


#: What must hold for the variables that a page's snippets leave.
CHECKS = {
    "README": lambda x: not torch.equal(x["voice"](x["clip"]), x["clip"]),
    "audio": lambda x: (
        x["whisper_batch"].input_features.shape == (2, 80, 3000)
        and not x["wav2vec2_batch"].input_values[1, 12000:].any()
        and abs(x["wav2vec2_batch"].input_values[0].std() - 1) < 0.05
        and not torch.equal(x["wav2vec2_batch"].input_values, x["batch"].input_values)
    ),
    "benchmarks": lambda x: (
        [run.method for run in x["report"].results] == ["none", "mine"]
        and "colour: off, as you asked" in str(x["tuning"])
    ),
    "classification": lambda x: (
        x["data"][0][0].shape == (3, 32, 32) and x["target"]["labels"].tolist() == [1]
    ),
    "fitting": lambda x: x["loaded"].origin == x["slnp"].origin,
    "methods": lambda x: torch.allclose(x["classifier"](x["images"]), x["logits"], atol=1e-4),
    "segmentation": lambda x: (
        x["case"]["image"].shape == (96, 96, 3) and not x["case"]["mask"].any()
    ),
    "transforms": lambda x: x["crops"].shape == (8, 3, 48, 48) and not torch.equal(*x["views"][:2]),
}


def run(code):
    names = {}
    exec(code, names)
    return names


def untrained_resnet(_):
    return {name: x for name, x in resnet18().state_dict().items() if not name.startswith("fc")}


def test_each_snippet_of_the_readme_runs_alone():
    photos, scans, speech = map(run, SNIPPETS["README"])
    assert photos["train"](tvf.to_pil_image(photo())).shape == (3, 224, 224)
    assert scans["image"].shape == (1, 96, 96) and scans["mask"].unique().tolist() == [0, 1, 2]
    assert speech["clip"].shape == (1, 16000)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "sdg_transforms.checkpoint.hub.resnet18_weights", untrained_resnet
    )  # It would download.
    shifted_copy(image_folder(tmp_path / "DATA/photo", per_class=8), tmp_path / "DATA/sketch")
    image_folder(tmp_path / "my-photos", per_class=8)


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("page", sorted(page for page, code in SNIPPETS.items() if code))
def test_a_pages_snippets_run_and_leave_what_they_say(page, recwarn):
    assert CHECKS[page](run("\n".join(SNIPPETS[page])))
    assert [str(x.message) for x in recwarn if x.category is sdg_transforms.InputWarning] == []


def test_no_python_snippet_escapes_those_tests():
    assert [page.name for page, text in PAGES.items() if "```py\n" in text] == []


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            path = (page.parent / target).resolve() if target else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
            assert path.exists() and anchor in ["", *slugs], (page.name, target, anchor)


def test_every_name_and_file_that_the_manual_shows_exists():
    text = "\n".join(PAGES.values())
    for path in set(re.findall(r"`([\w/-]+\.py)`", text)):
        assert list(ROOT.glob(path)) + list(ROOT.glob(f"sdg_transforms/**/{path}")), path
    for name in re.findall(
        r"^::: (\S+)|python -m ((?:benchmarks|tests)[\w.]+)", text, re.MULTILINE
    ):
        assert pkgutil.resolve_name("".join(name))


def test_the_manual_has_at_most_12000_words():
    assert sum(len(text.split()) for x, text in PAGES.items() if x.parent.name == "docs") <= 12_000


def test_the_tables_are_those_of_the_committed_results():
    stale = {page: text.replace("<!-- /", "stale <!-- /") for page, text in PAGES.items()}
    assert [page.name for page, text in PAGES.items() if filled(stale[page]) != text] == []


def test_the_package_indexs_readme_has_no_relative_link():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    text = PAGES[ROOT / "README.md"]
    for rule in project["tool"]["hatch"]["metadata"]["hooks"]["fancy-pypi-readme"]["substitutions"]:
        text = re.sub(rule["pattern"], rule["replacement"], text)
    assert "(`docs/results.md`)" in text and not re.findall(r"\]\((?!http)", text)


def test_the_notice_gives_every_weight_sets_terms():
    lines = (ROOT / "NOTICE.md").read_text(encoding="utf-8").splitlines()
    for weights in sdg_transforms.list_pretrained():
        (line,) = (x for x in lines if f"`{weights.name}`" in x)
        assert weights.licence in line
