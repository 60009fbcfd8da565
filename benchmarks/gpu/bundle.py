"""Prepare what `check.py` needs on a machine with torch and no network, within 60 MiB.

DATA holds pacs/<domain>/<class>/. To fit the limit, the backbone is stored in float16, and every
third picture is kept, as WebP. So the PACS figures from a bundle are those of a reduced protocol.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from PIL import Image
from safetensors.torch import load_file, save_file

from sdg_transforms.checkpoint.config import RESNET_REPOSITORY
from sdg_transforms.checkpoint.hub import download

LIMIT = 60 * 2**20


def write_data(data: Path, folder: Path, every: int = 3) -> None:
    for name in sorted((data / "pacs").glob("*/*/")):
        (target := folder / name.relative_to(data)).mkdir(parents=True, exist_ok=True)
        for path in sorted(name.glob("[!.]*"))[::every]:
            picture = Image.open(path).convert("RGB").resize((224, 224))
            picture.save(target / f"{path.stem}.webp", quality=55)


def write_backbone(cache: Path) -> None:
    """In the layout of the hub client's cache."""
    path = download(RESNET_REPOSITORY, "model.safetensors", None)
    repository = cache / f"models--{RESNET_REPOSITORY.replace('/', '--')}"
    for folder in (snapshot := repository / "snapshots" / path.parent.name, repository / "refs"):
        folder.mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(path.parent.name)
    weights = {name: x for name, x in load_file(path).items() if not name.startswith("classifier")}
    save_file(
        {name: x.half() if x.ndim > 1 else x for name, x in weights.items()}, snapshot / path.name
    )


def write_wheels(folder: Path, python: str) -> None:
    """What a machine with torch, timm and the hub's client often lacks."""
    command = [sys.executable, "-m", "pip", "download", "-q", "-d", str(folder)]
    command += ["--only-binary=:all:", "--python-version", python]
    subprocess.run([*command, "pydantic", "hypothesis", "cffi"], check=True)
    # These two would bring NumPy and torch.
    subprocess.run([*command, "--no-deps", "soundfile", "kornia", "kornia_rs"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-bundle"))
    parser.add_argument("--python", default="3.12", help="that of the machine with the GPU")
    arguments = parser.parse_args()
    if not (arguments.data / "pacs/photo").is_dir():
        parser.error(f"{arguments.data} has no pacs/photo.")
    write_wheels(arguments.out / "wheels", arguments.python)
    write_backbone(arguments.out / "hub")
    write_data(arguments.data, arguments.out / "data")
    size = sum(path.stat().st_size for path in arguments.out.rglob("*") if path.is_file())
    print(f"Wrote {size / 2**20:.1f} MiB in {arguments.out}.")
    if size > LIMIT:
        sys.exit("That is over 60 MiB. Empty the folder, and run this again.")


if __name__ == "__main__":
    main()
