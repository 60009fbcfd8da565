"""GEADA's saliency-guided crop as a transform."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import tv_tensors
from torchvision.transforms.v2 import InterpolationMode

from sdg_transforms._core.devices import send
from sdg_transforms._core.messages import name_some, unknown
from sdg_transforms._core.numbers import to_float
from sdg_transforms._core.options import PerChannel, integer, interval
from sdg_transforms._core.pictures import heat
from sdg_transforms.checkpoint.config import XCropArchitecture
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.manifests import Columns
from sdg_transforms.geada.crop.applying import (
    crop_coordinates,
    crop_image,
    crop_mask,
    interpolation_mode,
)
from sdg_transforms.geada.crop.boxes import draw_boxes, draw_patches, pixel_box
from sdg_transforms.geada.crop.map_images import snapshot
from sdg_transforms.geada.crop.map_making import MapMaker
from sdg_transforms.geada.crop.maps import StoredMaps, centre_bump, fingerprints
from sdg_transforms.geada.crop.saliency import (
    ImageClassifier,
    classifier_saliency,
    given_saliency,
    patch_probabilities,
)
from sdg_transforms.geada.crop.scorer import CropScorer, scorer_probabilities
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.inputs.items import Call, Leaf
from sdg_transforms.inputs.naming import Role, describe_path
from sdg_transforms.inputs.ranges import InputOptions
from sdg_transforms.transform import FrozenTransform, Keys, Params, ValueRange

_BOX_COLOURS = {"cyan": (0, 1, 1), "green": (0, 1, 0), "white": (1, 1, 1), "blue": (0.2, 0.4, 1)}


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
        super().__init__(weights, p, strength, keys, masks, value_range, spatial_dims, mean, std)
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
        data: Any,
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
        if strays := options.keys() - cls._defaults().keys():
            valid = [*cls._defaults(), "batch_size", "device", "workers", "progress"]
            raise TypeError(unknown("XCrop option", min(strays), valid))
        bare = cls(size, **options)
        batch_size, workers = integer("batch_size", batch_size, 1), integer("workers", workers, 0)
        maker = MapMaker(
            snapshot(data), classifier, augment, columns, batch_size, device, workers, progress
        )
        crop = cls(size, weights=maker.weights(bare._find_image, bare.size), **options)
        crop._maker = maker
        return crop

    def refresh(self, classifier: ImageClassifier | None = None, data: Any = None) -> None:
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
        scorer: Any = CropScorer
        if architecture.subject:
            from sdg_transforms.checkpoint.earlier.finder import SubjectScorer as scorer
        return scorer(architecture.width, architecture.grid, architecture.temperature)

    def forward(self, *inputs: Any, **source: Any) -> Any:
        if torch.compiler.is_compiling() and len(inputs) == 1 and type(inputs[0]) is Tensor:
            torch._dynamo.mark_static(inputs[0])
            batch = self._batch(inputs[0])
            return self._cropped(batch, self._draw(batch, 1, source)[0]["boxes"])
        return self.views(inputs[0] if len(inputs) == 1 else inputs, 1, **source)[0]

    def views(self, sample: Any, count: int, **source: Any) -> list[Any]:
        """Return `count` random crops of a sample or batch, each around a different place.

        The image is divided into a grid, and no two crops are centred in the same cell. `source`
        takes `saliency`, or `classifier`, `labels` and `augment`, as `probabilities` does.
        """
        count, call = integer("count", count, 1), self._split([sample])
        batches = {x: self._batch(x.value) for x in call.samples}
        first, size = batches[call.samples[0]], list(self.size)
        call.find_masks(first.grid, len(first.samples))
        if first.channels > 4 and not (self.keys or first.slice_axis):
            call.refuse_masks_like(call.samples[0])
        _refuse_unmovable(call, first, bool(self.keys))

        def cropped(leaf: Leaf, boxes: Tensor) -> Any:
            if leaf.role is Role.SAMPLE:
                return self._cropped(batches[leaf], boxes)
            if leaf.role is Role.MASK:
                return crop_mask(leaf.value, boxes, size, first)
            return crop_coordinates(leaf.value, boxes, size)

        moved = [x for x in call.leaves if x.role is not Role.OTHER]
        draws = self._draw(first, count, source)
        return [
            call.put_back({x.path: cropped(x, params["boxes"]) for x in moved}) for params in draws
        ]

    def make_params(self, flat_inputs: list[Any], **source: Any) -> Params:
        """Draw a random crop for each sample of the first image in `flat_inputs`.

        In the result, "boxes", (..., 4), holds top, left, height and width as fractions of the
        image's sides. "patch" is the cell of the saliency grid that was drawn for each centre,
        counted row by row. `source` takes the keyword arguments of `probabilities`.
        """
        image = self._split(flat_inputs, by_keys=False).samples[0].value
        return {name: x.cpu() for name, x in self._draw(self._batch(image), 1, source)[0].items()}

    def transform(self, inpt: Any, params: Params) -> Any:
        if isinstance(inpt, tv_tensors.Mask):
            return crop_mask(inpt, params["boxes"], list(self.size))
        if isinstance(inpt, tv_tensors.TVTensor) and hasattr(inpt, "canvas_size"):
            return crop_coordinates(inpt, params["boxes"], list(self.size))
        return self._cropped(self._batch(inpt), params["boxes"])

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
        batch = self._batch(image)
        flat = self._probabilities(batch, saliency, classifier, labels, augment).cpu()
        return flat.view(*batch.leading, *[math.isqrt(flat.shape[1])] * 2)

    def _probabilities(
        self,
        batch: ImageBatch,
        saliency: Any = None,
        classifier: Any = None,
        labels: Any = None,
        augment: Any = None,
    ) -> Tensor:
        if classifier is None and (labels is not None or augment is not None):
            raise ValueError("labels= and augment= go with classifier=.")
        if classifier is not None:
            if saliency is not None:
                raise ValueError("Give saliency= or classifier=, not both.")
            saliency = classifier_saliency(batch.image, classifier, labels, augment)
        if saliency is not None:
            fields = {"grid", "quantile", "temperature"}
            fitted = self._weights.architecture.model_dump(include=fields) if self._weights else {}
            return patch_probabilities(given_saliency(saliency, len(batch.samples)), **fitted)
        architecture = self.weights.architecture
        if self._maps is not None or not len(batch.samples):
            rows = [self._maps.look_up(key) for key in fingerprints(batch)] if self._maps else []
            return F.normalize(
                torch.tensor(rows, dtype=torch.float32).view(-1, architecture.grid**2), p=1
            )
        self._check(batch)
        return scorer_probabilities(
            self.weights.on(batch.samples.device), architecture.thumbnail, batch
        )

    def _draw(self, batch: ImageBatch, count: int, source: dict[str, Any]) -> list[Params]:
        """Draw `count` boxes for each sample, moved towards the whole image by `p` and `strength`."""
        probabilities, (height, width) = (
            self._probabilities(batch, **source),
            batch.samples.shape[3:],
        )
        patches = draw_patches(probabilities, count).T.reshape(count, *batch.leading)
        boxes = draw_boxes(
            patches, math.isqrt(probabilities.shape[1]), width / height, self.scale, self.ratio
        )
        if min(self.p, self.strength) < 1:
            weight = (torch.rand(*patches.shape, 1, dtype=torch.float32) < self.p) * min(
                self.strength, 1
            )
            whole, weight = (
                send(x.float(), boxes.device) for x in (torch.tensor([0, 0, 1, 1]), weight)
            )
            boxes = whole.lerp(boxes, weight)
        return [{"boxes": boxes[view], "patch": patches[view]} for view in range(count)]

    def _cropped(self, batch: ImageBatch, boxes: Tensor) -> Any:
        return crop_image(batch, boxes, list(self.size), self.interpolation, self.antialias)

    def _batch(self, sample: Any, batched: bool = True) -> ImageBatch:
        """Take a volume's first spatial axis for its slices, or the last in a MONAI tensor."""
        known = {"slice_axis": -1 if hasattr(sample, "affine") else -3, **self._known}
        return ImageBatch(
            sample, InputOptions(self.mean, self.std, self.value_range, self.spatial_dims, **known)
        )

    @property
    def _maps(self) -> StoredMaps | None:
        network = self._weights.network if self._weights else None
        return network if isinstance(network, StoredMaps) else None

    def _find_image(self, entry: Any) -> ImageBatch:
        return self._batch(self._split([entry]).samples[0].value)

    def _examples(self, sample: Tensor) -> dict[str, Tensor]:
        """Draw four crops, and their boxes over a heat map of the probabilities."""
        self.size, source = (128, 128), dict[str, Any]()
        if (
            self._maps is not None
            and fingerprints(self._batch(sample))[0] not in self._maps.fingerprints
        ):
            source["saliency"] = torch.from_numpy(centre_bump(self._maps.grid)).view(
                self._maps.grid, -1
            )
        shade = F.interpolate(self.probabilities(sample, **source)[None, None], sample.shape[-2:])[
            0, 0
        ]
        picture = 0.4 * to_float(sample).mean(0) + 0.6 * heat(shade / shade.max())
        crops = {"heat map, boxes": picture}
        for name, rgb in _BOX_COLOURS.items():
            params = self.make_params([sample], **source)
            top, left, height, width = pixel_box(params["boxes"].tolist(), *sample.shape[-2:])
            box = picture[:, top : top + height, left : left + width]
            for edge in (box[:, :1], box[:, -1:], box[..., :1], box[..., -1:]):
                edge.copy_(torch.tensor(rgb)[:, None, None])
            crops[f"{name} box"] = self.transform(sample, params)
        return crops


def _refuse_unmovable(call: Call, batch: ImageBatch, named: bool) -> None:
    """Refuse labels that a crop would leave behind. `named` says that `keys=` was given."""

    def is_stuck(leaf: Leaf) -> bool:
        shape = leaf.shape
        if leaf.named in (Role.MASK, Role.COORDINATES):
            return bool(leaf.dtype) or isinstance(leaf.value, int | float)
        boxes = shape[len(batch.leading) + 1 :] == (4,) and leaf.named is None
        mask = len(shape) >= len(batch.leading) + 2 and min(shape[-2:]) > 4 and not named
        return boxes or (mask and leaf.named is not Role.OTHER)

    stuck = [
        x.path[: len(x.path) - len(x.place)] or x.path
        for x in call.leaves
        if x.role is Role.OTHER and is_stuck(x)
    ]
    if stuck:
        raise ValueError(
            f"XCrop cannot move {name_some(dict.fromkeys(map(describe_path, stuck)))} with the "
            "image. Wrap boxes and keypoints in tv_tensors, and name masks with masks=. If it is "
            "no label, leave it out of the call."
        )
    if len({x.place for x in call.samples}) > 1:
        raise ValueError("XCrop got a list of images. Call it once for each, or stack them.")
