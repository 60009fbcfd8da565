import shutil

import pytest
from PIL import Image, ImageOps

from sdg_transforms.bench import run_bench
from tests.helpers import audio_folder, image_folder

TINY = {
    "steps": 3,
    "batch_size": 4,
    "validations": 2,
    "seeds": 1,
    "device": "cpu",
    "progress": False,
    "slnp": {"levels": 2, "steps": 1, "batch_size": 4},
    "geada": {"epochs": 1, "views": 2, "scorer_steps": 1},
}


def shifted_copy(source, target, change=ImageOps.invert):
    shutil.copytree(source, target, dirs_exist_ok=True)
    for file in target.rglob("*.png"):
        change(Image.open(file)).save(file)


@pytest.fixture
def domains(tmp_path):
    root = tmp_path / "data"
    shifted_copy(image_folder(root / "plain", per_class=8), root / "inverted")
    return root


@pytest.fixture
def sounds(tmp_path):
    for name in ("plain", "other"):
        audio_folder(tmp_path / "sounds" / name)
    return tmp_path / "sounds"


@pytest.fixture
def bench(tmp_path, domains):
    def run(methods, data=domains, **settings):
        defaults = TINY | {"size": 16, "source": "plain", "out": tmp_path / "out"}
        return run_bench(data, methods=methods, **(defaults | settings))

    return run
