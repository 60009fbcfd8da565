"""Run the standard augmentations that a stored recipe may name, on whole samples."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import v2

from sdg_transforms._core.baselines import gain_and_noise, random_convolution, random_network
from sdg_transforms._core.imaging import random_affine
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.randomness import PrivateGenerator
from sdg_transforms.checkpoint.config import Step
from sdg_transforms.inputs.clips import ClipBatch
from sdg_transforms.inputs.strips import Rows, ThumbnailStyler
from sdg_transforms.transform import AppearanceTransform, Batch, Params


def _gin(batch: Tensor) -> Tensor:
    view = random_network(batch)
    field = F.interpolate(torch.rand(len(batch), 1, 4, 4), batch.shape[-2:], mode="bicubic")
    return view.lerp(random_network(batch), field.clamp(0, 1))


_JITTER, _TRIVIAL = v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.TrivialAugmentWide()
BASELINES: dict[str, Callable[[Tensor], Tensor]] = {
    "noise": lambda batch: batch + 0.1 * torch.randn(batch.shape),
    "colorjitter": lambda batch: torch.stack([_JITTER(x) for x in batch]),
    "randconv": random_convolution,
    "gin": _gin,
    "affine": random_affine,
    "trivialaugment": lambda x: torch.stack([*map(_TRIVIAL, (255 * x).round().byte())]) / 255,
    "gain-noise": gain_and_noise,
}
_MOVING = ("affine", "trivialaugment")


def weightless_step(step: Step, options: dict[str, Any]) -> "Weightless":
    if step.transform not in BASELINES:
        valid = ["slnp", "stylemod", *BASELINES]
        raise ValueError(unknown("transform in the recipe", step.transform, valid))
    if step.weights or step.options.keys() - {"p"}:
        raise ValueError(f"The recipe's {step.transform} takes the option p, and no other.")
    shared = {name: x for name, x in options.items() if name != "sample_rate"}
    return Weightless(step.transform, p=step.options.get("p", 1.0), **shared)


class Weightless(AppearanceTransform):
    """Apply the augmentation `name` of `BASELINES`, and clamp images to their value range."""

    kind = "weightless"

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(**options)
        self.keep_zeros &= name not in _MOVING
        self.name, self.modality = name, "audio" if name == "gain-noise" else "image"

    def _sample_params(self, count: int) -> Params:
        return {"seed": torch.randint(2**31, (count,))}

    def _draw(self, batch: Batch, known: Params) -> Params:
        if "labelled" in known and self.name in _MOVING:
            raise ValueError(
                f"This recipe's {self.name} moves pixels, and the call has masks, boxes or "
                "keypoints. Run tune again."
            )
        return super()._draw(batch, known)

    def _augment(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        def augment(x: Tensor, seed: int = int(params["seed"][0])) -> Tensor:
            with PrivateGenerator(seed):
                return BASELINES[self.name](x.cpu().contiguous()).to(x.device)

        if isinstance(batch, ClipBatch):
            return batch.map(augment, samples, params.get("span"))

        def render(images: Tensor, rows: Rows) -> Tensor:
            # Every frame and band of a sample gets the same seed, so that they change alike.
            frames = images.unflatten(0, (len(samples), -1)).unbind(1)
            return torch.stack([augment(x) for x in frames], dim=1).flatten(0, 1).clamp(0, 1)

        return batch.map(ThumbnailStyler(None, lambda _: render), samples)
