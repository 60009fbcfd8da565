"""The code of each release's README and guides still runs. The files never change."""

from pathlib import Path

import pytest

from tests.test_docs import SNIPPETS, run, workspace  # noqa: F401

PROGRAMS = {x.stem: x.read_text(encoding="utf-8") for x in Path(__file__).parent.glob("programs/*")}
TODAYS = ["\n".join(code) for code in SNIPPETS.values()]


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("name", sorted(x for x, code in PROGRAMS.items() if code not in TODAYS))
def test_a_released_page_runs_without_an_input_warning(name, recwarn):
    run(PROGRAMS[name])
    assert [str(x.message) for x in recwarn if x.category.__name__ == "InputWarning"] == []
