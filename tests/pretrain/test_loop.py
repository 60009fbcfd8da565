import pytest

from sdg_transforms.pretrain.loop import Run
from tests.helpers import digits, quick_slnp, same_weights

pytestmark = pytest.mark.filterwarnings("ignore::sdg_transforms.pretrain.FitWarning")


def test_a_damaged_state_is_refused_until_the_fit_is_started_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Run, "finish", lambda *_: 1 / 0)
        quick_slnp(digits(), out=tmp_path)
    (state,) = tmp_path.iterdir()
    whole = state.read_bytes()
    places = [0, 40, len(whole) // 2, len(whole) - 1]
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in places]
    for damaged in [*flipped, whole[:-1], whole + b"\0", b""]:
        state.write_bytes(damaged)
        with pytest.raises(FileExistsError, match=r"state is damaged.*--overwrite"):
            quick_slnp(digits(), out=tmp_path)
        assert list(tmp_path.iterdir()) == [state] and state.read_bytes() == damaged
    assert same_weights(quick_slnp(digits(), out=tmp_path, overwrite=True), quick_slnp(digits()))
