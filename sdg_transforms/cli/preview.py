"""Write a preview of transforms on a user's own files."""

import io
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.files import check_writable, refuse_existing, write_atomically
from sdg_transforms._core.messages import PLURALS
from sdg_transforms._core.previews import Row, grid_png, picture_row
from sdg_transforms._core.randomness import seeded
from sdg_transforms.data.dataset import as_rgb
from sdg_transforms.data.folders import media, modality_of
from sdg_transforms.data.items import read_file
from sdg_transforms.data.listing import MASK_FOLDERS
from sdg_transforms.transform import FrozenTransform

MAX_FILES, _SITE_FILES = 64, 8
#: A preview shows images at up to this side, and this many seconds of a recording.
_SIDE, _SECONDS = 256, 30


def write_preview(
    transforms: Sequence[FrozenTransform],
    files: list[Path],
    out: Path,
    seed: int,
    overwrite: bool,
    site: Path | None,
) -> list[Path]:
    """Write the PNG `out`, which shows each file beside augmented copies, in a row per transform.

    Clips also get WAV files, and a last row shows files of the folder `site`. Return the paths.
    """
    if out.suffix.lower() != ".png" or out.is_dir():
        raise ValueError(f"The preview is a PNG file, and {out} is not. Use --out preview.png.")
    if len(files) > MAX_FILES:
        raise ValueError(f"A preview shows up to {MAX_FILES} files, not {len(files)}. Pass fewer.")
    check_writable(out.parent)
    refuse_existing([out], overwrite)
    kind = transforms[0].modality
    site_rows = [_site_row(site, kind)] if site else []
    rows: list[Row] = []
    outputs: dict[Path, bytes] = {}
    with seeded("preview", seed):
        for number, path in enumerate(files, 1):
            sample, rate = _read(path, kind)
            for transform in transforms:
                views = transform._preview(sample, rate)
                rows.append(picture_row(f"{type(transform).__name__}: {path.name}", views, rate))
                beside = _wav_files(views, rate) if rate else {}
                outputs |= {out.with_name(f"{out.stem}-{number}-{x}"): y for x, y in beside.items()}
    outputs = {out: grid_png(rows + site_rows)} | outputs
    refuse_existing(list(outputs), overwrite)
    for path, content in outputs.items():
        write_atomically(path, content)
    return list(outputs)


def _site_row(folder: Path, kind: str) -> Row:
    if not folder.is_dir():
        raise NotADirectoryError(f"--site takes a folder of {PLURALS[kind]}, and {folder} is none.")
    masks = {x for x in folder.rglob("*") if x.name.lower() in MASK_FOLDERS}
    paths = [x for x in media(folder, arrays=True) if masks.isdisjoint(x.parents)]
    if not (paths := [x for x in paths if modality_of(x, arrays=True) == kind]):
        raise ValueError(f"{folder} holds no {PLURALS[kind]}. Give --site another folder.")
    count, tiles = min(len(paths), _SITE_FILES), dict[str, Tensor]()
    for number, path in enumerate((paths[n * len(paths) // count] for n in range(count)), 1):
        sample, rate = _read(path, kind)
        tiles |= picture_row("", {f"{number} {path.name[-16:]}": sample}, rate)[1]
    return f"The new site, unchanged: {count} of {len(paths)} files", tiles


def _read(path: Path, kind: str) -> tuple[Tensor, int | None]:
    if not path.is_file():
        fault = f"{path} is a folder" if path.is_dir() else f"No such file: {path}"
        raise FileNotFoundError(f"{fault}. Give image or audio files.")
    if modality_of(path) not in (None, kind):
        raise ValueError(f"These weights are for {PLURALS[kind]}. Pass such files, not {path}.")
    item = read_file(path, _SIDE, kind)
    if item.rate:
        return item.content[:, : _SECONDS * item.rate], item.rate
    sides = item.content.shape[-2:]
    scale = min(_SIDE / max(sides), 1)
    image = tvf.resize(item.content, [max(round(side * scale), 1) for side in sides])
    return image if len(image) == 1 else as_rgb(image), None


def _wav_files(clips: dict[str, Tensor], rate: int) -> dict[str, bytes]:
    """Encode captioned clips under one gain, so that their loudness stays comparable."""
    import soundfile  # Image users never load libsndfile.

    peak, files = max(1.0, *(clip.abs().max().item() for clip in clips.values())), {}
    for caption, clip in clips.items():
        soundfile.write(buffer := io.BytesIO(), (clip / peak).T.numpy(), rate, format="WAV")
        files[caption.split(" of ")[0].replace(" ", "") + ".wav"] = buffer.getvalue()
    return files
