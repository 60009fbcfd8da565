"""Both fits and the harness, as a script for a launcher: python launched_job.py DATA OUT."""

import os
import sys
from pathlib import Path

import torch

from sdg_transforms.bench import run_bench
from sdg_transforms.pretrain import fit_geada, fit_slnp


def job(data, out):
    shared = {"device": "cpu", "progress": False}
    slnp = fit_slnp(data / "plain", out=out / "slnp", levels=3, steps=2, batch_size=4, **shared)
    # An odd batch splits unevenly. SGD keeps rounding errors small, where Adam would scale them up.
    sizes = {"size": 16, "epochs": 2, "views": 2, "batch_size": 7, "scorer_steps": 2, "crop": True}
    rates = {"optimizer": "sgd", "generator_learning_rate": 1e-4}
    geada = fit_geada(data / "plain", out=out / "geada", **sizes, **rates, **shared)
    runs = {"methods": "none,noise,slnp:levels=2:steps=1", "seeds": 1, "steps": 3, "batch_size": 4}
    run_bench(data, source="plain", out=out / "bench", **runs, **shared)
    return slnp, geada


def refuse_writes(out):
    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        assert not (
            writes and str(arguments[0]).startswith(f"{out}/") and Path(arguments[0]).suffix
        )

    sys.addaudithook(hook)


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    if os.environ["RANK"] != "0":
        refuse_writes(out)
    slnp, geada = job(data, out)
    networks = slnp.weights.network, geada.augment.weights.network, geada.classifier
    torch.save([x.state_dict() for x in networks], data.parent / f"rank-{os.environ['RANK']}.pt")
