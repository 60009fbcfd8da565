"""SLNP's settings and presets. `docs/fitting.md` describes each."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.config import NonNegative, Positive, Share
from sdg_transforms.pretrain.settings import BatchSize, Count, Settings

_PAPER = {
    "mmd_weight": 1.0,
    "diversity_weight": 0.0,
    "content_weight": 0.0,
    "budget": 1.0,
    "multiscale": False,
    "level_spread": 0.0,
    "steps": 200,
}
_PAPER_IMAGES = _PAPER | {"levels": 15, "max_log_scale": 7.0}
_PAPER_AUDIO = _PAPER | {"levels": 3, "max_log_scale": 2.0, "sample_rate": 16000}


class SLNPSettings(Settings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "quick": {"levels": 2, "steps": 10},
        "paper-pacs": _PAPER_IMAGES
        | {"noise_weight": 1.0, "alpha": 0.05, "size": 224, "batch_size": 32},
        "paper-cifar": _PAPER_IMAGES
        | {"noise_weight": 0.1, "alpha": 0.1, "size": 32, "batch_size": 128},
        "paper-tau": _PAPER_AUDIO
        | {"noise_weight": 0.01, "alpha": 1.0, "clip_seconds": 10.0, "batch_size": 100},
    }

    levels: config.Levels = 4
    steps: Count = 80
    batch_size: BatchSize = 16
    learning_rate: Positive = 0.005
    budget: Positive = 0.75
    train_flow: bool = True

    noise_weight: NonNegative = 0.01
    mmd_weight: NonNegative = 1.0
    diversity_weight: NonNegative = 0.3
    content_weight: NonNegative = 10.0

    layers: config.Layers = 4
    width: config.Width = 8
    max_log_scale: config.LogScale = 1.0
    alpha: config.Factor = 0.1
    bound: config.Factor = 1.0
    multiscale: bool = True
    min_blend: Share = 0.7

    size: config.ImageSize | None = None
    sample_rate: config.SampleRate | None = None
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    level_spread: config.Amount | None = None
