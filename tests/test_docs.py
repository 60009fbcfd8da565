import re
import tomllib
from pathlib import Path

import pytest
from torchvision.models import resnet18
from torchvision.transforms.v2 import functional as tvf

import sdg_transforms
from benchmarks.manual.tables import filled
from sdg_transforms import bench, nn, pretrain
from sdg_transforms.geada.crop import map_making
from tests.bench.conftest import shifted_copy
from tests.helpers import image_folder, photo

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]
}
SNIPPETS = {
    path.stem: re.findall(r"```python\n(.*?)```", text, re.DOTALL) for path, text in PAGES.items()
}


def run(code):
    names = {}
    exec(code, names)
    return names


def untrained_resnet(_):
    return {name: x for name, x in resnet18().state_dict().items() if not name.startswith("fc")}


def test_each_snippet_of_the_readme_runs_alone():
    segmentation, classification, speech = map(run, SNIPPETS["README"])
    assert segmentation["case"]["image"].shape == (1, 64, 64)
    assert segmentation["case"]["mask"].shape == (64, 64)
    assert classification["train"](tvf.to_pil_image(photo())).shape == (3, 224, 224)
    assert speech["clip"].shape == (1, 16000)


@pytest.mark.parametrize("page", sorted(page for page, code in SNIPPETS.items() if code))
def test_a_pages_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(map_making, "resnet18_weights", untrained_resnet)  # It would download.
    shifted_copy(image_folder(tmp_path / "DATA/photo", per_class=8), tmp_path / "DATA/sketch")
    image_folder(tmp_path / "my-photos", per_class=8)
    names = run("\n".join(SNIPPETS[page]))
    modules = {getattr(x, "__module__", None) or "" for x in names.values()}
    assert any(module.startswith("sdg_transforms") for module in modules)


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


def test_every_public_name_is_in_the_api_page():
    names = [name for module in (sdg_transforms, pretrain, bench, nn) for name in module.__all__]
    assert [name for name in names if f"`{name}" not in PAGES[ROOT / "docs/api.md"]] == []


def test_the_tables_are_those_of_the_committed_results():
    assert [page.name for page, text in PAGES.items() if filled(text) != text] == []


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
