"""The interface of a kind of sample: images, or sound."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor

Tensors = Callable[[Tensor], Tensor]


class Item(NamedTuple):
    """One image or audio recording of a data set, without its label."""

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
    """A transform's options for reading its inputs, such as their value range and axis layout."""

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
    """One image or audio input of a transform, in a standard layout whatever type it came in.

    `samples` holds its values in their own dtype, with a batch axis first: (N, frames, C, H, W) for
    images, and (N, C, T) for audio.
    """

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
        """Convert augmented `samples` back to the original input's type, shape and axis order."""


class SampleKind(ABC):
    """The operations that differ between images and audio, with a subclass for each of the two.

    They cover reading a transform's inputs, loading data sets, fitting weights, and previews.
    """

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
        """Return a sort key that is higher the more `value` looks like an image or a clip.

        It is used to tell the inputs to augment from their labels.
        """

    def grid(self, value: Any, options: InputOptions) -> tuple[int, ...] | None:
        """Return the image `value`'s spatial shape, which its mask must match. Audio gives None."""
        return None

    def metadata(
        self, under: Callable[..., list[Any]], value: Any, lengths: Any, rate: int | None
    ) -> dict[str, Tensor]:
        """Return an audio input's sample "rate", (1,), and each clip's unpadded "length", (N,).

        `value` is the waveform, and `lengths` and `rate` are the user's arguments. Where one is
        None, it is looked for with `under(*keys)`, which returns the transform's inputs under those
        dict keys. Anything unknown is left out, and images return {}.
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
        """Choose the image size, or the sample rate and clip duration, at which to fit a network.

        `extent` is the data's median shorter side in pixels, or median duration in seconds, and
        `rate` is its sample rate. The result holds fields of `Format`.
        """

    @abstractmethod
    def formatted(self, item: Item, form: Format, start: float | None = None) -> Tensor:
        """Convert `item` to a float32 training input: an image (3, size, size) or a clip (1, T).

        `form` gives the size, or the sample rate and duration. `start`, from 0 to 1, says where in
        a longer recording the clip is cut. None is random.
        """

    @abstractmethod
    def features(self, form: Format, device: torch.device) -> Tensors:
        """Return a function that maps a batch to the features in which fitting measures distances.

        These are an image's own pixels, or a clip's log-mel spectrogram at the rate in `form`.
        """

    def clamp(self, batch: Tensor) -> Tensor:
        """Clamp a batch of images to [0, 1]. Audio is returned unchanged."""
        return batch

    # In a preview.

    @abstractmethod
    def examples(self, form: Format) -> dict[str, Item]:
        """Return the package's own example images or clips for a preview, keyed by caption.

        They suit `form`, the image size or sample rate at which the weights were fitted.
        """

    @abstractmethod
    def previewed(self, item: Item) -> Tensor:
        """Reduce `item` to what a preview shows: a shrunken image, or the start of a recording."""

    @abstractmethod
    def pictures(self, samples: list[Tensor], rate: int | None) -> list[Tensor]:
        """Return a picture (1 or 3, H, W) of each sample: the image, or a clip's spectrogram."""

    def files(self, samples: dict[str, Tensor], rate: int | None) -> dict[str, bytes]:
        """Encode `samples` as files to save beside a preview: WAVs for audio, and none for images.

        The result maps the end of each file's name, such as "NAME.wav", to its bytes.
        """
        return {}
