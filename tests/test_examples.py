import math
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_trains(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert 0 < runpy.run_path(str(path))["main"]() < math.inf
