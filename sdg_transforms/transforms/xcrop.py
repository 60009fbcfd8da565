"""GEADA's saliency-guided crop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchvision.transforms.v2 import InterpolationMode

from sdg_transforms._core.messages import name_some, unknown, warn
from sdg_transforms._core.options import PerChannel, integer, interval
from sdg_transforms.checkpoint.config import XCropArchitecture
from sdg_transforms.checkpoint.folder import SavedNetwork
from sdg_transforms.data.manifests import Columns
from sdg_transforms.nn.ops.devices import no_autocast, send
from sdg_transforms.nn.xcrop.batched import resized_crops
from sdg_transforms.nn.xcrop.boxes import draw_boxes, place_boxes, sample_one_box, sample_sizes
from sdg_transforms.nn.xcrop.maps import StoredMaps
from sdg_transforms.nn.xcrop.patches import draw_patches, patch_probabilities
from sdg_transforms.nn.xcrop.saliency import ImageClassifier
from sdg_transforms.nn.xcrop.scorer import CropScorer, SubjectScorer
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds.base import InputOptions
from sdg_transforms.samples.kinds.image_axes import Axes
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.roles import Role
from sdg_transforms.samples.values import saturated
from sdg_transforms.transforms.base import FrozenTransform, Keys, Params, ValueRange, is_plain
from sdg_transforms.transforms.crop.applying import (
    crop_annotation,
    crop_image,
    crop_mask,
    interpolation_mode,
)
from sdg_transforms.transforms.crop.fingerprints import fingerprints
from sdg_transforms.transforms.crop.map_images import Data, snapshot
from sdg_transforms.transforms.crop.map_making import MapMaker
from sdg_transforms.transforms.crop.sources import (
    classifier_saliency,
    given_saliency,
    scorer_probabilities,
)
from sdg_transforms.transforms.weights import Weights


class XCrop(FrozenTransform):
    """A `RandomResizedCrop` that tends to centre its crops on the image's subject.

    The centre is sampled from a saliency map, which scores how much each region matters. The map
    comes from one of three sources, and only the first needs weights:

    - `crop(image)`: a map stored by `for_dataset`, or a network loaded by `from_pretrained`;
    - `crop(images, classifier=model, labels=labels, augment=style)`: the true class's gradient,
      averaged over augmented copies of the images if `augment` is given;
    - `crop(image, saliency=map)`: a non-negative map (h, w), or one for each sample.

    Args:
        size, scale, ratio, interpolation, antialias: As in `RandomResizedCrop`.
        p: The probability that a sample is cropped. Otherwise the whole image is resized.
        strength: Moves the box from the whole image (0) to the sampled one (1 or more).
        mean, std: The arguments of a `Normalize` that comes before this transform, if any.
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own range. The default is the dtype's.
        spatial_dims: 3 for volumes, whose slices are all cropped alike.
    """

    kind = "xcrop"
    _maker = MapMaker()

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
        self.interpolation = interpolation_mode(interpolation)
        self.antialias = bool(antialias)
        if self._maps is not None:
            self._maps.share_memory()

    @classmethod
    def for_dataset(
        cls,
        data: Data,
        classifier: ImageClassifier | None = None,
        *,
        size: int | Sequence[int] = 224,
        augment: Callable[[Tensor], Tensor] | None = None,
        columns: Columns | None = None,
        batch_size: int = 32,
        device: str | torch.device | None = None,
        workers: int = 0,
        progress: bool = True,
        **options: Any,
    ) -> Self:
        """Compute a saliency map for each image of `data`, and return a crop that follows them.

        The crop recognises an image by its pixels, so it goes first in the pipeline.

        Args:
            data: A folder, a manifest (a table of files), or a `Dataset` without random transforms.
            classifier: A model or function from a float batch at `size` to logits. A map is then
                its gradient for the image's label. By default, a map is the last feature map of a
                pretrained ResNet-18, which needs no labels.
            size: The crop's output size.
            augment: If given, the gradient is averaged over copies of each batch that it augments.
            columns: The names of a manifest's columns, where they are not the default ones.
            batch_size: Images in each pass through the network.
            device: By default a GPU if there is one. A module given as `classifier` is not moved.
            workers: Processes that read the images.
            progress: Show a bar on standard error.
            **options: `scale`, `ratio` and the other options of `XCrop`.
        """
        if strays := options.keys() - set(cls._option_names()):
            valid = [*cls._option_names(), "batch_size", "device", "workers", "progress"]
            raise TypeError(unknown("XCrop option", min(strays), valid))
        bare = cls(size, **options)
        batch_size, workers = integer("batch_size", batch_size, 1), integer("workers", workers, 0)
        maker = MapMaker(
            snapshot(data), classifier, augment, columns, batch_size, device, workers, progress
        )
        crop = cls(size, weights=maker.weights(bare._find_image, bare.size), **options)
        crop._maker = maker
        return crop

    def refresh(self, classifier: ImageClassifier | None = None, data: Data | None = None) -> None:
        """Recompute the saliency maps that `for_dataset` stored, for example between epochs.

        DataLoader workers that are already running see the new maps. A loaded or unpickled crop
        needs its `data` again, and its `classifier` if the maps came from one.

        Args:
            classifier: By default the one that was last given, with its present weights.
            data: By default the data that was last given.
        """
        maker = replace(
            self._maker,
            classifier=self._maker.classifier if classifier is None else classifier,
            data=self._maker.data if data is None else snapshot(data),
        )
        if self._maps is None:
            raise ValueError("Only a crop from XCrop.for_dataset has maps to refresh.")
        if maker.data is None or (maker.classifier is None and not self.origin.pretrained_network):
            raise ValueError(
                "A loaded or copied crop keeps neither its data nor its classifier. Call "
                "refresh(classifier, data)."
            )
        self._maps.update(*maker.compute(self._find_image, self.size))
        self._maker = maker

    @staticmethod
    def build_network(architecture: XCropArchitecture) -> nn.Module:
        if architecture.images:
            return StoredMaps(architecture.images, architecture.grid)
        scorer = SubjectScorer if architecture.subject else CropScorer
        return scorer(architecture.width, architecture.grid, architecture.temperature)

    def forward(self, *inputs: Any, **source: Any) -> Any:
        at_once = is_plain(inputs) and inputs[0].ndim == 4 and self.spatial_dims == 2 and not source
        at_once = at_once and self._maps is None  # A fingerprint is read on the host.
        if at_once and self.interpolation is InterpolationMode.BILINEAR and inputs[0].numel():
            if torch.compiler.is_compiling():
                torch._dynamo.mark_static(inputs[0])
                return self._cropped_at_once(inputs[0])
            if not inputs[0].is_cpu:
                self._check(ImageBatch(inputs[0], self._input_options))
                return self._cropped_at_once(inputs[0])
        return self.views(inputs[0] if len(inputs) == 1 else inputs, 1, **source)[0]

    def views(self, sample: Any, count: int, **source: Any) -> list[Any]:
        """Return `count` random crops of a sample or batch, each around a different place.

        The image is divided into a grid, and no two crops are centred in the same cell. `source`
        takes `saliency`, or `classifier`, `labels` and `augment`, as `probabilities` does.
        """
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

        return [
            call.map(partial(cropped, params=x)) for x in self._sample_boxes(image, count, source)
        ]

    def make_params(self, flat_inputs: list[Any], **source: Any) -> Params:
        """Draw a random crop for each sample of the first image in `flat_inputs`.

        In the result, "boxes", (..., 4), holds top, left, height and width as fractions of the
        image's sides. "patch" is the cell of the saliency grid that was drawn for each centre,
        counted row by row. `source` takes the keyword arguments of `probabilities`.
        """
        return self._sample_boxes(self._flat_call(flat_inputs).having(Role.SAMPLE)[0], 1, source)[0]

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
        """Compute, for each cell of a grid over `image`, the probability of centring a crop there.

        The result is (..., grid, grid), on the CPU. It follows `saliency`, a non-negative map
        (h, w) or one for each sample; or the gradient of `classifier` for the classes `labels`,
        averaged over copies of the image that `augment` makes; or else this crop's own weights.
        """
        if classifier is None and (labels is not None or augment is not None):
            raise ValueError("labels= and augment= go with classifier=.")
        if classifier is None and saliency is None and self._maps is not None:
            maps, options = self._maps, self._options_for(image)
            rows = [maps.look_up(key) for key in fingerprints(image, options)]
            shape = (*Axes.of(image, options).leading, maps.grid, maps.grid)
            weights = torch.tensor(rows, dtype=torch.float32).view(shape)
            return weights / weights.sum((-2, -1), keepdim=True)
        batch = ImageBatch(image, self._options_for(image))
        leading = batch.axes.leading
        if classifier is not None:
            if saliency is not None:
                raise ValueError("Give saliency= or classifier=, not both.")
            saliency = classifier_saliency(image, classifier, labels, augment)
        if saliency is None:
            self._check(batch)
            with torch.inference_mode():
                flat = scorer_probabilities(self.weights, batch)
            flat = flat.clone()
        else:
            fields = {"grid", "quantile", "temperature"}
            fitted = self._weights.architecture.model_dump(include=fields) if self._weights else {}
            flat = patch_probabilities(given_saliency(saliency, math.prod(leading)), **fitted)
        grid = math.isqrt(flat.shape[1])
        return flat.cpu().reshape(*leading, grid, grid)

    @property
    def _maps(self) -> StoredMaps | None:
        network = self._weights.network if self._weights else None
        return network if isinstance(network, StoredMaps) else None

    def _find_image(self, entry: Any) -> tuple[Any, InputOptions]:
        image = self._call((entry,)).having(Role.SAMPLE)[0]
        return image, self._options_for(image)

    def _needs_weights(self) -> ValueError:
        return ValueError(
            'This needs weights: use XCrop.for_dataset(data) or XCrop.from_pretrained("photos").'
        )

    def _parts(self) -> list[SavedNetwork]:
        if self._maps is None:
            return super()._parts()
        # The card's preview shows a bundled photo, whose lack of a map deserves no warning.
        warned = self._maps.warned.numpy()
        before, warned[...] = warned.copy(), True
        try:
            return super()._parts()
        finally:
            warned[...] = before

    def _options_for(self, image: Any) -> InputOptions:
        """Return the options that describe `image`, and for a volume set its slice axis in them.

        That is the first spatial axis, or the last in a MONAI tensor.
        """
        if self.spatial_dims == 2:
            return self._input_options
        return replace(self._input_options, slice_axis=-1 if hasattr(image, "affine") else -3)

    def _cropped_at_once(self, images: Tensor) -> Tensor:
        """Crop a batch (B, C, H, W) without synchronising, for a GPU or `torch.compile`."""
        batch, (height, width) = ImageBatch(images, self._input_options), images.shape[2:]
        with torch.no_grad():
            probabilities = scorer_probabilities(self.weights, batch).clamp(min=1e-30)
        # Sample as `draw_patches` does, by an exponential race, which does not synchronise.
        race = torch.empty(probabilities.shape, dtype=torch.float32).exponential_()
        patches = (probabilities / send(race, images.device)).argmax(1)
        sizes = sample_sizes(len(images), width / height, self.scale, self.ratio)
        boxes = place_boxes(patches, self.weights.architecture.grid, sizes)
        exact = images if images.dtype == torch.float64 else images.float()
        with no_autocast(images.device):
            crops = resized_crops(exact, self._moderated(boxes), self.size, self.antialias)
        return container_of(images).from_tensor(saturated(crops, images.dtype), images)

    def _moderated(self, boxes: Tensor) -> Tensor:
        """Move crop `boxes`, (..., 4), towards the whole image, as `p` and `strength` ask.

        A box becomes the whole image with probability 1 − `p`. A `strength` below 1 moves the other
        boxes part of the way.
        """
        applied = torch.rand(boxes.shape[:-1], dtype=torch.float32) < self.p
        if min(self.p, self.strength) == 1:
            return boxes
        whole = send(torch.tensor([0.0, 0.0, 1.0, 1.0], dtype=torch.float32), boxes.device)
        weight = send(applied, boxes.device)[..., None] * min(self.strength, 1)
        return whole + weight * (boxes - whole)

    def _sample_boxes(self, image: Any, count: int, source: dict[str, Any]) -> list[Params]:
        options = self._options_for(image)
        axes = Axes.checked(image, options)
        height, width = axes.plane
        if count == 1 and not (source or axes.leading) and (maps := self._maps) is not None:
            weights = maps.look_up(fingerprints(image, options, axes)[0])
            patch, box = sample_one_box(weights, maps.grid, width / height, self.scale, self.ratio)
            boxes = torch.tensor(box, dtype=torch.float32)
            boxes = boxes if min(self.p, self.strength) == 1 else self._moderated(boxes)
            return [{"boxes": boxes, "patch": torch.tensor(patch)}]
        probabilities = self.probabilities(image, **source)
        *leading, _, grid = probabilities.shape
        patches = draw_patches(probabilities.reshape(-1, grid**2), count).T.reshape(count, *leading)
        boxes = self._moderated(draw_boxes(patches, grid, width / height, self.scale, self.ratio))
        return [{"boxes": boxes[view], "patch": patches[view]} for view in range(count)]

    def _options(self) -> dict[str, Any]:
        pairs = {name: list(getattr(self, name)) for name in ("scale", "ratio")}
        size = list(self.size) if isinstance(self.size, Sequence) else self.size
        mode = interpolation_mode(self.interpolation).value
        return super()._options() | pairs | {"size": size, "interpolation": mode}
