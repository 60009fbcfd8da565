import errno
import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
import safetensors.torch
import torch

from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms.bench import run_bench
from sdg_transforms.checkpoint.hub import push
from sdg_transforms.checkpoint.source import SHIPPED
from sdg_transforms.pretrain import fit_geada, fit_slnp, load_classifier
from tests.helpers import digits, quick_slnp, same_weights
from tests.released.stored import FOLDER as RELEASED


@pytest.fixture
def folder(tmp_path):
    SLNPAugment.from_pretrained("digits", p=0.25).save_pretrained(tmp_path / "saved")
    return tmp_path / "saved"


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def test_a_checkpoint_is_four_files_that_honour_the_umask(folder):
    umask = os.umask(0o022)
    os.umask(umask)
    assert sorted(path.suffix for path in folder.iterdir()) == [
        ".json",
        ".md",
        ".png",
        ".safetensors",
    ]
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o666 & ~umask}
    assert json.loads((folder / "config.json").read_text())["format_version"] == 1


def test_overwriting_must_be_asked_for_and_keeps_the_rest(folder):
    (folder / "notes.txt").write_text("mine")
    other = SLNPAugment.from_pretrained("natural-images")
    with pytest.raises(FileExistsError, match="overwrite"):
        other.save_pretrained(folder)
    assert SLNPAugment.from_pretrained(folder).p == 0.25
    StyleModAugment.from_pretrained("digits", p=0.5).save_pretrained(folder, overwrite=True)
    other.save_pretrained(folder, overwrite=True)
    assert same_weights(SLNPAugment.from_pretrained(folder), other)
    assert StyleModAugment.from_pretrained(folder).p == 0.5
    assert len(list(folder.glob("*.safetensors"))) == 2 and (folder / "notes.txt").exists()


def test_another_programs_config_is_never_overwritten(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ValueError, match="something else"):
        SLNPAugment.from_pretrained("digits").save_pretrained(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


@pytest.mark.parametrize("writes", range(4))
def test_a_full_disk_leaves_one_whole_checkpoint(folder, monkeypatch, writes):
    allowed = iter(range(writes))

    def fsync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        SLNPAugment.from_pretrained("natural-images", p=0.5).save_pretrained(folder, overwrite=True)
    name, p = ("digits", 0.25) if writes < 3 else ("natural-images", 0.5)
    loaded = SLNPAugment.from_pretrained(folder)
    assert loaded.p == p and same_weights(loaded, SLNPAugment.from_pretrained(name))
    assert not list(folder.glob("*.partial"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.pop("0.log_gain"), "missing"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "absent"),
        (lambda tensors: tensors.update({"0.log_gain": torch.ones(2)}), "does not match"),
        (lambda tensors: tensors["0.log_gain"].fill_(torch.nan), "non-finite"),
    ],
)
def test_weights_load_strictly(folder, change, cause):
    (path,) = folder.glob("*.safetensors")
    tensors = safetensors.torch.load(path.read_bytes())
    change(tensors)
    path.write_bytes(safetensors.torch.save(tensors))
    with pytest.raises(ValueError, match=cause):
        SLNPAugment.from_pretrained(folder)


def test_truncated_pickled_or_missing_weights_are_refused(folder):
    (path,) = folder.glob("*.safetensors")
    tensors = safetensors.torch.load(path.read_bytes())
    for damage in (lambda: os.truncate(path, 5000), lambda: torch.save(tensors, path)):
        damage()
        with pytest.raises(ValueError, match="damaged"):
            SLNPAugment.from_pretrained(folder)
    path.rename(folder / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match="lacks"):
        SLNPAugment.from_pretrained(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda config: config.update(format_version=2, new=1), "Upgrade"),
        (lambda config: config["parts"][0].update(weights="../x.safetensors"), "weights"),
        (lambda config: config["parts"][0]["architecture"].update(width=10**6), "width"),
        (lambda config: config["parts"][0].update(weights="/x.safetensors"), "weights"),
        (lambda config: config["parts"][0]["architecture"].update(levels=100, width=128), "match"),
        (lambda config: config["parts"][0]["architecture"].update(alpha=1e300), "alpha"),
        (lambda config: config["parts"][0]["origin"].update(sketch="f" * 24), "sketch"),
        (lambda config: config["parts"][0]["options"].update(device="cuda"), "saved option"),
        (lambda config: config["parts"][0]["options"].update(p=7), "p must"),
    ],
)
def test_configs_load_strictly(folder, change, cause):
    edit_config(folder, change)
    with pytest.raises(ValueError, match=cause):
        SLNPAugment.from_pretrained(folder)


def test_weights_with_changed_bytes_neither_load_nor_publish(folder, hub):
    (path,) = folder.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-400] + bytes(400))
    for use in (SLNPAugment.from_pretrained, partial(push, repo="me/damaged")):
        with pytest.raises(ValueError, match="hash in its name"):
            use(folder)
    assert "me/damaged" not in hub.commits


def test_a_pickle_in_place_of_the_weights_never_runs(folder, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Marker(), next(folder.glob("*.safetensors")))
    with pytest.raises(ValueError, match="damaged"):
        SLNPAugment.from_pretrained(folder)
    assert not (tmp_path / "ran").exists()


def test_a_dtype_that_torch_lacks_is_refused(folder):
    header = json.dumps({"x": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 3]}}).encode()
    next(folder.glob("*.safetensors")).write_bytes(
        len(header).to_bytes(8, "little") + header + b"abc"
    )
    with pytest.raises(ValueError, match="damaged"):
        SLNPAugment.from_pretrained(folder)


@pytest.mark.parametrize(
    ("backbone", "cause"),
    [
        ("local-dir:/etc", "backbone"),
        ("hf-hub:a/b", "backbone"),
        ("wrn-9994-16", "No WRN"),
        ("lenet", "limit"),
    ],
)
def test_a_classifier_cannot_name_a_path_or_a_huge_model(tmp_path, backbone, cause):
    shutil.copytree(RELEASED / "images", tmp_path / "copy")
    edit_config(
        tmp_path / "copy",
        lambda x: x["parts"][-1]["architecture"].update(backbone=backbone, size=1024),
    )
    with pytest.raises(ValueError, match=cause):
        load_classifier(tmp_path / "copy")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_loads(folder, encoding):
    text = (folder / "config.json").read_text(encoding="utf-8")
    (folder / "config.json").write_text(text, encoding=encoding, newline="\r\n")
    assert SLNPAugment.from_pretrained(folder).p == 0.25


def test_a_read_only_folder_is_reported_before_the_data_is_read(folder, monkeypatch):
    real = os.open

    def read_only(path, flags, *rest, **options):  # Permissions would not stop root.
        if str(path).startswith(str(folder)) and flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, "Read-only file system")
        return real(path, flags, *rest, **options)

    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(os, "open", read_only)
    for write in (
        partial(fit_slnp, "no data", out=folder, overwrite=True),
        partial(fit_geada, "no data", out=folder, overwrite=True),
        partial(run_bench, "no data", out=folder),
        partial(XCrop.from_pretrained("digits").save_pretrained, folder, overwrite=True),
    ):
        with pytest.raises(OSError, match=r"Cannot write.*Read-only"):
            write()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_another_class_is_refused(folder):
    with pytest.raises(ValueError, match=r"no xcrop weights, only slnp.*for_dataset"):
        XCrop.from_pretrained(folder)


def test_a_folder_never_shadows_a_shipped_name(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    folder.rename("digits")
    assert SLNPAugment.from_pretrained("digits").p != 0.25
    assert (
        SLNPAugment.from_pretrained("./digits").p
        == SLNPAugment.from_pretrained(Path("digits")).p
        == 0.25
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("natural_images", "Did you mean 'natural-images'"),
        ("runs/a/b", "No such folder"),
        ("runs/slpn", "No such folder"),
    ],
)
def test_a_mistyped_source_says_so(source, cause):
    with pytest.raises(OSError, match=cause):
        SLNPAugment.from_pretrained(source)


@pytest.mark.filterwarnings("ignore::sdg_transforms.pretrain.FitWarning")
def test_the_card_states_the_origin_and_keeps_user_text_as_text(tmp_path):
    name = "scans\n# <script>![x](y)|"
    quick_slnp(digits(), data_name=name, terms="CC BY 4.0").save_pretrained(tmp_path)
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert r"scans # \<script\>!\[x\](y)\| (24 samples)" in card
    assert all(x in card for x in ("CC BY 4.0", "steps=2", "from_pretrained(", "slnp-preview.png"))


def test_the_shipped_weights_are_small():
    assert all(
        sum(x.stat().st_size for x in folder.iterdir()) < 2e6 for folder in SHIPPED.iterdir()
    )
    assert 0 < sum(path.stat().st_size for path in SHIPPED.rglob("*") if path.is_file()) < 10e6
