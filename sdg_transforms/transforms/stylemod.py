"""GEADA's frozen style generator as a transform."""

from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.options import PerChannel, number
from sdg_transforms.checkpoint.config import LightArchitecture, StyleModArchitecture
from sdg_transforms.nn.light.generator import LightGenerator
from sdg_transforms.nn.ops.devices import send
from sdg_transforms.nn.ops.triples import ByTriples, for_each_image, rgb_shape
from sdg_transforms.nn.stylemod.generator import StyleGenerator
from sdg_transforms.nn.stylemod.styler import GeneratorStyler, Request
from sdg_transforms.samples.kinds.base import Batch
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import Keys, Params, ValueRange
from sdg_transforms.transforms.light_styler import LightStyler
from sdg_transforms.transforms.weights import Weights

Architecture = LightArchitecture | StyleModArchitecture
Generator = LightGenerator | StyleGenerator
#: The network that each kind of architecture record describes.
GENERATORS: dict[type, type[Generator]] = {
    LightArchitecture: LightGenerator,
    StyleModArchitecture: StyleGenerator,
}


class StyleModAugment(AppearanceTransform):
    """Give each image a random style: other colours, tones and texture, with no pixel moved.

    Create the transform with `from_pretrained`, or by fitting it on your data.

    Args:
        p: The probability that a sample is transformed.
        strength: How far to move from the input (0) to the styled image (1). Beyond 1, a
            view can come out blank.
        mean, std: The arguments of a `Normalize` that comes before this transform, if any.
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own range. The default is the dtype's.
        spatial_dims: 3 for volumes.
        keep_zeros: Leave every value that is exactly zero in the input at zero.
        drawings: The probability of a sketch or cartoon. Volumes get none, and neither do images
            that come with masks, boxes or keypoints.
        inversion: The probability of a negative, among the results that are not drawings.
    """

    kind = "stylemod"
    drawings: float | None = None
    inversion: float | None = None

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
    ) -> None:
        super().__init__(weights, p, strength, mean, std, keys, masks, value_range, spatial_dims)
        if weights is None:
            raise self._needs_weights()
        self.keep_zeros = bool(keep_zeros)
        self.drawings = None if drawings is None else number("drawings", drawings, 0, 1)
        self.inversion = None if inversion is None else number("inversion", inversion, 0, 1)

    @staticmethod
    def build_network(architecture: Architecture) -> Generator:
        fields = {name: x for name, x in architecture if name not in ("kind", "design")}
        return GENERATORS[type(architecture)](**fields)

    def _sample_params(self, count: int) -> dict[str, Tensor]:
        generator: Any = self.weights.network
        is_light = isinstance(generator, LightGenerator)
        length = generator.code_size if is_light else generator.code_length(self.drawings)
        return {"code": torch.randn(count, length, dtype=torch.float32)}

    def _given_labels(self, count: int) -> Params:
        return {"labelled": torch.ones(count, dtype=torch.bool)}

    def _computed(self, batch: Batch, samples: Tensor, params: Params) -> Tensor:
        assert isinstance(batch, ImageBatch)
        generator, code = self.weights.on(samples.device), send(params["code"], samples.device)
        labelled = "labelled" in params
        # Drawings are grey or RGB pictures, so they would destroy volumes and other channels.
        drawable = self.spatial_dims == 2 and samples.shape[2] in (1, 3)
        if isinstance(generator, LightGenerator):
            drawings = self.drawings if drawable and not labelled else 0.0
            light = LightStyler(generator, code, self.strength, drawings, self.inversion)
            return batch.map(light, samples)
        shape = rgb_shape(samples)
        request = Request(
            self.strength, self.drawings, self.inversion, labelled, batch.slices, drawable
        )
        styler = GeneratorStyler(generator, shape, for_each_image(code, shape), request)
        return batch.map(ByTriples(styler, samples.shape), samples)
