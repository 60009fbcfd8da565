import math
import runpy
from pathlib import Path

import pytest
import torch

from sdg_transforms._core.randomness import seeded
from sdg_transforms.transform import AppearanceTransform

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_examples_loss_depends_on_the_views(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main, draw = runpy.run_path(str(path))["main"], AppearanceTransform._draw

    def loss(augmented):
        def chosen(self, batch, known):
            params = draw(self, batch, known)
            return params | {"apply": torch.full_like(params["apply"], augmented)}

        monkeypatch.setattr(AppearanceTransform, "_draw", chosen)
        with seeded("example"):
            return main()

    plain, augmented = loss(False), loss(True)
    assert math.isfinite(augmented) and abs(augmented - plain) > 1e-5
