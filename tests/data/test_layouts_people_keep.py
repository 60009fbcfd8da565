"""Manifests, splits, masks, arrays and data without labels."""

import itertools
import shutil

import nibabel
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.harness import run_bench
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import Format
from sdg_transforms.data.items import read_file
from sdg_transforms.data.loading import load_samples
from sdg_transforms.pretrain import FitWarning
from sdg_transforms.pretrain.clusters import with_classes
from tests.bench.conftest import TINY, shifted_copy
from tests.helpers import digits, image_folder, photo, quick_geada, quick_slnp, stretched


@pytest.fixture
def root(tmp_path):
    return image_folder(tmp_path / "data", per_class=8)


def table(root, header="path,label", line="{file},{label}", name="list.csv", end="\n"):
    files = (x.relative_to(root) for x in sorted(root.rglob("*.png")))
    lines = [line.format(file=x.as_posix(), label=x.parent.name, domain=x.parts[0]) for x in files]
    (root / name).write_bytes(end.join([header, *lines, ""]).encode())
    return root / name


def content(data, **options):
    samples = load_samples(data, **options)
    return samples.fingerprint, samples.classes


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"header": "\ufeffFile Name; Class", "line": "{file}; {label}.0", "end": "\r\n"},
        {
            "header": "Study 4\n\nlabel\timage_path\tnote",
            "line": "{label}\t{file}\t\n\t\t",
            "name": "a.tsv",
        },
        {"header": "", "line": '{{"file": "{file}", "label": {label}}}', "name": "a.jsonl"},
        {"line": '"{label}\\..\\{file}",{label}'},
    ],
)
def test_a_manifest_reads_as_its_folder(root, form):
    assert content(table(root, **form)) == content(root)


def test_hugging_faces_metadata_gives_the_labels(root):
    expected = content(root)
    table(root, "file_name,label", "{file},kind {label}", "metadata.csv")
    assert content(root) == (expected[0], ["kind 0", "kind 1"])


def test_columns_can_be_named_or_ignored(root):
    path = table(root, "scan,dx,label", "{file},{label},x")
    assert content(path, columns={"path": "scan", "label": "dx"}) == content(root)
    assert content(path, columns={"path": "scan", "label": ""})[1] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2", "--column path="),
        ("path,label,class\n0/00.png,a,b", "label and class.*--column label="),
        ("path,label\n0/00.png,a\n0/01.png,", "Line 3.*no label"),
        ("path,label\n0/00.png,a\n0/00.png,b", "Line 3.*again"),
        ("path,label\n0/00.png,cat\n0/01.png,Cat", "'Cat' and 'cat'"),
        ("path,label\n0/00.png,a,b", "Line 2.*more cells"),
        ("path,label\nnowhere.png,a", r"nowhere.png \(missing\).*relative"),
        ("path,split\n0/00.png,trian", "Did you mean 'train'"),
        ("path,label", "lists no files"),
        ("path,label\n0/00.png,\udce9", "Save it as UTF-8"),
    ],
)
def test_a_bad_manifest_names_the_cause(root, text, cause):
    (root / "list.csv").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=cause):
        load_samples(root / "list.csv")


def test_a_fit_takes_the_training_split_alone(root, tmp_path):
    shutil.copytree(root, tmp_path / "split/train")
    for name in ("Val", "test"):
        shifted_copy(root, tmp_path / "split" / name)
    assert content(tmp_path / "split") == content(root)


@pytest.fixture
def flat(tmp_path):
    (tmp_path / "flat/images").mkdir(parents=True)
    for number, (image, _) in enumerate(digits(8)):
        tvf.to_pil_image(image).save(tmp_path / f"flat/images/{number:02}.bmp")
    return tmp_path / "flat/images"


def write_masks(images, folder, ending):
    folder.mkdir(exist_ok=True)
    for path in list(images.glob("*.bmp")):
        Image.open(path).point(lambda x: 255 * (x > 99)).save(folder / f"{path.stem}{ending}")


@pytest.mark.parametrize(
    ("folder", "ending"), [("masks", ".png"), ("labels", "_manual1.gif"), ("images", "_mask.png")]
)
def test_masks_are_neither_a_class_nor_samples(flat, folder, ending):
    expected = content(flat)
    write_masks(flat, flat.parent / folder, ending)
    assert content(flat.parent) == expected and expected[1] == []


def test_masks_that_cannot_be_paired_name_the_layout(flat):
    write_masks(flat, flat.parent / "masks", ".png")
    (flat.parent / "masks/03.png").unlink()
    with pytest.raises(ValueError, match=r"no mask of the same name: 03\.bmp"):
        load_samples(flat.parent)
    write_masks(flat, flat, ".png")
    with pytest.raises(ValueError, match=r"beside its mask: 00\.bmp, 00\.png"):
        load_samples(flat)


@pytest.mark.parametrize("suffix", ["nii.gz", "tif", "npy"])
def test_a_volume_gives_its_slices_in_its_own_range(tmp_path, suffix):
    slices = digits(8).tensors[0][:, 0, :, :].repeat_interleave(2, 1).repeat_interleave(2, 2)
    volume, path = slices.numpy().astype(np.int16) * 4 - 500, tmp_path / f"scan.{suffix}"
    writers = {
        "nii.gz": lambda: nibabel.save(
            nibabel.Nifti1Image(volume.transpose(1, 2, 0), np.eye(4)), path
        ),
        "tif": lambda: tifffile.imwrite(path, volume),
        "npy": lambda: np.save(path, volume),
    }
    writers[suffix]()
    images = load_samples(tmp_path).batch(torch.arange(16), Format(32))
    torch.testing.assert_close(images[:, 0], (slices / slices.float().quantile(0.995)).clamp(max=1))


def test_twelve_bits_are_stretched_to_their_own_range(tmp_path):
    grey = photo()[0].numpy().astype(np.uint16) * 16
    Image.fromarray(grey).save(tmp_path / "deep.tif")
    tifffile.imwrite(tmp_path / "bands.tif", np.stack([grey] * 3, axis=2), photometric="rgb")
    for name in ("deep.tif", "bands.tif"):
        torch.testing.assert_close(read_file(tmp_path / name).content[0], stretched(photo()[0]))


def test_arrays_beside_pictures_are_not_samples(root):
    expected = content(root)
    np.save(root / "0/features.npy", np.zeros((9, 9)))
    assert content(root) == expected


def test_clusters_follow_the_classes_that_were_left_out():
    images, labels = digits(60).tensors
    clustered = with_classes(load_samples(list(images)), Format(16))
    counts = torch.zeros(len(clustered.classes), 2).index_put_(
        (clustered.labels, labels), torch.ones(120), accumulate=True
    )
    assert counts.amax(1).sum() > 0.95 * 120


def test_both_fits_take_data_without_labels(flat):
    fit, x = quick_geada(flat, epochs=1), photo()
    assert (
        fit.augment.origin.settings["loss"] == "instance"
        and fit.classifier.classes[0] == "cluster 0"
    )
    assert not torch.equal(quick_slnp([{"image": x} for x, _ in digits()], levels=1)(x), x)


def test_a_benchmark_reads_a_manifest_as_its_folders(root, tmp_path):
    domains = tmp_path / "domains"
    shutil.copytree(root, domains / "plain")
    shifted_copy(root, domains / "inverted")
    manifest = table(domains, "file,label,ward", "{file},{label},{domain}")
    options = TINY | {"source": "plain", "methods": "none"}
    keys = [
        run_bench(data, out=tmp_path / "out", columns=columns, **options).results[0].key
        for data, columns in [(domains, None), (manifest, {"domain": "ward"})]
    ]
    assert keys[0] == keys[1]
    with pytest.raises(ValueError, match="--column domain="):
        run_bench(manifest, out=tmp_path / "out", **options)


@pytest.mark.parametrize("layout", ["{domain}/{split}", "{split}/{domain}"])
def test_a_benchmark_uses_each_domains_splits(tmp_path, layout):
    for domain, (split, count) in itertools.product(
        "ab", {"train": 6, "val": 4, "test": 5}.items()
    ):
        image_folder(tmp_path / layout.format(domain=domain, split=split), count)
    (experiment,) = load_experiments(tmp_path, BenchSettings(sources=["a"]))
    sizes = [
        len(x) for x in (experiment.train, experiment.validation, *experiment.targets.values())
    ]
    assert sizes == [12, 8, 10] and list(experiment.targets) == ["b"]


def test_splits_are_not_taken_for_domains_in_silence(tmp_path):
    for split in ("train", "test"):
        image_folder(tmp_path / split)
    with pytest.warns(FitWarning, match="splits of one domain"):
        load_experiments(tmp_path, BenchSettings(sources=["train"]))


@pytest.mark.parametrize("top", ["PACS", "kfold"])
def test_pacs_is_found_as_published_with_its_split(tmp_path, top):
    for domain in ("photo", "art_painting", "cartoon", "sketch"):
        files = sorted(image_folder(tmp_path / top / domain).rglob("*.png"))
        lines = [
            f"{x.relative_to(tmp_path / top).as_posix()} {int(x.parent.name) + 1}" for x in files
        ]
        for split, part in {"train": lines[1:-1], "crossval": lines[::11], "test": lines}.items():
            (tmp_path / f"{domain}_{split}_kfold.txt").write_text("\n".join(part))
    (experiment,) = load_experiments(tmp_path, BenchSettings(layout="pacs", sources=["photo"]))
    assert (len(experiment.train), len(experiment.validation)) == (10, 2)
    assert [len(x) for x in experiment.targets.values()] == [12] * 3
