"""A preview of any checkpoint on a user's own files."""

import io
from pathlib import Path

import soundfile
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._messages import unknown
from sdg_transforms._random import seeded
from sdg_transforms.checkpoint.files import check_writable, refuse_existing, write_atomically
from sdg_transforms.checkpoint.source import open_checkpoint
from sdg_transforms.data.items import Item, read_file
from sdg_transforms.preview.grid import Row, grid_png
from sdg_transforms.transforms.base import FrozenTransform
from sdg_transforms.transforms.previews import audio_row, image_row
from sdg_transforms.transforms.slnp import SLNPAugment
from sdg_transforms.transforms.stylemod import StyleModAugment
from sdg_transforms.transforms.xcrop import XCrop

MAX_FILES = 64
_CLASSES = {cls.kind: cls for cls in (SLNPAugment, StyleModAugment, XCrop)}
_MOST_PIXELS_A_SIDE = 256
_MOST_SECONDS = 30


def write_preview(
    weights: str,
    files: list[Path],
    out: Path,
    only: str | None = None,
    revision: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> list[Path]:
    """One row for each file and transform, and for audio a WAV for each tile. Returns the paths."""
    if out.suffix.lower() != ".png" or out.is_dir():
        raise ValueError(f"The preview is a PNG file, and {out} is not. Use --out preview.png.")
    if len(files) > MAX_FILES:
        raise ValueError(f"A preview shows up to {MAX_FILES} files, not {len(files)}. Pass fewer.")
    if only is not None and only not in _CLASSES:
        raise ValueError(unknown("transform", only, _CLASSES))
    check_writable(out.parent)
    refuse_existing([out], overwrite)
    kinds = [only] if only else [p.kind for p in open_checkpoint(weights, revision).config.parts]
    transforms = [
        cls.from_pretrained(weights, revision=revision)
        for kind, cls in _CLASSES.items()
        if kind in kinds
    ]
    rows: list[Row] = []
    outputs: dict[Path, bytes] = {}
    with seeded("preview", seed):
        for number, path in enumerate(files, 1):
            if path.is_dir():
                raise IsADirectoryError(f"{path} is a folder. Give image or audio files from it.")
            if not path.is_file():
                raise FileNotFoundError(f"No such file: {path}. Give image or audio files.")
            item = read_file(path, _MOST_PIXELS_A_SIDE)
            for transform in transforms:
                row, sounds = _row(transform, item, path)
                rows.append(row)
                for label, wav in sounds.items():
                    outputs[out.with_name(f"{out.stem}-{number}-{label}.wav")] = wav
    outputs = {out: grid_png(rows)} | outputs
    refuse_existing(list(outputs), overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in outputs.items():
        write_atomically(path, content)
    return list(outputs)


def _row(transform: FrozenTransform, item: Item, path: Path) -> tuple[Row, dict[str, bytes]]:
    if bool(item.rate) != bool(transform.origin.sample_rate):
        has, needs = ("audio", "images") if item.rate else ("an image", "audio")
        raise ValueError(f"{path} is {has}, and these weights are for {needs}. Pass other files.")
    if isinstance(transform, SLNPAugment) and item.rate:
        waveform = item.content[:, : _MOST_SECONDS * item.rate]
        row, clips = audio_row(transform, waveform, item.rate, path.name)
        # One factor for all, so that nothing clips and the levels stay comparable.
        peak = max(1.0, *(clip.abs().max().item() for clip in clips.values()))
        names = (label.split(" of ")[0].replace(" ", "") for label in clips)
        wavs = (_wav(clip / peak, item.rate) for clip in clips.values())
        return row, dict(zip(names, wavs, strict=True))
    image = item.content
    if max(image.shape[-2:]) > _MOST_PIXELS_A_SIDE:
        scale = _MOST_PIXELS_A_SIDE / max(image.shape[-2:])
        image = tvf.resize(image, [max(round(side * scale), 1) for side in image.shape[-2:]])
    return image_row(transform, image, path.name), {}


def _wav(clip: Tensor, rate: int) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, clip.T.numpy(), rate, format="WAV")
    return buffer.getvalue()
