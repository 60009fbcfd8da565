"""All that needs a GPU, in order of value. Each stage writes its result at once.

A call stops after `--minutes`, and the next goes on from there. The last two stages need the
folder that `bundle.py` prepares, or any other with pacs/<domain>/<class>/ in its data/.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import ROOT

_METHODS = "none,stylemod:weights=general-v2,prorandconv,randconv:p=0.5,slnp+destylization,geada"
_DRY_RUN = ["--preset", "quick", "--size", "16"]


def stages(bundle: Path, out: Path, device: str, dry_run: bool) -> dict[str, list[str]]:
    """The arguments of each stage's Python. Those of the package resume by themselves."""
    where, data = ["--device", device], bundle / "data"
    tests = ["-m", "pytest", "-q", "-m", "cuda", f"--junitxml={out / 'tests.xml'}"]
    # The other test files import libraries that such a machine lacks.
    files = ["tests/test_cuda.py"]
    files += [str(x) for x in ROOT.glob("tests/*/test_*.py") if b"each_device" in x.read_bytes()]
    speed = ["-m", "benchmarks.speed", *where, "--out", str(out)]
    found = {
        "tests": [*tests, *([files[0], "-k", "autocast"] if dry_run else ["-n", "8", *files])],
        "speed": [*speed, *(["--dry-run", "--rounds", "2"] if dry_run else [])],
    }
    for kind in ("slnp", "stylemod", "geada"):
        fit = ["-m", "sdg_transforms", "fit", kind, str(data / "pacs/photo"), *where]
        found[f"fit-{kind}"] = [*fit, "--out", str(out / kind), *(_DRY_RUN if dry_run else [])]
    if dry_run:  # It downloads nothing.
        (out / "untrained.toml").write_text("pretrained = false\n")
        found["fit-stylemod"] += ["--config", str(out / "untrained.toml")]
    bench = ["-m", "sdg_transforms", "bench", str(data), "--suite", "pacs", "--seeds", "1", *where]
    tiny = [*_DRY_RUN, "--steps", "2", "--backbone", "lenet-half", "--source", "photo"]
    methods = "none,stylemod:weights=general-v2" if dry_run else _METHODS
    found["pacs"] = [
        *bench,
        "--methods",
        methods,
        "--out",
        str(out / "pacs"),
        *(tiny if dry_run else []),
    ]
    return found


def environment(bundle: Path, device: str) -> dict[str, str]:
    """With this clone's package, and the bundle's backbone."""
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = os.environ | {"GPU_TESTS_ON": device}
    if (bundle / "hub").is_dir():
        variables |= {"HF_HUB_CACHE": str(bundle / "hub"), "HF_HUB_OFFLINE": "1"}
    return variables | {"PYTHONPATH": os.pathsep.join(paths)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", type=Path, default=ROOT / "runs/gpu-bundle")
    parser.add_argument("--out", type=Path, default=ROOT / "runs/gpu-check")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=9)
    parser.add_argument("--dry-run", action="store_true", help="every stage at a tiny size")
    arguments = parser.parse_args()
    bundle, out = arguments.bundle.resolve(), arguments.out.resolve()
    deadline, failed = time.monotonic() + 60 * arguments.minutes, []
    out.mkdir(parents=True, exist_ok=True)
    if wheels := sorted((bundle / "wheels").glob("*.whl")):
        names = [wheel.name.partition("-")[0] for wheel in wheels]
        install = ["pip", "install", "-q", "--no-index", "--no-deps", "-f", str(bundle / "wheels")]
        subprocess.run([sys.executable, "-m", *install, *names], check=True)
    for name, command in stages(bundle, out, arguments.device, arguments.dry_run).items():
        if (out / f"{name}.done").exists():
            continue
        if name not in ("tests", "speed") and not (bundle / "data").is_dir():
            sys.exit(
                f"The fits and PACS need {bundle}. Prepare it with `make gpu-bundle DATA=...`."
            )
        print(f"== {name}", flush=True)
        start = time.monotonic()
        try:
            status = subprocess.run(
                [sys.executable, *command],
                cwd=ROOT,
                env=environment(bundle, arguments.device),
                timeout=max(deadline - start, 0),
            ).returncode
        except subprocess.TimeoutExpired:
            print(f"The time is up in {name}. Run the same command to go on.")
            break
        if status:
            failed.append(name)
        else:
            (out / f"{name}.done").write_text(f"{time.monotonic() - start:.0f} s\n")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
