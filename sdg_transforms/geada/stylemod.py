"""GEADA's frozen style generator as a transform."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.devices import send
from sdg_transforms._core.options import PerChannel, effect_factors, number
from sdg_transforms.checkpoint.config import LightArchitecture, StyleModArchitecture
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.geada.generator import StyleGenerator
from sdg_transforms.geada.light import prior
from sdg_transforms.geada.light.generator import LightGenerator, LightStyler, compiled_kernel
from sdg_transforms.geada.request import Request
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.transform import AppearanceTransform, Keys, Params, ValueRange

#: With `keep_zeros`, views stay above this, so that no subject turns as black as its background.
_ABOVE_BACKGROUND = 0.2


class StyleModAugment(AppearanceTransform):
    """Give each image a random style: other colours, tones and texture, with no pixel moved.

    Create the transform with `from_pretrained`, or by fitting it on your data.

    Args:
        p: The probability that a sample is transformed.
        strength: How far to move from the input (0) to the styled image (1). Up to 10, the light
            generator then draws wilder styles.
        mean, std: The arguments of a `Normalize` that comes before this transform, if any.
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own range. The default is the dtype's.
        spatial_dims: 3 for volumes.
        keep_zeros: Leave every value that is exactly zero in the input at zero.
        drawings: The probability of a sketch or cartoon. By default, images with a `value_range`
            get none. Volumes never do, nor images that come with masks, boxes or keypoints.
        inversion: The probability of a negative, among the results that are not drawings.
        effects: Factors from 0 to 1 on "colour", "tone", "texture" and "shading".
    """

    kind = "stylemod"

    def __init__(
        self,
        *,
        weights: Weights[Any] | None = None,
        p: float = 1.0,
        strength: float = 1.0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        keys: Keys | None = None,
        masks: Keys | None = None,
        value_range: ValueRange | None = None,
        spatial_dims: int = 2,
        drawings: float | None = None,
        inversion: float | None = None,
        keep_zeros: bool = False,
        effects: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(
            weights, p, strength, keys, masks, value_range, spatial_dims, mean, std, keep_zeros
        )
        generator: Any = self.weights.network
        light, self._code_size = isinstance(generator, LightGenerator), generator.code_size
        self.drawings = None if drawings is None else number("drawings", drawings, 0, 1)
        self.inversion = None if inversion is None else number("inversion", inversion, 0, 1)
        self.effects = effect_factors(effects, list(prior.GROUPS) if light else [])
        if light and compiled_kernel():  # Workers that are forked later inherit it.
            self._chunk = 2**19  # The kernel makes no large temporaries.

    @staticmethod
    def build_network(
        architecture: LightArchitecture | StyleModArchitecture,
    ) -> LightGenerator | StyleGenerator:
        if isinstance(architecture, LightArchitecture):
            return LightGenerator(
                architecture.drawings, architecture.inversion, architecture.mixture
            )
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
