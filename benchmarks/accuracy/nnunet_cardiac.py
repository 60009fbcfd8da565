"""Compare nnU-Net's default trainer with nnUNetTrainerSDG, from bSSFP to LGE, on one CPU thread.

CARDIAC holds {bssfp,lge}/{images,masks}/ of MS-CMRSeg, cropped to 192 px. The script converts it
into WORK, then plans, trains and predicts with nnU-Net's own commands, under a reduced protocol.
Each run appends a line to results/nnunet/results.jsonl, and runs that are there are skipped.
"""

import argparse
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from benchmarks import RESULTS

RECORD = RESULTS / "nnunet/results.jsonl"
DATASET, CONFIGURATION = "Dataset501_Cardiac", "2d_reduced"
#: The masks' values, in the order of nnU-Net's labels 1, 2 and 3.
STRUCTURES = {"myocardium": 200, "left ventricle": 500, "right ventricle": 600}
TRAINERS = ["nnUNetTrainer", "nnUNetTrainerSDG"]
SEEDS = [1, 2, 3]
PROTOCOL: dict[str, Any] = {
    "shrink": 3,
    "patch_size": 64,
    "features": [8, 16, 32, 64],
    "batch_size": 4,
    "epochs": 10,
    "steps_per_epoch": 250,
}


def read_runs(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def convert(cardiac: Path, raw: Path) -> None:
    """Write nnU-Net's raw layout. Every fifth bSSFP patient and all LGE patients are test cases."""
    for folder in ("imagesTr", "labelsTr", "imagesTs", "labelsTs"):
        (raw / folder).mkdir(parents=True, exist_ok=True)
    for sequence in ("bssfp", "lge"):
        paths = sorted((cardiac / sequence / "images").glob("*.nii.gz"))
        if not paths:
            raise FileNotFoundError(f"{cardiac / sequence / 'images'} holds no .nii.gz file.")
        for number, path in enumerate(paths, 1):
            split = "Tr" if sequence == "bssfp" and number % 5 else "Ts"
            case = f"{sequence}_{path.name.removesuffix('.nii.gz')}"
            image: Any = nibabel.load(path)
            mask = read_volume(cardiac / sequence / "masks" / path.name)
            labels = np.select([mask == x for x in STRUCTURES.values()], [1, 2, 3]).astype(np.uint8)
            # The headers' in-plane spacing is the uncropped scan's. nnU-Net would resample by it,
            # and shrink the LGE hearts to 0.6 of the bSSFP ones, so all crops get one spacing.
            affine = np.diag([1, 1, image.header.get_zooms()[2], 1])
            for values, name in (
                (read_volume(path), f"images{split}/{case}_0000.nii.gz"),
                (labels, f"labels{split}/{case}.nii.gz"),
            ):
                nibabel.Nifti1Image(values, affine).to_filename(raw / name)
    description = {
        "channel_names": {"0": "MRI"},
        "labels": {name: label for label, name in enumerate(["background", *STRUCTURES])},
        "numTraining": len(list((raw / "labelsTr").iterdir())),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(description), encoding="utf-8")


def read_volume(path: Path) -> np.ndarray:
    image: Any = nibabel.load(path)
    return np.asarray(image.dataobj)


def add_reduced_configuration(path: Path) -> None:
    """Add a configuration to the plans that inherits from `2d`, with a smaller network."""
    plans = json.loads(path.read_text(encoding="utf-8"))
    architecture = plans["configurations"]["2d"]["architecture"]
    options, stages = architecture["arch_kwargs"], len(PROTOCOL["features"])
    smaller = {name: options[name][:stages] for name in ("kernel_sizes", "strides")} | {
        "n_stages": stages,
        "features_per_stage": PROTOCOL["features"],
        "n_conv_per_stage": options["n_conv_per_stage"][:stages],
        "n_conv_per_stage_decoder": options["n_conv_per_stage_decoder"][: stages - 1],
    }
    plans["configurations"][CONFIGURATION] = {
        "inherits_from": "2d",
        "data_identifier": f"nnUNetPlans_{CONFIGURATION}",
        "spacing": [PROTOCOL["shrink"]] * 2,
        "patch_size": [PROTOCOL["patch_size"]] * 2,
        "batch_size": PROTOCOL["batch_size"],
        "architecture": architecture | {"arch_kwargs": options | smaller},
    }
    path.write_text(json.dumps(plans, indent=2), encoding="utf-8")


def run_command(work: Path, command: str, *paths: str | Path, **variables: str) -> None:
    """Run one of nnU-Net's commands, from the environment of this Python."""
    program, *arguments = command.split()
    environment = {
        "nnUNet_raw": str(work / "raw"),
        "nnUNet_preprocessed": str(work / "preprocessed"),
        "nnUNet_results": str(work / "results"),
        "nnUNet_extTrainer": str(Path(__file__).parent / "nnunet_trainers"),
        # Training needs no augmentation workers, but the planner takes this for a thread count.
        "nnUNet_n_proc_DA": "0" if program == "nnUNetv2_train" else "1",
        "nnUNet_def_n_proc": "1",
        "nnUNet_compile": "false",
        "OMP_NUM_THREADS": "1",
    }
    subprocess.run(
        [Path(sys.executable).with_name(program), *arguments, *paths],
        env=os.environ | environment | variables,
        check=True,
    )


def prepare(cardiac: Path, work: Path) -> None:
    """Convert, plan and preprocess, unless WORK is already prepared."""
    done = work / "prepared.json"
    if done.exists():
        if json.loads(done.read_text(encoding="utf-8")) != PROTOCOL:
            raise ValueError(f"{work} was prepared for another protocol. Name a new folder.")
        return
    convert(cardiac, work / "raw" / DATASET)
    run_command(work, "nnUNetv2_plan_and_preprocess -d 501 -npfp 1 --no_pp --clean")
    add_reduced_configuration(work / "preprocessed" / DATASET / "nnUNetPlans.json")
    run_command(work, f"nnUNetv2_preprocess -d 501 -c {CONFIGURATION} -np 1")
    done.write_text(json.dumps(PROTOCOL), encoding="utf-8")


def train(work: Path, models: Path, trainer: str, seed: int) -> None:
    """Train on the bSSFP training cases, unless `models` already holds the finished model."""
    if not any(models.rglob("checkpoint_final.pth")):
        run_command(
            work,
            f"nnUNetv2_train 501 {CONFIGURATION} all -tr {trainer}_reduced -device cpu",
            nnUNet_results=str(models),
            REDUCED_SCHEDULE=json.dumps(PROTOCOL | {"seed": seed}),
        )


def score(work: Path, models: Path, trainer: str) -> dict[str, dict[str, float]]:
    """Predict the test cases from the last checkpoint, and return each one's Dice scores."""
    raw, predictions = work / "raw" / DATASET, models / "predictions"
    run_command(
        work,
        f"nnUNetv2_predict -d 501 -c {CONFIGURATION} -f all -tr {trainer}_reduced -device cpu "
        "--disable_tta --disable_progress_bar -npp 0 -nps 0",
        *("-i", raw / "imagesTs", "-o", predictions),
        nnUNet_results=str(models),
    )
    return {
        x.name.removesuffix(".nii.gz"): dice(read_volume(predictions / x.name), read_volume(x))
        for x in sorted((raw / "labelsTs").iterdir())
    }


def dice(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Return each structure's Dice over one volume, in percent."""
    scores = {}
    for label, name in enumerate(STRUCTURES, 1):
        found, wanted = predicted == label, true == label
        scores[name] = round(float(200 * (found & wanted).sum() / (found.sum() + wanted.sum())), 2)
    return scores


def main() -> None:
    from sdg_transforms.nnunet.nnUNetTrainerSDG import nnUNetTrainerSDG  # Imports nnU-Net.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cardiac", type=Path, metavar="CARDIAC")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=TRAINERS)
    parser.add_argument("--results", type=Path, default=RECORD)
    arguments = parser.parse_args()
    prepare(arguments.cardiac, arguments.work)
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    for trainer in arguments.trainers:
        weights = nnUNetTrainerSDG.weights if trainer == "nnUNetTrainerSDG" else None
        for seed in SEEDS:
            run = {"trainer": trainer, "weights": weights, "seed": seed, "protocol": PROTOCOL}
            if any(run.items() <= line.items() for line in read_runs(arguments.results)):
                continue
            models = arguments.work / "results" / f"{trainer}-{weights or 'plain'}-{seed}"
            train(arguments.work, models, trainer, seed)
            run["dice"] = score(arguments.work, models, trainer)
            run["versions"] = {x: version(x) for x in ("nnunetv2", "batchgeneratorsv2", "torch")}
            with arguments.results.open("a", encoding="utf-8") as file:
                print(json.dumps(run), file=file)


if __name__ == "__main__":
    main()
