import os
import tempfile

import pytest
import torch
from hypothesis import settings

from tests.loopback_hub import LoopbackHub

# The hub client reads these when it is imported, so they are set before any test module is.
HUB = LoopbackHub()
HUB_HOME = tempfile.TemporaryDirectory()
for name in [name for name in os.environ if name.startswith(("HF_", "HUGGINGFACE_"))]:
    del os.environ[name]
os.environ.update(
    HF_ENDPOINT=HUB.endpoint,
    HF_HOME=HUB_HOME.name,
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_TOKEN="dummy",
    NO_PROXY="127.0.0.1",
    NO_ALBUMENTATIONS_UPDATE="1",
)

torch.backends.cudnn.allow_tf32 = False  # The tolerances are those of float32.
settings.register_profile("quick", max_examples=15, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_unconfigure():
    HUB.close()
    HUB_HOME.cleanup()


def pytest_collection_modifyitems(items):
    if "GPU_TESTS_ON" not in os.environ and not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("cuda"):
                item.add_marker(pytest.mark.skip(reason="needs CUDA"))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def hub():
    return HUB
