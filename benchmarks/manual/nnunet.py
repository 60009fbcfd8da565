"""Write the manual's table of the nnU-Net runs."""

from statistics import mean
from typing import Any

from benchmarks.accuracy.nnunet_cardiac import RECORD, read_runs
from sdg_transforms._core.messages import markdown_table
from sdg_transforms.bench.report import figure


def nnunet() -> str:
    """Describe the latest protocol, and tabulate its runs' mean Dice over cases and structures."""
    runs = read_runs(RECORD)
    protocol, cases = runs[-1]["protocol"], sorted(runs[-1]["dice"])
    source, target = ([x for x in cases if x.startswith(name)] for name in ("bssfp", "lge"))
    columns = {"bSSFP": source, "LGE, test split": target[1::2]}
    groups: dict[str, list[dict[str, Any]]] = {}
    for run in (x for x in runs if x["protocol"] == protocol):
        name = run["trainer"] + (f" ({run['weights']})" if run["weights"] else "")
        groups.setdefault(name, []).append(run)
    rows = [["trainer", "seeds", *(f"{name} ({len(x)} patients)" for name, x in columns.items())]]
    for name, group in groups.items():
        scores = ({run["seed"]: _mean_dice(run, x) for run in group} for x in columns.values())
        rows.append([name, str(len(group)), *map(figure, scores)])
    return (
        f"Reduced protocol, with nnunetv2 {runs[-1]['versions']['nnunetv2']} on one CPU thread: "
        f"the `2d` plan at 1/{protocol['shrink']} of the resolution, patches of "
        f"{protocol['patch_size']} px, {', '.join(map(str, protocol['features']))} features by "
        f"stage, and {protocol['epochs']} epochs of {protocol['steps_per_epoch']} batches of "
        f"{protocol['batch_size']}.\n\n{markdown_table(rows)}"
    )


def _mean_dice(run: dict[str, Any], cases: list[str]) -> float:
    return mean(score for case in cases for score in run["dice"][case].values())
