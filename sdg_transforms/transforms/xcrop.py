"""GEADA's saliency-guided crop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms.v2 import InterpolationMode

from sdg_transforms._core.messages import name_some, unknown, warn
from sdg_transforms._core.options import PerChannel, integer, interval
from sdg_transforms.checkpoint.config import XCropArchitecture
from sdg_transforms.nn.ops.precision import no_autocast
from sdg_transforms.nn.ops.transfers import send
from sdg_transforms.nn.xcrop.batched import draw_boxes_batched, resized_crops
from sdg_transforms.nn.xcrop.boxes import draw_boxes
from sdg_transforms.nn.xcrop.patches import draw_patches, patch_probabilities
from sdg_transforms.nn.xcrop.saliency import ImageClassifier
from sdg_transforms.nn.xcrop.scorer import CropScorer, SubjectScorer, thinned, thumbnail
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds.base import InputOptions
from sdg_transforms.samples.kinds.image_axes import Axes
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.roles import Role
from sdg_transforms.samples.values import saturated, to_float
from sdg_transforms.transforms.base import FrozenTransform, Keys, Params, ValueRange, is_plain
from sdg_transforms.transforms.cropping import crop_annotation, crop_image, crop_mask
from sdg_transforms.transforms.saliency_sources import classifier_saliency, given_saliency
from sdg_transforms.transforms.weights import Weights

_PIL_CODES = {0: "nearest-exact", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


class XCrop(FrozenTransform):
    """`RandomResizedCrop` with its centre drawn where the subject is.

    Saliency comes from one of three sources, and only the first needs weights:

    - `crop(image)`: the fitted scorer;
    - `crop(images, classifier=model, labels=labels, augment=style)`: the true class's gradient,
      averaged over views that `augment` makes, or of the images alone without it;
    - `crop(image, saliency=map)`: a non-negative map (h, w), or one for each sample.

    Args:
        size, scale, ratio, interpolation, antialias: As in `RandomResizedCrop`.
        p: The probability that a sample is cropped. The others are resized whole.
        strength: Moves the box from the whole image (0) to the drawn one (1 or more).
        mean, std: Those of a `Normalize` that comes before this transform.
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own, where it is not the dtype's.
        spatial_dims: 3 for volumes, whose slices are all cropped alike.
    """

    kind = "xcrop"

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
        *,
        weights: Weights[XCropArchitecture] | None = None,
        p: float = 1.0,
        strength: float = 1.0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        keys: Keys | None = None,
        masks: Keys | None = None,
        value_range: ValueRange | None = None,
        spatial_dims: int = 2,
    ) -> None:
        super().__init__(weights, p, strength, mean, std, keys, masks, value_range, spatial_dims)
        sides = list(size) if isinstance(size, Sequence) else [size]
        if len(sides) not in (1, 2):
            raise ValueError(f"size is one number or (height, width), not {size!r}.")
        self.size = tuple(integer("size", side, 1, 16384) for side in (sides[0], sides[-1]))
        self.scale = interval("scale", scale)
        self.ratio = interval("ratio", ratio)
        self.interpolation = _interpolation(interpolation)
        self.antialias = bool(antialias)

    @staticmethod
    def build_network(architecture: XCropArchitecture) -> nn.Module:
        scorer = SubjectScorer if architecture.subject else CropScorer
        return scorer(architecture.width, architecture.grid, architecture.temperature)

    def forward(self, *inputs: Any, **source: Any) -> Any:
        at_once = is_plain(inputs) and inputs[0].ndim == 4 and self.spatial_dims == 2 and not source
        if at_once and self.interpolation is InterpolationMode.BILINEAR and inputs[0].numel():
            if torch.compiler.is_compiling():
                torch._dynamo.mark_static(inputs[0])
                return self._cropped_at_once(inputs[0])
            if not inputs[0].is_cpu:
                self._check(ImageBatch(inputs[0], self._input_options))
                return self._cropped_at_once(inputs[0])
        return self.views(inputs[0] if len(inputs) == 1 else inputs, 1, **source)[0]

    def views(self, sample: Any, count: int, **source: Any) -> list[Any]:
        """`count` crops of one sample or batch, each centred in a different patch."""
        count, call = integer("count", count, 1), self._call((sample,))
        if unplaced := call.unplaced():
            warn(
                f"XCrop did not move {name_some(unplaced)}, which no longer match(es) the image. "
                "Name masks with masks=, and wrap boxes and keypoints in tv_tensors."
            )
        image = call.having(Role.SAMPLE)[0]

        def cropped(value: Any, role: Role, params: Params) -> Any:
            if role is Role.MASK:
                axes = Axes.of(image, self._options_for(image))
                return crop_mask(value, axes, params["boxes"], list(self.size))
            return value if role is Role.OTHER else self.transform(value, params)

        return [call.map(partial(cropped, params=x)) for x in self._draw(image, count, source)]

    def make_params(self, flat_inputs: list[Any], **source: Any) -> Params:
        """`boxes`, (..., 4) in shares of the image, with the `patch` that each was drawn in."""
        return self._draw(self._flat_call(flat_inputs).having(Role.SAMPLE)[0], 1, source)[0]

    def transform(self, inpt: Any, params: Params) -> Any:
        boxes, size = params["boxes"], list(self.size)
        if declared_role(inpt) in (Role.MASK, Role.COORDINATES):
            return crop_annotation(inpt, boxes, size)
        axes = Axes.checked(inpt, self._options_for(inpt))
        return crop_image(inpt, axes, boxes, size, self.interpolation, self.antialias)

    def probabilities(
        self,
        image: Any,
        *,
        saliency: Tensor | None = None,
        classifier: ImageClassifier | None = None,
        labels: Tensor | None = None,
        augment: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Each patch's chance to hold the crop's centre: (..., grid, grid), on the CPU."""
        batch = ImageBatch(image, self._options_for(image))
        leading = batch.axes.leading
        if classifier is None and (labels is not None or augment is not None):
            raise ValueError("labels= and augment= go with classifier=.")
        if classifier is not None:
            if saliency is not None:
                raise ValueError("Give saliency= or classifier=, not both.")
            saliency = classifier_saliency(image, classifier, labels, augment)
        if saliency is None:
            self._check(batch)
            with torch.inference_mode():
                flat = self._score(batch)
            flat = flat.clone()
        else:
            fields = {"grid", "quantile", "temperature"}
            fitted = self._weights.architecture.model_dump(include=fields) if self._weights else {}
            flat = patch_probabilities(given_saliency(saliency, math.prod(leading)), **fitted)
        grid = math.isqrt(flat.shape[1])
        return flat.cpu().reshape(*leading, grid, grid)

    def _options_for(self, image: Any) -> InputOptions:
        """A volume's slices lie where its library has them, whatever its shape."""
        if self.spatial_dims == 2:
            return self._input_options
        return replace(
            self._input_options, slice_axis=-1 if container_of(image).slices_last(image) else -3
        )

    def _cropped_at_once(self, images: Tensor) -> Tensor:
        batch, (height, width) = ImageBatch(images, self._input_options), images.shape[2:]
        grid = self.weights.architecture.grid
        with torch.no_grad():
            boxes = draw_boxes_batched(
                self._score(batch), grid, width / height, self.scale, self.ratio
            )
        exact = images if images.dtype == torch.float64 else images.float()
        with no_autocast(images.device):
            crops = resized_crops(exact, self._moderated(boxes), self.size, self.antialias)
        return container_of(images).from_tensor(saturated(crops, images.dtype), images)

    def _moderated(self, boxes: Tensor) -> Tensor:
        """Under `p` and `strength`."""
        applied = torch.rand(boxes.shape[:-1], dtype=torch.float32) < self.p
        if min(self.p, self.strength) == 1:
            return boxes
        whole = send(torch.tensor([0.0, 0.0, 1.0, 1.0], dtype=torch.float32), boxes.device)
        return whole + send(applied, boxes.device)[..., None] * min(self.strength, 1) * (
            boxes - whole
        )

    def _score(self, batch: ImageBatch) -> Tensor:
        architecture = self.weights.architecture
        if not batch.samples.numel():
            return torch.ones(len(batch.samples), architecture.grid**2).softmax(1)
        frames, scaling = (
            batch.samples[:, batch.samples.shape[1] // 2],
            batch.scaling(batch.samples),
        )
        with no_autocast(frames.device):
            if (
                frames.dtype == torch.uint8
                and frames.is_cpu
                and scaling.low is None
                and not torch.compiler.is_compiling()
            ):
                small = to_float(thumbnail(frames, architecture.thumbnail))
            else:
                thin = thinned(frames, architecture.thumbnail)[:, None]
                small = thumbnail(scaling.to_float(thin)[:, 0], architecture.thumbnail)
            small = (
                small if small.shape[1] == 3 else small.mean(1, keepdim=True).expand(-1, 3, -1, -1)
            )
            return self.weights.on(frames.device)(small).softmax(1)

    def _draw(self, image: Any, count: int, source: dict[str, Any]) -> list[Params]:
        probabilities = self.probabilities(image, **source)
        *leading, _, grid = probabilities.shape
        height, width = Axes.of(image, self._options_for(image)).plane
        patches = draw_patches(probabilities.reshape(-1, grid**2), count).T.reshape(count, *leading)
        boxes = self._moderated(draw_boxes(patches, grid, width / height, self.scale, self.ratio))
        return [{"boxes": boxes[view], "patch": patches[view]} for view in range(count)]

    def _options(self) -> dict[str, Any]:
        pairs = {name: list(getattr(self, name)) for name in ("scale", "ratio")}
        size = list(self.size) if isinstance(self.size, Sequence) else self.size
        mode = _interpolation(self.interpolation).value
        return super()._options() | pairs | {"size": size, "interpolation": mode}


def _interpolation(value: InterpolationMode | str | int) -> InterpolationMode:
    if isinstance(value, InterpolationMode):
        return value
    name = _PIL_CODES.get(value) if isinstance(value, int) else value
    modes = {mode.value: mode for mode in InterpolationMode}
    if not isinstance(name, str) or name not in modes:
        raise ValueError(unknown("interpolation", str(value), modes))
    return modes[name]
