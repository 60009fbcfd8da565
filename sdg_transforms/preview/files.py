"""A preview of transforms on a user's own files."""

from collections.abc import Sequence
from pathlib import Path

from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms._core.seeding import seeded
from sdg_transforms.data.items import read_file
from sdg_transforms.preview.grid import Row, grid_png
from sdg_transforms.preview.rows import Transform, preview_row
from sdg_transforms.samples.kinds import KINDS, kind_of_file
from sdg_transforms.samples.kinds.base import Item, SampleKind
from sdg_transforms.samples.kinds.image import PREVIEW_SIDE

MAX_FILES = 64


def write_preview(
    transforms: Sequence[Transform],
    files: list[Path],
    out: Path,
    seed: int = 0,
    overwrite: bool = False,
) -> list[Path]:
    """Write a PNG with a row per file and transform, and return the paths written.

    For audio, also write a WAV file for each tile.
    """
    if out.suffix.lower() != ".png" or out.is_dir():
        raise ValueError(f"The preview is a PNG file, and {out} is not. Use --out preview.png.")
    if len(files) > MAX_FILES:
        raise ValueError(f"A preview shows up to {MAX_FILES} files, not {len(files)}. Pass fewer.")
    check_writable(out.parent)
    refuse_existing([out], overwrite)
    rows: list[Row] = []
    outputs: dict[Path, bytes] = {}
    with seeded("preview", seed):
        for number, path in enumerate(files, 1):
            item = _read(path, KINDS[transforms[0].origin.modality])
            for transform in transforms:
                row, beside = preview_row(transform, item, path.name)
                rows.append(row)
                outputs |= {out.with_name(f"{out.stem}-{number}-{x}"): y for x, y in beside.items()}
    outputs = {out: grid_png(rows)} | outputs
    refuse_existing(list(outputs), overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in outputs.items():
        write_atomically(path, content)
    return list(outputs)


def _read(path: Path, needed: SampleKind) -> Item:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give image or audio files from it.")
    if not path.is_file():
        raise FileNotFoundError(f"No such file: {path}. Give image or audio files.")
    if kind_of_file(path) not in (None, needed):
        raise ValueError(
            f"These weights are for {needed.plural}, and {path} is not. Pass other files."
        )
    return read_file(path, PREVIEW_SIDE, needed)
