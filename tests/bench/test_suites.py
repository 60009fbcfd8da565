"""Every suite is planned on small files in its published layout."""

import bz2
import itertools
import json
import pickle
import struct

import numpy as np
import pytest
import scipy.io
import soundfile
import torch
import torchvision
from PIL import Image

from sdg_transforms.bench import run_bench
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.harness import Run
from sdg_transforms.bench.settings import BenchSettings, read_published, suite_names
from sdg_transforms.data.layouts import CORRUPTIONS
from tests.bench.conftest import TINY
from tests.helpers import tone, write_shapes

TAU = "TAU-urban-acoustic-scenes-2020-mobile-development"
LABELS = np.arange(12) % 2
random = np.random.default_rng(0)


def pixels(*shape):
    """Twelve images. Those of class 1 have a bright top half, and all else is dark."""
    images = random.integers(0, 60, (12, *shape), dtype=np.uint8)
    images[LABELS == 1, : shape[0] // 2] += 180
    return images


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".wav":
        soundfile.write(path, content, 16000, subtype="PCM_24")
    else:
        Image.fromarray(content).save(path)


def write_digits(root):
    for split in ("train", "t10k"):
        images = struct.pack(">4i", 2051, 12, 28, 28) + pixels(28, 28).tobytes()
        write(root / f"MNIST/raw/{split}-images-idx3-ubyte", images)
        labels = struct.pack(">2i", 2049, 12) + LABELS.astype("u1").tobytes()
        write(root / f"MNIST/raw/{split}-labels-idx1-ubyte", labels)
    for number, image in enumerate(pixels(32, 32, 3)):
        write(root / f"mnist_m/mnist_m_test/{number:08}.png", image)
    index = "".join(f"{number:08}.png {label}\r\n" for number, label in enumerate(LABELS))
    write(root / "mnist_m/mnist_m_test_labels.txt", index.encode("utf-8-sig"))
    for name, labels in {"test": np.where(LABELS, 1, 10), "synth_test": LABELS}.items():
        arrays = {"X": np.moveaxis(pixels(32, 32, 3), 0, -1), "y": labels[:, None]}
        scipy.io.savemat(root / f"{name}_32x32.mat", arrays)
    usps = [
        " ".join([str(label + 1), *(f"{n + 1}:{x / 127.5 - 1}" for n, x in enumerate(image.flat))])
        for image, label in zip(pixels(16, 16), LABELS, strict=True)
    ]
    write(root / "usps.t.bz2", bz2.compress("\n".join(usps).encode()))


def write_cifar(root):
    clean = {"cifar-10-batches-py": torchvision.datasets.CIFAR10}
    clean["cifar-100-python"] = torchvision.datasets.CIFAR100
    for folder, cls in clean.items():
        for name, _ in cls.train_list:
            batch = {"data": pixels(32, 32, 3).transpose(0, 3, 1, 2).reshape(12, -1)}
            write(root / folder / name, pickle.dumps(batch | {"labels": LABELS.tolist()}))
        write(root / folder / cls.meta["filename"], pickle.dumps({cls.meta["key"]: ["a", "b"]}))
    for folder in (root / "CIFAR-10-C", root / "CIFAR-100-C"):
        folder.mkdir()
        np.save(folder / "labels.npy", LABELS.astype("u1"))
        for name in [*CORRUPTIONS.values(), "spatter"]:
            np.save(folder / f"{name}.npy", pixels(32, 32, 3))


def write_sounds(root):
    for split, devices in {"train": ["a", "b"], "evaluate": ["a", "b", "s4"]}.items():
        rows = ["filename\tscene_label"]
        for device in devices:
            for number, label in enumerate(LABELS):
                scene = ("bus", "street_traffic")[label]
                name = f"audio/{scene}-lyon-{len(split)}-{number}-{device}.wav"
                write(root / TAU / name, tone(300 + 900 * label, 16000, 0.1).numpy())
                rows.append(f"{name}\t{scene}")
        write(
            root / TAU / f"evaluation_setup/fold1_{split}.csv",
            "\r\n".join([*rows, "\t"]).encode("utf-8-sig"),
        )
    for speaker in ("fsdd/jackson", "fsdd/theo", "speech-commands"):
        for number, label in enumerate(LABELS):
            wave = tone(300 + 900 * label, 16000, 0.1).numpy()
            write(root / f"{speaker}/{label}/{number:08x}_nohash_0.wav", wave)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    folders = {
        "pacs": ["photo", "art_painting", "cartoon", "sketch"],
        "office-home": ["Art", "Clipart", "Product", "Real_World"],
        "digits": ["mnist", "mnist_m", "usps"],
        "office-caltech": ["amazon", "caltech", "dslr", "webcam"],
        ".": ["meters"],
    }
    for folder in (root / top / name for top, names in folders.items() for name in names):
        for number, image in enumerate(pixels(32, 32, 3)):
            write(folder / f"{LABELS[number]}/{number:05}.jpg", image)
    digits = ["meters", *(f"digits/{name}" for name in folders["digits"])]
    for name, digit in itertools.product(digits, range(2, 10)):
        write(root / f"{name}/{digit}/0.jpg", pixels(32, 32, 3)[0])
    scans = {
        "retina": ["drive", "stare", "chase"],
        "cardiac": ["bssfp", "lge"],
        "cells": ["tecom", "cellavision"],
        "nuclei": ["fluorescence", "histology"],
    }
    for folder in (root / top / name for top, names in scans.items() for name in names):
        write_shapes(folder)
    for writer in (write_digits, write_cifar, write_sounds):
        writer(root)
    return root


@pytest.fixture(autouse=True)
def _no_checksums(monkeypatch):
    monkeypatch.setattr(torchvision.datasets.cifar, "check_integrity", lambda *_: True)


def tasks(root, suite):
    return load_experiments(root, BenchSettings.over_suite(suite, None, None, {}))


@pytest.mark.parametrize("suite", suite_names())
def test_every_suite_plans_all_its_methods(root, tmp_path, suite):
    experiment = tasks(root, suite)[0]
    runs = [Run.plan(experiment, spec, 0, {}, tmp_path) for spec in experiment.settings.methods]
    assert len({run.key[2] for run in runs}) == len(runs) > 1
    described = [term.describe() for run in runs for term in run.method.own]
    assert json.loads(json.dumps(described)) == described  # A result line can hold them.
    for name in experiment.settings.published:
        assert len({len(row) for row in read_published(name)[1]}) == 1


@pytest.mark.parametrize(
    ("suite", "targets"),
    [
        ("digits", ["mnist_m", "svhn", "syn", "usps"]),
        ("pacs", ["art_painting", "cartoon", "sketch"]),
        ("office-home", ["Art"]),
        ("cifar10-c", list(CORRUPTIONS)),
        ("cifar100-c", list(CORRUPTIONS)),
    ],
)
def test_published_images_arrive_upright_with_their_labels(root, suite, targets):
    experiment = tasks(root, suite)[0]
    assert list(experiment.targets) == targets
    for data in [*experiment.source_tensors, *experiment.target_tensors.values()]:
        top, bottom = (half.float().mean((1, 2, 3)) for half in data.inputs.chunk(2, dim=2))
        assert torch.equal((top - bottom > 120).long(), data.labels)


@pytest.mark.parametrize(
    ("suite", "source", "targets"),
    [
        ("real-scans", "stare", ["drive", "chase"]),
        ("real-scans", "histology", ["fluorescence"]),
        ("real-photos", "sketch", ["photo", "art_painting", "cartoon"]),
        ("real-photos", "amazon", ["caltech", "dslr", "webcam"]),
        ("real-small", "mnist", ["mnist_m", "usps", "optdigits", "meters"]),
        ("real-speech", "fsdd", ["speech-commands"]),
    ],
)
def test_a_scoreboard_task_is_tested_within_its_own_set(root, suite, source, targets):
    settings = BenchSettings.over_suite(suite, None, None, {"sources": [source]})
    assert list(load_experiments(root, settings)[0].targets) == targets


def test_office_home_trains_on_the_other_three_domains(root):
    found = tasks(root, "office-home")
    assert [experiment.source for experiment in found][-1] == "all but Real World"
    assert {len(experiment.train) + len(experiment.validation) for experiment in found} == {36}


def test_a_changed_suite_says_so_and_the_users_length_wins(root):
    def experiment(suite, **given):
        return load_experiments(root, BenchSettings.over_suite(suite, None, None, given))[
            0
        ].settings

    assert "Changed" not in experiment("digits", half="kept", seeds=1).description
    assert experiment("digits", steps=7).steps == 7
    assert experiment("digits", steps=7).description.endswith("Changed from the suite: steps.")
    assert experiment("digits-small", epochs=3, batch_size=6).steps == 9  # Of 18 images.


def test_tau_is_reported_by_device(root, tmp_path):
    report = run_bench(root, suite="tau2020", methods="rfn", clip_seconds=0.2, out=tmp_path, **TINY)
    assert "on clips cut or padded to 0.2 s" in report.measured()[0][1]
    assert list(report.results[0].targets) == ["a", "b", "s4"] and not report.results[0].leaks


@pytest.mark.parametrize("suite", suite_names())
def test_a_missing_set_says_where_to_get_it(tmp_path, suite):
    with pytest.raises(FileNotFoundError, match=r"Get it from .+ expected layout is DATA/"):
        tasks(tmp_path, suite)


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")]
)
def test_a_table_saved_by_a_spreadsheet_names_the_cause(root, tmp_path, separator, encoding):
    text = (root / TAU / "evaluation_setup/fold1_train.csv").read_text(encoding="utf-8-sig")
    write(
        tmp_path / TAU / "evaluation_setup/fold1_train.csv",
        text.replace("\t", separator).encode(encoding),
    )
    with pytest.raises(ValueError, match="tab-separated UTF-8"):
        tasks(tmp_path, "tau2020")
