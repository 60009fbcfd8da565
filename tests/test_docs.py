import re
import subprocess
import sys
from pathlib import Path

import pytest
from torchvision.transforms.v2 import functional as tvf

from tests.samples import photo

ROOT = Path(__file__).parent.parent


def run_snippets(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_the_readme_pipeline_takes_a_photo():
    assert run_snippets("README.md")["train"](tvf.to_pil_image(photo())).shape == (3, 224, 224)


@pytest.mark.parametrize(("page", "name"), [("transforms", "views"), ("audio", "scenes")])
def test_the_manuals_examples_run(page, name):
    assert name in run_snippets(f"docs/{page}.md")


def test_the_tables_are_those_of_the_committed_results():
    assert (
        subprocess.run([sys.executable, ROOT / "benchmarks/tables.py", "--check"]).returncode == 0
    )
