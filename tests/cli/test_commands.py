import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from PIL import Image

from sdg_transforms import SLNPAugment, XCrop, __version__, list_pretrained, load_recipe
from sdg_transforms.bench.results import read_results
from sdg_transforms.checkpoint import source
from sdg_transforms.checkpoint.source import shipped_names
from sdg_transforms.cli import demo
from sdg_transforms.cli.app import main
from sdg_transforms.data.dataset import SampleSet
from tests.data.cases import with_images
from tests.helpers import audio_folder, image_folder, mess_up, write_shapes


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    image_folder(tmp_path / "data")

    def command(line):
        monkeypatch.setattr(sys, "argv", ["sdg-transforms", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


def test_fit_preview_push_and_load(run):
    code, _, log = run("fit slnp data --out w --levels 2 --steps 2 --seed 3")
    assert code == 0 and log.count(": MMD") == 2
    assert run("preview w data/0/00.png data/1/06.png --out p.png")[0] == 0
    assert Image.open("p.png").size == (4 + 3 * 132, 2 * 166)
    assert run("push w me/cli --private")[0] == 0
    assert SLNPAugment.from_pretrained("me/cli").origin.settings["seed"] == 3


def test_a_preview_keeps_a_scan_grey_and_leaves_the_sites_masks_out(run, tmp_path):
    for folder, value in (("images", 90), ("masks", 0)):
        (tmp_path / "site" / folder).mkdir(parents=True)
        Image.new("L", (20, 20), value).save(f"site/{folder}/a.png")
    Image.linear_gradient("L").save("scan.png")
    assert run("preview general scan.png --site site --out p.png")[0] == 0
    picture = Image.open("p.png").convert("RGB")
    assert all(len(set(picture.getpixel((64 + 132 * n, 84)))) == 1 for n in range(8))
    assert picture.getpixel((64, 250)) == (90, 90, 90) and picture.getpixel((196, 250)) != (0, 0, 0)


def test_a_preview_shows_the_new_sites_images_unchanged(run, tmp_path):
    (tmp_path / "site/ward").mkdir(parents=True)
    for number in range(20):
        Image.new("RGB", (20, 20), (10 * number, 0, 200)).save(f"site/ward/{number:02}.png")
    assert run("preview general data/0/00.png --site site --out p.png")[0] == 0
    picture = Image.open("p.png")
    shown = [picture.getpixel((64 + 132 * column, 250)) for column in range(8)]
    assert shown == [(10 * number, 0, 200) for number in (0, 2, 5, 7, 10, 12, 15, 17)]


def test_fit_geada_and_preview_both_transforms(run):
    assert run("fit geada data --out g --epochs 1 --loss supcon")[0] == 0
    assert XCrop.from_pretrained("g").origin.settings["loss"] == "supcon"
    assert run("preview g data/0/00.png --out p.png")[0] == 0
    assert Image.open("p.png").height == 2 * 166


def test_bench_prints_its_table_and_resumes(run, tmp_path):
    for name in ("near", "far"):
        image_folder(tmp_path / "domains" / name)
    line = "bench domains --source near/ --methods none,flip+noise --seeds 2 --steps 2 --out b"
    code, table, log = run(line)
    assert code == 0 and "flip+noise" in table and "best baseline" in table and "4 run(s)" in log
    assert "0 run(s)" in run(line)[2]


@pytest.mark.parametrize(
    "line",
    [
        "fit slnp {}/near --preset quick --steps 1 --out out",
        "fit geada {}/near --preset quick --size 16 --out out",
        "bench {} --source near --methods noise --seeds 1 --steps 4 --size 16 --out out",
        "preview digits {}/near/0/00.png --out out/p.png",
    ],
    ids=["slnp", "geada", "bench", "preview"],
)
@pytest.mark.filterwarnings("always::sdg_transforms.pretrain.FitWarning")
def test_a_folder_as_people_keep_it_gives_the_result_of_a_clean_one(run, tmp_path, line):
    results = []
    for root in (tmp_path / "clean", tmp_path / "données"):
        for name in ("near", "far"):
            image_folder(root / name)
            if root.name != "clean":
                mess_up(root / name)
                (root / "__MACOSX" / name).mkdir(parents=True)
        code, _, log = run(line.format(root.name))
        out = (tmp_path / "out").rename(root / ".out")
        weights = {x.name: x.read_bytes() for x in [*out.glob("*.safetensors"), *out.glob("p.png")]}
        results.append(weights or [(x.source_accuracy, x.targets) for x in read_results(out)])
        assert code == 0
    assert results[0] == results[1] != []
    assert "preview" in line or "Skipped 2 unreadable" in log


@pytest.mark.parametrize("command", ["fit slnp data", "fit geada data", "bench . --source data"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda root: shutil.rmtree(root / "0"), "one class"),
        (lambda root: (root / "cats").mkdir(), "cats"),
        (lambda root: [x.write_bytes(b"") for x in root.glob("0/0[0-3].png")], "too few"),
    ],
)
def test_a_bad_folder_stops_every_command(run, tmp_path, command, change, cause):
    image_folder(tmp_path / "other")
    change(tmp_path / "data")
    code, _, message = run(f"{command} --out out")
    assert code == 1 and cause in message and not (tmp_path / "out").exists()


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "sdg-transforms[bench]" in run("bench data --out out")[2]


def test_an_audio_preview_writes_sounds_to_listen_to(run, tmp_path):
    audio_folder(tmp_path / "audio")
    assert run("preview speech audio/low/1.flac --out p.png")[0] == 0
    sounds = [soundfile.read(path) for path in tmp_path.glob("p-1-*.wav")]
    assert len({wave.tobytes() for wave, _ in sounds}) == 5
    assert {(wave.shape, rate) for wave, rate in sounds} == {((3200, 2), 16000)}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit slnp nowhere --out w", "No such folder"),
        ("fit slnp data/0 --out w", "too few samples"),
        ("fit slnp data --out w --column label", "KIND=NAME"),
        ("fit slnp data --out data/0/00.png/w", "Cannot write"),
        ("fit slnp data --out w --device tpu", "device"),
        ("fit slnp data --out w --config data/0/00.png", "not valid TOML"),
        ("fit geada data --out w --epochs 0", "epochs"),
        ("preview digit data/0/00.png --out p.png", "Did you mean 'digits'"),
        ("preview digits missing.png --out p.png", "No such file"),
        ("preview digits data/0/00.png --out data/0/01.png", "--overwrite"),
        ("preview digits data/0 --out p.png", "is a folder"),
        ("preview data/0/00.png data/0/00.png --out p.png", "checkpoint's folder"),
        ("preview general data/0/00.png --site nowhere --out p.png", "takes a folder"),
        ("preview speech data/0/00.png --site data --out p.png", "holds no"),
        ("preview speech data/0/00.png --out p.png", "for audio"),
        ("push data me/repo", "not a checkpoint"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, tmp_path, line, cause):
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    code, _, message = run(line)
    assert code == 1 and message.startswith("error: ") and message.count("\n") == 1
    assert cause in message
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.fixture
def run_limited(run, monkeypatch):
    resource = pytest.importorskip("resource")
    # The limit must not cut short the caches that imports write.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    pytest.importorskip("matplotlib.figure")

    def command(line, limit):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            return run(line)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return command


@pytest.mark.parametrize("limit", [200, 4000])
@pytest.mark.parametrize(
    "line",
    [
        "fit slnp data --levels 1 --steps 1 --out out",
        "fit geada data --preset quick --size 16 --out out",
        "fit stylemod scans --steps 1 --size 16 --out out",
        "bench . --source data --methods none --seeds 1 --steps 1 --size 16 --out out",
        "tune data --backbone lenet-half --out out",
        "preview general data/0/00.png --out out/p.png",
        "demo --out out",
    ],
    ids=lambda line: " ".join(line.split()[:2]),
)
def test_a_write_past_the_size_limit_names_the_file(
    run_limited, tmp_path, monkeypatch, line, limit
):
    write_shapes(tmp_path / "scans") if "scans" in line else image_folder(tmp_path / "other")

    code, _, message = run_limited(line, limit)
    named = r"error: .*Cannot write (\S*out/\S+|a temporary file in).*File too large"
    assert code == 1 and re.search(named, message.splitlines()[-1])
    assert not list(tmp_path.rglob("*.partial"))


def test_a_push_whose_download_is_past_the_size_limit_names_the_file(run, run_limited):
    SLNPAugment.from_pretrained("digits").save_pretrained("w")
    assert run("push w me/limited")[0] == 0
    code, _, message = run_limited("push w me/limited", 200)
    assert code == 1 and re.search(r"Cannot write .*config\.json.*File too large", message), message


def test_the_version_is_printed(run):
    assert run("--version")[:2] == (0, f"{__version__}\n")


def test_a_small_demo_prints_what_it_measured(run, monkeypatch):
    for name, small in {"TRAINING_IMAGES": 100, "TEST_IMAGES": 50, "STEPS": 40}.items():
        monkeypatch.setattr(demo, name, small)
    code, table, log = run("demo")
    rows = {x[:16].strip(): list(map(float, x[16:].split())) for x in table.splitlines()[5:9]}
    assert code == 0 and "generated" in table and Image.open("runs/demo-1/demo.png").width > 500
    assert list(rows) == ["no augmentation", "TrivialAugment", "RandConv", "StyleModAugment"]
    assert rows["no augmentation"][0] > 40 and "[4/4]" in log and "MMD" not in log
    gain = re.search(r"has (\S+) over no augmentation", table)[1]
    assert abs(float(gain) - rows["StyleModAugment"][-1] + rows["no augmentation"][-1]) < 0.11
    assert run("demo --out runs/demo-1")[0] == 1


def test_importing_loads_no_training_audio_or_command_line_code():
    script = "import sys, torchvision; old = set(sys.modules); import sdg_transforms"
    script += "; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {
        "pretrain",
        "training",
        "demo",
        "bench",
        "cli",
        "preview",
        "torchaudio",
        "soundfile",
        "typer",
        "rich",
        "timm",
        "huggingface_hub",
    }
    assert "sdg_transforms" in loaded
    assert not heavy & {name.removeprefix("sdg_transforms.").split(".")[0] for name in loaded}


@pytest.mark.parametrize("fit", ["slnp data --levels 1 --steps 1", "geada data --preset quick"])
def test_a_finished_fit_says_done_and_another_is_refused(run, tmp_path, fit):
    assert run(f"fit {fit} --size 16 --out w")[0] == 0
    before = (tmp_path / "w/config.json").stat().st_mtime_ns
    code, *said = run(f"fit {fit} --size 16 --out w")
    assert code == 0 and "done" in "".join(said)
    assert run(f"fit {fit} --size 16 --seed 1 --out w")[0] == 1
    (tmp_path / "data/0/00.png").unlink()
    assert run(f"fit {fit} --size 16 --out w")[0] == 1
    assert (tmp_path / "w/config.json").stat().st_mtime_ns == before


def test_our_own_bug_is_told_from_a_mistake_and_debug_shows_it(run, monkeypatch):
    monkeypatch.setattr(source, "Pretrained", None)
    code, _, message = run("list")
    assert code == 70 and message.startswith("internal error: TypeError") and "--debug" in message
    with pytest.raises(TypeError, match="not callable"):
        run("list --debug")


def test_list_names_every_shipped_set_with_its_licence(run):
    assert sorted(x.name for x in list_pretrained()) == sorted(shipped_names())
    (photos,) = list_pretrained("ph*")
    assert photos.transforms == ("SLNPAugment", "StyleModAugment", "XCrop")
    code, listed, _ = run("list")
    assert code == 0 and f"{photos.megabytes} MB" in listed and "CC BY 2.0" in listed


def test_tune_prints_the_line_to_paste(run, tmp_path):
    code, said, _ = run("tune data --out tuned --minutes 0.01 --keep colour")
    assert code == 0 and 'load_recipe("tuned")' in said and "colour: off" in said
    assert "colour: off, as you asked." in load_recipe("tuned").config.tuning["findings"]


@pytest.mark.parametrize(
    "line",
    [
        "fit stylemod scans/near --steps 1 --size 16",
        "tune scans/near --minutes 0.01",
        "bench scans --source near --methods none --seeds 1 --steps 1 --size 16",
    ],
    ids=["fit", "tune", "bench"],
)
def test_the_data_is_summarised_before_any_training(run, tmp_path, monkeypatch, line):
    labels = np.uint8([0] * 8 + [1] * 4 + [2] * 3 + [255])[:, None].repeat(16, 1)
    for name in ("near", "far"):
        with_images(tmp_path / "scans" / name, [labels] * 3)
    monkeypatch.setattr(SampleSet, "split", lambda *_: sys.exit(0))
    assert run(f"{line} --out out --ignore-index 255")[2].count(
        "near: 3 cases, 3 patients, 1 channel, values 0 to 2\n"
        "  labels, by share of pixels: 0 (50%), 1 (25%), 2 (18.8%), ignored (6.25%)\n"
    )


def test_output_that_cp1252_cannot_hold_is_no_error(run, tmp_path, monkeypatch):
    for name in ("near", "東京"):
        image_folder(tmp_path / "domains" / name)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output := io.BytesIO(), "cp1252"))
    assert run("bench domains --source near --methods none --seeds 2 --steps 1 --out b")[0] == 0
    table = output.getvalue().decode("utf-8")
    assert "±" in table and "─" * 20 in table and "東京" in table
