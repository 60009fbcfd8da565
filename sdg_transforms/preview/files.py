"""Write a preview of transforms on a user's own files."""

from collections.abc import Sequence
from pathlib import Path

from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms._core.seeding import seeded
from sdg_transforms.data.folders import media
from sdg_transforms.data.items import read_file
from sdg_transforms.data.pairing import MASK_FOLDERS
from sdg_transforms.preview.grid import Row, Tile, grid_png
from sdg_transforms.preview.rows import Transform, preview_row
from sdg_transforms.samples.kinds import KINDS, kind_of_file
from sdg_transforms.samples.kinds.base import Item, SampleKind
from sdg_transforms.samples.kinds.image import PREVIEW_SIDE

MAX_FILES = 64
_SITE_FILES = 8


def write_preview(
    transforms: Sequence[Transform],
    files: list[Path],
    out: Path,
    seed: int = 0,
    overwrite: bool = False,
    site: Path | None = None,
) -> list[Path]:
    """Write the PNG `out`, which shows each file beside augmented copies, in a row per transform.

    For audio, also write a WAV file for each clip shown. `site` is a folder of data from the target
    domain: a last row shows some of its files unchanged, for comparison. Return the paths written.
    """
    if out.suffix.lower() != ".png" or out.is_dir():
        raise ValueError(f"The preview is a PNG file, and {out} is not. Use --out preview.png.")
    if len(files) > MAX_FILES:
        raise ValueError(f"A preview shows up to {MAX_FILES} files, not {len(files)}. Pass fewer.")
    check_writable(out.parent)
    refuse_existing([out], overwrite)
    kind = KINDS[transforms[0].origin.modality]
    site_rows = [_site_row(site, kind)] if site else []
    rows: list[Row] = []
    outputs: dict[Path, bytes] = {}
    with seeded("preview", seed):
        for number, path in enumerate(files, 1):
            item = _read(path, kind)
            for transform in transforms:
                row, beside = preview_row(transform, item, path.name, keep_grey=True)
                rows.append(row)
                outputs |= {out.with_name(f"{out.stem}-{number}-{x}"): y for x, y in beside.items()}
    outputs = {out: grid_png(rows + site_rows)} | outputs
    refuse_existing(list(outputs), overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in outputs.items():
        write_atomically(path, content)
    return list(outputs)


def _site_row(folder: Path, kind: SampleKind) -> Row:
    """Build a preview row of up to 8 unaugmented files from the target domain's `folder`.

    They are taken at even steps through its images or clips, in any subfolder but those of masks.
    """
    if not folder.is_dir():
        raise NotADirectoryError(f"--site takes a folder of {kind.plural}, and {folder} is none.")
    paths = [
        x
        for x in media(folder, arrays=True)
        if kind_of_file(x, arrays=True) is kind
        and not set(x.relative_to(folder).as_posix().lower().split("/")) & set(MASK_FOLDERS)
    ]
    if not paths:
        raise ValueError(f"{folder} holds no {kind.plural}. Give --site another folder.")
    count, tiles = min(len(paths), _SITE_FILES), []
    for path in (paths[n * len(paths) // count] for n in range(count)):
        item = _read(path, kind)
        tiles.append(Tile(path.name[-18:], kind.pictures([kind.previewed(item)], item.rate)[0]))
    return Row(f"The new site, unchanged: {count} of {len(paths)} files", tiles)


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
