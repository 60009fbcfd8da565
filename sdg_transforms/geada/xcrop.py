"""GEADA's saliency-guided crop as a transform."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision import tv_tensors
from torchvision.transforms.v2 import InterpolationMode

from sdg_transforms._core.checks import integer
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.previews import heat
from sdg_transforms._core.tensors import send, to_float
from sdg_transforms.checkpoint.config import XCropArchitecture
from sdg_transforms.geada.crop import boxes as cropping
from sdg_transforms.geada.crop import saliency
from sdg_transforms.geada.crop.map_making import MapMaker, snapshot
from sdg_transforms.geada.crop.maps import Glimpse, StoredMaps, centre_bump, fingerprints, plane_of
from sdg_transforms.inputs.containers import to_tensor
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.inputs.items import Call, Leaf, Role, is_label_key, listed, marks_places
from sdg_transforms.inputs.ranges import InputOptions
from sdg_transforms.transform import FrozenTransform, Params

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
        **options: As in `StyleModAugment`. An image that `p` skips is resized whole, and
            `strength` moves the box from the whole image (0) to the sampled one (1 or more).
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
        **options: Any,
    ) -> None:
        super().__init__(**options)
        sides = list(size) if isinstance(size, Sequence) else [size]
        if len(sides) not in (1, 2):
            raise ValueError(f"size is one number or (height, width), not {size!r}.")
        self.size = tuple(integer("size", side, 1, 16384) for side in (sides[0], sides[-1]))
        self.scale, self.ratio = scale, ratio
        self.interpolation = cropping.interpolation_mode(interpolation)
        self.antialias = bool(antialias)
        if self._maps is not None:
            self._maps.share_memory()

    @classmethod
    def for_dataset(
        cls,
        data: Any,
        classifier: saliency.ImageClassifier | None = None,
        *,
        size: int | Sequence[int] = 224,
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
            **options: `scale` and the others of `XCrop`; `augment`, over whose copies of each batch
                the gradient is averaged; `batch_size`; and, as in a fit, `columns`, `device`,
                `workers` and `progress`. A module given as `classifier` is not moved.
        """
        own = {x.name: options.pop(x.name) for x in fields(MapMaker) if x.name in options}
        if strays := options.keys() - (valid := {*cls._defaults(), *vars(cls._maker)}):
            raise TypeError(unknown("XCrop option", min(strays), valid))
        bare, maker = cls(size, **options), MapMaker(snapshot(data), classifier, **own)
        crop = cls(size, weights=maker.weights(bare._find_image, bare.size), **options)
        crop._maker = maker
        return crop

    def refresh(self, classifier: saliency.ImageClassifier | None = None, data: Any = None) -> None:
        """Recompute the saliency maps that `for_dataset` stored, for example between epochs.

        DataLoader workers that are already running see the new maps. A loaded or unpickled crop
        needs its `data` again, and its `classifier` if the maps came from one. Otherwise both are
        by default those that were last given.
        """
        classifier = self._maker.classifier if classifier is None else classifier
        data = self._maker.data if data is None else snapshot(data)
        if self._maps is None:
            raise ValueError("Only a crop from XCrop.for_dataset has maps to refresh.")
        if data is None or (classifier is None and not self.origin.pretrained_network):
            fix = "Call refresh(classifier, data)."
            raise ValueError(f"A loaded or copied crop keeps no data or classifier. {fix}")
        maker = replace(self._maker, classifier=classifier, data=data)
        self._maps.update(maker.compute(self._find_image, self.size))
        self._maker = maker

    @staticmethod
    def build_network(architecture: XCropArchitecture) -> nn.Module:
        if architecture.images:
            return StoredMaps(architecture.images, architecture.grid)
        scorer: Any = saliency.CropScorer
        if architecture.subject:
            from sdg_transforms.checkpoint.earlier.finishes import SubjectScorer as scorer
        return scorer(architecture.width, architecture.grid, architecture.temperature)

    def forward(self, *inputs: Any, **source: Any) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        if not isinstance(sample, Tensor | Image.Image) or isinstance(sample, tv_tensors.TVTensor):
            return self.views(sample, 1, **source)[0]
        # A lone image needs no search, which saves time and suits `torch.compile`.
        if torch.compiler.is_compiling():
            torch._dynamo.mark_static(sample)
        batch = self._batch(sample)
        return self._cropped(batch, self._draw(batch, 1, source)[0]["boxes"])

    def views(self, sample: Any, count: int, **source: Any) -> list[Any]:
        """Return `count` random crops of a sample or batch, each around a different place.

        The image is divided into a grid, and no two crops are centred in the same cell. `source`
        takes `saliency`, or `classifier`, `labels` and `augment`, as `probabilities` does.
        """
        count, call = integer("count", count, 1), self._split([sample])
        batches = {x: x.batch or self._batch(x.value) for x in call.samples}
        first = batches[call.samples[0]]
        call.find_masks(call.samples[0], first)
        _refuse_unmovable(call, first)

        def cropped(leaf: Leaf, boxes: Tensor) -> Any:
            if leaf.role is Role.SAMPLE:
                return self._cropped(batches[leaf], boxes)
            if leaf.role is Role.MASK:
                return cropping.crop_mask(leaf.value, boxes, self.size, first)
            return cropping.crop_coordinates(leaf.value, boxes, self.size)

        moved = [x for x in call.leaves if x.role is not Role.OTHER]
        draws = (params["boxes"] for params in self._draw(first, count, source))
        return [call.put_back({x.path: cropped(x, boxes) for x in moved}) for boxes in draws]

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
            return cropping.crop_mask(inpt, params["boxes"], self.size)
        if isinstance(inpt, tv_tensors.TVTensor) and hasattr(inpt, "canvas_size"):
            return cropping.crop_coordinates(inpt, params["boxes"], self.size)
        return self._cropped(self._batch(inpt), params["boxes"])

    def probabilities(self, image: Any, **source: Any) -> Tensor:
        """Compute, for each cell of a grid over `image`, the probability of centring a crop there.

        The result is (..., grid, grid), on the CPU. `source` is one of this class's sources of a
        map: `saliency`; `classifier`, `labels` and `augment`; or nothing, for its own weights.
        """
        flat = self._probabilities(batch := self._batch(image), **source).cpu()
        return flat.view(*batch.leading, *[math.isqrt(flat.shape[1])] * 2)

    def _probabilities(self, batch: ImageBatch, **source: Any) -> Tensor:
        if (maps := saliency.saliency_for(batch.image, len(batch.samples), **source)) is not None:
            names = {"grid", "quantile", "temperature"}
            fitted = self._weights.architecture.model_dump(include=names) if self._weights else {}
            return saliency.patch_probabilities(maps, **fitted)
        if self._maps is not None:
            return self._maps(batch)
        architecture = self.weights.architecture
        if not len(batch.samples):
            return torch.empty(0, architecture.grid**2)
        self._check(batch)
        scorer = self.weights.on(batch.samples.device)
        return saliency.scorer_probabilities(scorer, architecture.thumbnail, batch)

    def _cropped(self, batch: ImageBatch, boxes: Tensor) -> Any:
        return cropping.crop_image(batch, boxes, self.size, self.interpolation, self.antialias)

    def _draw(self, batch: ImageBatch, count: int, source: dict[str, Any]) -> list[Params]:
        """Draw `count` boxes for each sample. `p` and `strength` move them to the whole image."""
        probabilities = self._probabilities(batch, **source)
        grid, (height, width) = math.isqrt(probabilities.shape[1]), plane_of(batch)
        patches = cropping.draw_patches(probabilities, count).T.reshape(count, *batch.leading)
        boxes = cropping.draw_boxes(patches, grid, width / height, self.scale, self.ratio)
        if min(self.p, self.strength) < 1:
            chosen = torch.rand(*patches.shape, 1, dtype=torch.float32) < self.p
            weight = send(chosen.float() * min(self.strength, 1), boxes.device)
            boxes = send(torch.tensor([0, 0, 1, 1]), boxes.device).float().lerp(boxes, weight)
        return [{"boxes": boxes[view], "patch": patches[view]} for view in range(count)]

    def _batch(self, sample: Any, batched: bool = True) -> ImageBatch:
        """Take a volume's first spatial axis for its slices, or the last in a MONAI tensor."""
        known = {"slice_axis": -1 if hasattr(sample, "affine") else -3, **self._known}
        options = InputOptions(self.mean, self.std, self.value_range, self.spatial_dims, **known)
        only_hashed = self._maps is not None and cropping.suits_pillow(sample)
        batch = Glimpse(sample, options) if only_hashed else ImageBatch(sample, options)
        *others, last = batch.grid
        if batch.slice_axis == -3 and last < min(others) / (1 if others[0] == others[1] else 2):
            raise ValueError(f"XCrop takes slices first, not {batch.grid}. Use x.movedim(-1, -3).")
        return batch

    @property
    def _maps(self) -> StoredMaps | None:
        network = self._weights.network if self._weights else None
        return network if isinstance(network, StoredMaps) else None

    def _find_image(self, entry: Any) -> ImageBatch:
        image = self._split([entry]).samples[0].value
        return ImageBatch(image, self._batch(image).options)

    def _examples(self, sample: Tensor) -> dict[str, Tensor]:
        """Draw four crops, and their boxes over a heat map of the probabilities."""
        self.size, source, maps = (128, 128), dict[str, Any](), self._maps
        if maps is not None and fingerprints(self._batch(sample))[0] not in maps.fingerprints:
            source["saliency"] = centre_bump(maps.grid).reshape(maps.grid, -1)
        probabilities = self.probabilities(sample, **source)
        shade = F.interpolate(probabilities[None, None], sample.shape[-2:])[0, 0]
        picture = 0.4 * to_float(sample).mean(0) + 0.6 * heat(shade / shade.max())
        crops = {"heat map, boxes": picture}
        for name, rgb in _BOX_COLOURS.items():
            params = self.make_params([sample], **source)
            top, left, height, width = cropping.pixel_box(
                params["boxes"].tolist(), *sample.shape[-2:]
            )
            box = picture[:, top : top + height, left : left + width]
            for edge in (box[:, :1], box[:, -1:], box[..., :1], box[..., -1:]):
                edge.copy_(torch.tensor(rgb)[:, None, None])
            crops[f"{name} box"] = self.transform(sample, params)
        return crops


def _refuse_unmovable(call: Call, batch: ImageBatch) -> None:
    """Refuse labels that a crop would leave behind."""

    def is_stuck(leaf: Leaf) -> bool:
        shape, own = leaf.shape, leaf.shape[len(batch.leading) :]
        if leaf.role is not Role.OTHER:
            return leaf.role is Role.MASK and len(shape) < 2
        if leaf.named in (Role.MASK, Role.COORDINATES):
            return marks_places(leaf) and (shape != (0,) or bool(leaf.dtype))
        mask = len(own) >= 2 and min(shape[-2:]) > 4 and leaf.named is not Role.OTHER
        table = len(own) == 2 and 2 <= own[1] <= 6 and leaf.named in (None, Role.LABEL)
        unnamed = leaf.named in (None, Role.LABEL) and not any(map(is_label_key, leaf.path))
        places = table or (unnamed and _could_be_coordinates(leaf, own, batch))
        return places or (mask and not call.by_keys)

    if stuck := list(filter(is_stuck, call.leaves)):
        raise ValueError(
            f"XCrop cannot move {listed(stuck)} with the image. Wrap boxes and keypoints in "
            "tv_tensors. Give a mask the image's size, and name it with masks=. If it marks no "
            'place, pass it in a dict under the key "label", or leave it out of the call.'
        )
    if len({x.place for x in call.samples}) > 1:
        raise ValueError("XCrop got a list of images. Call it once for each, or stack them.")


def _could_be_coordinates(leaf: Leaf, shape: tuple[int, ...], batch: ImageBatch) -> bool:
    """Tell whether an unnamed item, of this `shape` for each image, may be boxes or points."""
    in_table = any(leaf.shape) and not leaf.dtype and int in map(type, leaf.path[1:][-1:])
    if in_table or (not shape and leaf.path[-1] in ("x", "x0", "x1", "cx")):
        return True
    paired = len(shape) == 1 and (shape[0] % 2 == 0 or shape[0] == 5) and all(leaf.shape)
    if not (paired and (values := to_tensor(leaf.value)).is_cpu):
        return False
    classes = not (leaf.dtype or values.is_floating_point() or shape == (4,))
    values = values.double()
    soft_labels = ((values == 0) | (values == 1)).all() or (values.sum(-1) - 1).abs().max() < 0.01
    inside = values.min() >= 0 and 1 < values.max() <= max(batch.grid)
    return bool(not (classes or soft_labels) and (shape[0] <= 5 or inside))
