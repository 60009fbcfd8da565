"""The interface of a kind of sample: images, or sound."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor

Tensors = Callable[[Tensor], Tensor]


class Item(NamedTuple):
    """One sample of a data set."""

    #: An image (1 or 3, H, W), or a float32 waveform (C, T).
    content: Tensor
    #: The sample rate, if the kind has one.
    rate: int | None = None


@dataclass(frozen=True)
class Format:
    """The image size, or the sample rate and clip duration, at which a network is fitted."""

    size: int | None = None
    sample_rate: int | None = None
    clip_seconds: float | None = None

    @classmethod
    def of(cls, settings: object) -> Self:
        return cls(*(getattr(settings, key.name, None) for key in fields(cls)))


@dataclass(slots=True)
class InputOptions:
    """The options of a transform that describe its inputs."""

    mean: list[float] | None = None
    std: list[float] | None = None
    value_range: tuple[float, float] | Literal["auto"] | None = None
    spatial_dims: int = 2
    keep_zeros: bool = False
    #: A volume's slice axis, as a negative index. The default is the shortest spatial axis.
    slice_axis: int | None = None
    #: Whether the channels are known to be last. Otherwise the container and the shape decide.
    channels_last: bool = False
    #: "clip" or "rescale" keeps a waveform within full scale.
    clipping: str | None = None
    #: Whether a waveform (B, T) is a batch, and not one clip's channels.
    batched: bool = False


class Batch(ABC):
    """One image or audio input, viewed as a tensor `samples` with a batch axis, in its dtype."""

    samples: Tensor

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError on invalid values, such as NaN. On a GPU, this synchronises."""

    @abstractmethod
    def map(self, augment: Any, samples: Tensor) -> Tensor:
        """Apply `augment` to `samples` in float32, and convert the result back to their dtype."""

    def skipped(self) -> Tensor:
        """Return the output for samples that are not augmented, as when `p` skips them."""
        return self.samples

    @abstractmethod
    def restore(self, samples: Tensor) -> Any:
        """Put new `samples` into the input's container, with its shape and layout."""


class SampleKind(ABC):
    """Everything that differs between images and audio: in calls, datasets, fits and previews."""

    #: "image" or "audio", as in a checkpoint's `modality`.
    name: ClassVar[str]
    #: For messages: "found no image", and "holds images".
    singular: ClassVar[str]
    plural: ClassVar[str]
    suffixes: ClassVar[frozenset[str]]
    array_suffixes: ClassVar[tuple[str, ...]] = ()
    #: The usual dict keys of a sample.
    keys: ClassVar[tuple[str, ...]]
    #: The `Format` fields that this kind uses.
    format_keys: ClassVar[tuple[str, ...]]

    #: Whether a fit takes a new random excerpt of a sample each time that it reads it.
    excerpted: ClassVar[bool] = False

    #: Whether its samples can have masks.
    has_masks: ClassVar[bool] = True

    # In a call.

    @abstractmethod
    def fault(self, value: Any, options: InputOptions) -> Exception | None:
        """Return an exception that says why `value` is not a valid sample, or None if it is one."""

    @abstractmethod
    def likelihood(self, value: Any, options: InputOptions) -> tuple[int, ...]:
        """Return a sort key that is higher the more `value` looks like a sample, not a label."""

    def grid(self, value: Any, options: InputOptions) -> tuple[int, ...] | None:
        """Return the spatial shape that a mask of this sample has, if the kind has masks."""
        return None

    def metadata(
        self, under: Callable[..., list[Any]], value: Any, lengths: Any, rate: int | None
    ) -> dict[str, Tensor]:
        """Return the audio input `value`'s sample "rate" and each clip's unpadded "length".

        `lengths` and `rate` are the caller's arguments. Where one is None, `under(*keys)` looks for
        it among the call's dict items. Anything unknown is left out, and images return {}.
        """
        return {}

    @abstractmethod
    def count(self, value: Any, options: InputOptions) -> int:
        """Count the images or clips in `value`, which may be a batch."""

    @abstractmethod
    def batch(self, value: Any, options: InputOptions) -> Batch: ...

    # In a data set.

    @abstractmethod
    def item(self, tensor: Tensor, rate: int | None) -> Item:
        """Validate a tensor from a data set, and wrap it as an `Item`. `rate` is for audio."""

    @abstractmethod
    def extent(self, item: Item) -> float:
        """Return the item's shorter side in pixels, or its duration in seconds."""

    # In training.

    @abstractmethod
    def default_format(self, extent: float, rate: int | None) -> dict[str, Any]:
        """Choose `Format` fields for a fit, from the data's median `extent` and sample rate."""

    @abstractmethod
    def formatted(self, item: Item, form: Format, start: float | None = None) -> Tensor:
        """Convert to float32 at the size, or the sample rate and duration, that `form` gives.

        `start`, from 0 to 1, says where in a longer recording the clip is cut. None is random.
        """

    @abstractmethod
    def features(self, form: Format, device: torch.device) -> Tensors:
        """Return a function from a batch to what a fit compares: pixels, or log-mel maps."""

    def clamp(self, batch: Tensor) -> Tensor:
        """Clamp a batch of images to [0, 1]. Audio is returned unchanged."""
        return batch

    # In a preview.

    @abstractmethod
    def examples(self, form: Format) -> dict[str, Item]:
        """Return bundled samples that suit weights fitted in `form`, keyed by caption."""

    @abstractmethod
    def previewed(self, item: Item) -> Tensor:
        """Return the part of a user's sample that a preview shows."""

    @abstractmethod
    def pictures(self, samples: list[Tensor], rate: int | None) -> list[Tensor]:
        """Draw a picture (1 or 3, H, W) of each sample."""

    def files(self, samples: dict[str, Tensor], rate: int | None) -> dict[str, bytes]:
        """Encode a preview's extra files, such as WAVs, keyed by the end of their file name."""
        return {}
