"""GEADA's frozen style generator as a transform."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.tensors import send
from sdg_transforms.checkpoint.config import LightArchitecture, StyleModArchitecture
from sdg_transforms.geada.generator import Request, StyleGenerator
from sdg_transforms.geada.light import prior
from sdg_transforms.geada.light.generator import LightGenerator, LightStyler, compiled_kernel
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.transform import AppearanceTransform, Params

#: With `keep_zeros`, views stay above this, so that no subject turns as black as its background.
_ABOVE_BACKGROUND = 0.2


class StyleModAugment(AppearanceTransform):
    """Give each image a random style: other colours, tones and texture, with no pixel moved.

    Create the transform with `from_pretrained`, or by fitting it on your data.

    Args:
        drawings: The probability of a sketch or cartoon. By default, images with a `value_range`
            get none. Volumes never do, nor images that come with masks, boxes or keypoints.
        inversion: The probability of a negative, among the results that are not drawings.
        effects: Factors from 0 to 1 on "colour", "tone", "texture" and "shading".
        **options: `p`, the probability that a sample changes. `strength`, from no change (0) to
            wilder styles (10). `value_range`, (low, high) or "auto". `spatial_dims`, 3 for volumes.
            `keys` and `masks`, the dict keys or positions of those items. `mean` and `std`, of a
            `Normalize` that comes first. `keep_zeros`, to leave every exact zero at zero.
    """

    kind = "stylemod"

    def __init__(
        self,
        *,
        drawings: float | None = None,
        inversion: float | None = None,
        effects: Mapping[str, float] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        generator: Any = self.weights.network
        light, self._code_size = isinstance(generator, LightGenerator), generator.code_size
        self._effects = list(prior.GROUPS) if light else []
        self.drawings, self.inversion, self.effects = drawings, inversion, effects
        if light and compiled_kernel():  # Workers that are forked later inherit it.
            self._chunk = 2**19  # The kernel makes no large temporaries.

    @staticmethod
    def build_network(architecture: Any) -> LightGenerator | StyleGenerator:
        if isinstance(architecture, LightArchitecture):
            return LightGenerator(**{x: y for x, y in architecture if x not in ("kind", "design")})
        fields = {name: x for name, x in architecture if name != "kind"}
        extras = {name: fields.pop(name) for name in ("pen", "finishes", "subject", "scanner")}
        if all(x == StyleModArchitecture.model_fields[name].default for name, x in extras.items()):
            return StyleGenerator(**fields)
        from sdg_transforms.checkpoint.earlier.generator import EffectsGenerator

        return EffectsGenerator(**extras, **fields)

    def _sample_params(self, count: int) -> Params:
        return {"code": torch.randn(count, self._code_size, dtype=torch.float32)}

    def _augment(self, batch: ImageBatch, samples: Tensor, params: Params) -> Tensor:
        generator: Any = self.weights.network
        code, labelled = params["code"], "labelled" in params
        if not samples.is_cpu:
            generator, code = self.weights.on(samples.device), send(code, samples.device)
        drawings = 0.0 if self.drawings is None and self.value_range else self.drawings
        # Drawings are grey or RGB pictures, so they would destroy volumes and other channels.
        drawings = 0.0 if self.spatial_dims == 3 or batch.bands > 1 else drawings
        floor = 0.0 if labelled or self.value_range or self.strength > 1 else None
        floor = _ABOVE_BACKGROUND if self.keep_zeros else floor
        request = Request(
            self.strength, drawings, self.inversion, labelled, batch.slices, self.effects, floor
        )
        if isinstance(generator, StyleGenerator):
            styler = generator.styler(samples.shape[-2:], batch.for_each_image(code), request)
            return batch.map(styler, samples)
        code = code if batch.bands == 1 else code.repeat_interleave(batch.bands, dim=0)
        return batch.map(LightStyler(generator, code, request, samples), samples)

    def _examples(self, sample: Tensor) -> dict[str, Tensor]:
        full, views = self.strength, {}
        for draw in range(1, 8):
            self.strength = full * min(draw / 4, 1)
            views[f"{draw}: strength {self.strength:.2g}"] = self(sample)
        return views
