"""The base classes of the transforms, and the five steps of a call."""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Never, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision import tv_tensors
from torchvision.transforms import v2

from sdg_transforms._core.checks import OPTIONS, effect_factors, integer
from sdg_transforms._core.messages import import_extra, unknown
from sdg_transforms._core.randomness import PrivateGenerator
from sdg_transforms._core.tensors import send
from sdg_transforms.checkpoint.card import card_preview
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Publishable, SavedNetwork, Weights, load_weights
from sdg_transforms.inputs.clips import ClipBatch, clip_timing
from sdg_transforms.inputs.images import ImageBatch
from sdg_transforms.inputs.items import Call, Key, Leaf
from sdg_transforms.inputs.ranges import InputOptions

Params = dict[str, Any]
Keys = Key | Sequence[Key]
Batch = ImageBatch | ClipBatch

PerChannel = float | Sequence[float] | Tensor
_NEVER_NONE = ("p", "strength", "spatial_dims", "scale", "ratio", "window", "floor")
#: torch cannot assign to rows of these dtypes, so it gets their bits as signed ones.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class SampleTransform(v2.Transform):
    """The base of every transform: the options that describe its inputs, and its adapters.

    Args:
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own range. The default is the dtype's.
        spatial_dims: 3 for volumes.
    """

    modality = "image"
    keys: Any
    masks: Any
    value_range: Any
    mean: Any = None
    std: Any = None
    keep_zeros = False
    #: The keys that the option `effects` may have.
    _effects: Sequence[str] = ()
    #: What an adapter knows about its library's images, as fields of `InputOptions`.
    _known: Mapping[str, Any] = {}

    def __init__(
        self,
        *,
        keys: Keys | None = None,
        masks: Keys | None = None,
        value_range: Sequence[float] | Literal["auto"] | None = None,
        spatial_dims: int = 2,
        **strays: Never,
    ) -> None:
        super().__init__()
        if strays:
            raise TypeError(unknown(f"{type(self).__name__} option", min(strays), self._defaults()))
        self.keys, self.masks = keys, masks
        self.value_range, self.spatial_dims = value_range, spatial_dims
        self._checked_devices: set[torch.device] = set()
        if both := set(self.keys or ()) & set(self.masks or ()):
            raise ValueError(f"{both.pop()!r} is in both keys= and masks=. Keep it in one.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OPTIONS and (value is not None or name in _NEVER_NONE):
            value = OPTIONS[name](name, value)
        elif name == "effects" and value is not None:
            value = effect_factors(value, self._effects)
        super().__setattr__(name, value)

    def to_albumentations(self, p: float | None = None) -> Any:
        """Return this transform as a step of `albumentations.Compose`, with its own or this `p`."""
        name = "CropAdapter" if getattr(self, "kind", None) == "xcrop" else "AppearanceAdapter"
        return getattr(self._adapter("albumentations", "image"), name)(self, p)

    def to_monai(
        self, keys: Keys | None = None, masks: Keys | None = None, allow_missing_keys: bool = False
    ) -> Any:
        """Return this transform as a MONAI dictionary transform.

        `keys` and `masks` are the dict keys of the images and of their masks: by default this
        transform's own, or else "image". With `allow_missing_keys`, a dict may lack any of them.
        """
        transform = copy.copy(self)
        transform.keys, transform.masks = keys or self.keys or "image", masks or self.masks
        return self._adapter("monai", "image").MONAIAdapter(transform, allow_missing_keys)

    def to_audiomentations(self) -> Any:
        """Return this transform as a step of `audiomentations.Compose`."""
        return self._adapter("audiomentations", "audio").AudiomentationsAdapter(self)

    def to_batchgenerators(self) -> Any:
        """Return this transform as a step of a batchgeneratorsv2 pipeline, as nnU-Net uses."""
        return self._adapter("batchgenerators", "image").BatchgeneratorsAdapter(self)

    def _adapter(self, library: str, modality: str) -> Any:
        if self.modality != modality:
            use = "to_audiomentations()" if self.modality == "audio" else "another adapter"
            raise ValueError(f"{library} is for {modality}, and this transform is not. Use {use}.")
        extra = "nnunet" if library == "batchgenerators" else "integrations"
        return import_extra(f"sdg_transforms.integrations.{library}", extra)

    def _split(self, inputs: Sequence[Any], by_keys: bool = True) -> Call:
        keys, masks = (self.keys, self.masks) if by_keys else (None, None)
        sample = inputs[0] if len(inputs) == 1 else tuple(inputs)
        if isinstance(sample, Tensor | np.ndarray | Image.Image):
            keys = masks = None
        return Call(sample, self.modality, self._batch, keys, masks, not self._checked_devices)

    def _batch(self, sample: Any, batched: bool = True) -> Any:
        """Arrange a sample as a batch. `batched` says how to read audio of two axes."""
        if self.modality == "audio":
            return ClipBatch(sample, batched, getattr(self, "clipping", None))
        scale = self.mean, self.std, self.value_range
        options = InputOptions(*scale, self.spatial_dims, self.keep_zeros, **self._known)
        return ImageBatch(sample, options)

    def _seeded(self, sample: Any, seed: int, labelled: bool = False) -> Any:
        """Transform `sample` reproducibly from `seed`. `labelled` says it has masks or boxes."""
        with PrivateGenerator(seed):
            return self(sample)

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        """Map the constructor's options to their defaults, following `**kwargs` to its base."""
        defaults: dict[str, Any] = {}
        for parent in (x for x in cls.__mro__ if "__init__" in vars(x)):
            _, *parameters = inspect.signature(vars(parent)["__init__"]).parameters.values()
            named = [x for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
            defaults = {x.name: x.default for x in named if x.name != "weights"} | defaults
            if all(x.kind is not x.VAR_KEYWORD for x in parameters):
                break
        return defaults

    def _options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, as JSON values."""
        options = {}
        for name, default in self._defaults().items():
            if (value := getattr(self, name, default)) != default:
                value = getattr(value, "value", value)  # An enum is saved as its value.
                options[name] = list(value) if isinstance(value, tuple) else value
        return options

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._options().items())


class FrozenTransform(SampleTransform, Publishable):
    """The base of transforms that run a fitted, frozen network. They also augment in eval mode.

    Every random choice is made in `make_params`, from torch's global generator. The options are
    described in `StyleModAugment`.
    """

    #: The part of a checkpoint that holds its weights, such as "slnp".
    kind: ClassVar[str]
    #: Builds an untrained network from its architecture.
    build_network: Callable[[Any], nn.Module]

    def __init__(
        self,
        *,
        weights: Weights[Any] | None = None,
        p: float = 1.0,
        strength: float = 1.0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        **inputs: Any,
    ) -> None:
        super().__init__(**inputs)
        self.mean, self.std = mean, std
        InputOptions(self.mean, self.std, self.value_range)  # It refuses those that conflict.
        self._weights, self.p, self.strength = weights, p, strength

    @classmethod
    def from_pretrained(
        cls, source: Source, *, revision: str | None = None, **options: Any
    ) -> Self:
        """Load a transform with its fitted weights.

        `source` is the name of weights that come with the package, a folder, or a Hugging Face Hub
        id, for which `revision` is a branch, tag or commit. `options` are constructor arguments,
        and override the saved ones.
        """
        names = cls._defaults().keys()
        weights, saved = load_weights(source, revision, cls.kind, cls.build_network)
        if strays := saved.keys() - names:
            raise ValueError(f"{source} is invalid. {unknown('saved option', min(strays), names)}")
        try:
            return cls(weights=weights, **saved | options)
        except (TypeError, ValueError) as error:
            raise type(error)(f"Cannot load {source} with these options: {error}") from error

    @property
    def weights(self) -> Weights[Any]:
        if self._weights is None:
            raise ValueError(
                f"This needs weights: use {type(self).__name__}.from_pretrained with a name that "
                "`sdg-transforms list` gives for it, or for a crop XCrop.for_dataset or saliency=."
            )
        return self._weights

    @property
    def origin(self) -> Origin:
        """The record of how the weights were fitted: data, licence, settings and results."""
        return self.weights.origin

    def views(self, sample: Any, count: int) -> list[Any]:
        """Return `count` independently augmented copies of one sample or batch."""
        return [self(sample) for _ in range(integer("count", count, 1))]

    def _check(self, batch: Batch) -> None:
        """Refuse invalid values: in every call on a CPU, but once on a GPU, which must wait."""
        device = None if batch.samples.is_cpu else batch.samples.device
        if not torch.compiler.is_compiling() and device not in self._checked_devices:
            batch.check()
            if device:
                self._checked_devices.add(device)

    def _examples(self, sample: Tensor) -> dict[str, Tensor]:
        """Return views of a sample for a preview, by caption. This may change the transform."""
        raise NotImplementedError

    def _preview(self, sample: Tensor, rate: int | None = None) -> dict[str, Tensor]:
        """Return a plain image or clip and its views from weak to strong, by caption."""
        plain: Any = copy.copy(self)
        plain.p, plain.spatial_dims, plain.sample_rate = 1, 2, rate
        plain.mean = plain.std = plain.value_range = None
        return {"input": sample} | plain._examples(sample)

    def _parts(self) -> list[SavedNetwork]:
        weights = self.weights
        preview = card_preview(type(self).__name__, self.origin, self._preview)
        return [(weights.network, weights.architecture, weights.origin, self._options(), preview)]


class AppearanceTransform(FrozenTransform):
    """The base of transforms that change how an image looks or a clip sounds, and move nothing.

    Its parameters are a dict of CPU tensors with a row for each sample, in which the booleans
    "apply" mark the samples to change.
    """

    #: How many values a CPU thread processes at a time. Larger temporaries overflow its cache.
    _chunk = 2**17

    def __init__(self, *, keep_zeros: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.keep_zeros = bool(keep_zeros)

    def _sample_params(self, count: int) -> Params:
        """Draw the subclass's random parameters for `count` samples."""
        raise NotImplementedError

    def _augment(self, batch: Any, samples: Tensor, params: Params) -> Tensor:
        """Augment `samples`, some rows of `batch.samples`, with the parameters of those rows."""
        raise NotImplementedError

    def forward(self, *inputs: Any, lengths: Any = None, sample_rate: Any = None, **by: Any) -> Any:
        """Augment the images or clips among `inputs`, and return all inputs in the same structure.

        For audio, `lengths` gives each clip's number of time steps before padding, and
        `sample_rate` is in Hz. A dict's `attention_mask` and `sampling_rate` can replace them.
        """
        if by:
            raise TypeError(f"Pass {min(by)}= by position, in a dict, or via to_albumentations().")
        bare = lengths is None and sample_rate is None
        if self.modality != "audio" and not bare:
            raise ValueError("sample_rate= or lengths= is for audio, and these are image weights.")
        if bare and torch.compiler.is_compiling() and list(map(type, inputs)) == [Tensor]:
            return self._traced(inputs[0])
        call, draws, views = self._split(inputs), {}, {}  # 1. Split the inputs.
        for leaf in call.samples:
            batch, known = self._read(call, leaf, lengths, sample_rate)  # 2. Make a unit batch.
            if leaf.place not in draws:
                draws[leaf.place] = self._draw(batch, known)  # 3. Draw.
            view = self._apply_draw(batch, draws[leaf.place])  # 4. Apply.
            views[leaf.path] = batch.restore(view)  # 5. Put back.
        return call.put_back(views)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        """Draw the random parameters for the first image or waveform of `flat_inputs`."""
        call = self._split(flat_inputs, by_keys=False)
        return self._draw(*self._read(call, call.samples[0], None, None))

    def transform(self, inpt: Any, params: Params) -> Any:
        """Apply the `params` from `make_params` to one image or waveform, or to a batch."""
        if isinstance(inpt, tv_tensors.Mask) or hasattr(inpt, "canvas_size"):
            return inpt
        batch = self._batch(inpt, len(params["apply"]) > 1)
        return batch.restore(self._apply_draw(batch, params))

    def _seeded(self, sample: Any, seed: int, labelled: bool = False) -> Any:
        batch = self._batch(sample, False)
        with PrivateGenerator(seed):
            params = self._draw(batch, {"labelled": torch.tensor([True])} if labelled else {})
        return batch.restore(self._apply_draw(batch, params))

    def _read(self, call: Call, leaf: Leaf, lengths: Any, rate: int | None) -> tuple[Batch, Params]:
        """Arrange a sample as a batch, and gather what the call's other items say about it."""
        if self.modality == "audio":
            timing = clip_timing(call, leaf, lengths, rate)
            return self._batch(leaf.value, len(timing.get("span", ())) > 1), timing
        batch = leaf.batch or self._batch(leaf.value)
        labelled = len(call.leaves) > 1 and call.find_masks(leaf, batch)
        return batch, {"labelled": torch.tensor([True])} if labelled else {}

    def _draw(self, batch: Batch, known: Params) -> Params:
        """Draw each sample's parameters, and add those that are `known` from the call."""
        count = batch.samples.shape[0]
        params = {"apply": torch.rand(count, dtype=torch.float32) < self.p}
        params |= self._sample_params(count)
        for name, values in known.items():
            params[name] = values.expand(count, *values.shape[1:])
        return params

    def _apply_draw(self, batch: Batch, params: Params) -> Tensor:
        """Augment the chosen samples of a batch, and leave the others as `p` skips them."""
        samples, applied = batch.samples, params["apply"].tolist()
        if samples.shape[0] != len(applied):
            raise ValueError(
                f"The parameters are for {len(applied)} sample(s), and this input has "
                f"{len(samples)}. The inputs of one call share a draw, so pass these separately."
            )
        self._check(batch)
        if not (self.strength and samples.numel() and any(applied)):
            return batch.skipped()
        groups = _groups(samples, params, self._chunk) if len(applied) > 1 else []
        if all(applied) and len(groups) <= 1:
            return self._augment(batch, samples, params)
        result, bits = batch.skipped().clone(), _SIGNED.get(samples.dtype)
        for rows in groups:
            own, index = {name: x[rows] for name, x in params.items()}, send(rows, samples.device)
            views = self._augment(batch, samples.index_select(0, index), own)
            target, views = (result.view(bits), views.view(bits)) if bits else (result, views)
            target.index_copy_(0, index, views)
        return result

    def _traced(self, tensor: Tensor) -> Tensor:
        """Augment for `torch.compile`, in static shapes: all samples at each level, then select."""
        torch._dynamo.mark_static(tensor)
        batch = self._batch(tensor, False)
        params, samples, result = self._draw(batch, {}), batch.samples, batch.skipped().clone()
        levels = self.weights.architecture.levels if "level" in params else 1
        for level in range(levels if self.strength and samples.numel() else 0):
            chosen = params["apply"] & (params.get("level", 0) == level)
            chosen = send(chosen, samples.device).view(-1, *[1] * (samples.ndim - 1))
            views = self._augment(batch, samples, params | {"level": [level]})
            result = views.where(chosen, result)
        return batch.restore(result)


def _groups(samples: Tensor, params: Params, chunk: int) -> list[Tensor]:
    """Group the chosen rows by their level and their unpadded span, in sizes that suit a CPU."""
    groups = defaultdict(list)
    keys = [params[name].tolist() for name in ("level", "span") if name in params]
    for row, (applied, *key) in enumerate(zip(params["apply"].tolist(), *keys, strict=True)):
        if applied:
            groups[str(key)].append(row)
    # A spectrum has several values for each of a clip's.
    values = torch.get_num_threads() * chunk * (1 if samples.ndim == 3 else 3)
    cached = max(values // samples[0].numel(), 1)
    size = cached if samples.is_cpu else len(samples)
    return [part for rows in groups.values() for part in torch.tensor(rows).split(size)]
