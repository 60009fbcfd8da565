"""The calls whose results at the first release are kept under `recorded-1/`.

They use the public interface alone, so this file runs on any release:
`python tests/released/recorded.py FOLDER` writes what that release gives.
"""

import json
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image, ImageOps
from torchvision.transforms.v2 import functional as tvf

import sdg_transforms
from sdg_transforms import SLNPAugment, StyleModAugment, XCrop
from sdg_transforms.bench import run_bench
from sdg_transforms.pretrain import fit_geada, fit_slnp

FOLDER = Path(__file__).parent / "recorded-1"
ASSETS = next(Path(sdg_transforms.__file__).parent.glob("*/assets"))
SHIPPED = {
    f"{cls.__name__}-{name}": (cls, name)
    for name in ("digits", "natural-images")
    for cls in (SLNPAugment, StyleModAugment, XCrop)
} | {"SLNPAugment-speech": (SLNPAugment, "speech")}
QUIET = {"device": "cpu", "progress": False}


def load(key):
    cls, name = SHIPPED[key]
    return cls.from_pretrained(name, **({"size": 12} if cls is XCrop else {}))


def photo(height, width):
    return tvf.resize(tvf.pil_to_tensor(Image.open(ASSETS / "cat.jpg")) / 255, [height, width])


def clip(length, pitch=300):
    time = torch.arange(length) / 8000
    return 0.1 * torch.sin(2 * torch.pi * pitch * time * (1 + time))[None]


def outputs(key, transform):
    """Seeded results for one sample, a batch and a grey image. A large one's is thinned."""
    if key.endswith("speech"):
        inputs = {"single": clip(700)[0], "batch": clip(500).expand(6, 2, -1)}
    else:
        small = photo(14, 18)
        inputs = {"single": small, "batch": small.expand(12, -1, -1, -1), "grey": small[1:2]}
        inputs["large"] = photo(150, 200).expand(4, -1, -1, -1)
    results = {}
    for name, sample in inputs.items():
        torch.manual_seed(1)
        result = transform(sample)
        results[f"{key}/{name}"] = result[..., ::13, ::13] if name == "large" else result
    return results


def digits():
    with np.load(ASSETS / "mnist-sample.npz") as arrays:
        pairs = zip(arrays["x"].reshape(-1, 28, 28), arrays["y"], strict=True)
        return [(Image.fromarray(x), int(y)) for x, y in pairs if y < 2][:32]


def fits():
    """What a quick fit of each kind makes of a probe."""
    slnp = {"levels": 2, "steps": 3, "batch_size": 4} | QUIET
    sounds = [(clip(1000, 300 + 900 * (n % 2) + 20 * n), n % 2) for n in range(12)]
    # SGD keeps another CPU's rounding errors small, where Adam would scale them up.
    rates = {"optimizer": "sgd", "generator_learning_rate": 1e-4}
    sizes = {"size": 16, "epochs": 2, "views": 2, "batch_size": 8, "scorer_steps": 2}
    geada = fit_geada(digits(), crop=True, drawings=0.5, **sizes, **rates, **QUIET)
    probe = photo(16, 16).expand(4, -1, -1, -1)
    calls = {
        "slnp": (fit_slnp(digits(), size=16, **slnp), probe),
        "slnp-audio": (fit_slnp(sounds, sample_rate=8000, **slnp), clip(800)),
        "stylemod": (geada.augment, probe),
        "xcrop": (geada.crop.probabilities, probe),
        "classifier": (geada.classifier, probe),
    }
    results = {}
    for name, (function, sample) in calls.items():
        torch.manual_seed(1)
        results[f"fit/{name}"] = function(sample).detach()
    return results


def bench(work):
    """The key and the scores of each run of a quick benchmark."""
    for number, (image, label) in enumerate(digits()):
        for domain, picture in {"plain": image, "inverted": ImageOps.invert(image)}.items():
            (work / "data" / domain / str(label)).mkdir(parents=True, exist_ok=True)
            picture.save(work / "data" / domain / str(label) / f"{number:02}.png")
    report = run_bench(
        work / "data",
        out=work / "out",
        source="plain",
        methods="none,randconv,slnp:levels=1:steps=1,stylemod:weights=digits,untrained-generator",
        seeds=1,
        steps=12,
        batch_size=8,
        size=16,
        **QUIET,
    )
    return {
        x.method: {"key": list(x.key), "scores": [x.source_accuracy, x.targets["inverted"]]}
        for x in report.results
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    tensors = fits()
    for key in SHIPPED:
        (folder / f"{key}.pickle").write_bytes(pickle.dumps(load(key)))
        tensors |= outputs(key, load(key))
    tensors = {name: x.contiguous() for name, x in tensors.items()}
    safetensors.torch.save_file(tensors, folder / "outputs.safetensors")
    with tempfile.TemporaryDirectory() as work:
        (folder / "bench.json").write_text(json.dumps(bench(Path(work)), indent=2) + "\n")
