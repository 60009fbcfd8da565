"""How calls, data sets, fits and previews handle audio."""

import io
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.limits import check_clip
from sdg_transforms._core.options import integer
from sdg_transforms.nn.ops.heat import heat
from sdg_transforms.nn.ops.spectral import LogMel
from sdg_transforms.nn.ops.waveforms import normalise_rms, resample
from sdg_transforms.samples import bundled
from sdg_transforms.samples.containers import container_of, find_container
from sdg_transforms.samples.kinds.base import Format, InputOptions, Item, SampleKind, Tensors
from sdg_transforms.samples.kinds.waveform_batch import WaveformBatch, check_layout, waveform_fault
from sdg_transforms.samples.values import to_float

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"}
    | {".m4a", ".aac", ".wma"}  # Reported as unreadable, not ignored: libsndfile lacks them.
)


#: Clips are scaled to this RMS for log-mel features, whose floor is then about 60 dB lower.
_MEASURED_RMS = 0.05
_MOST_CHANNELS = 16
#: An item shorter than this is taken for a label, if the call also has a longer one.
_LEAST_LENGTH = 64
_PREVIEW_SECONDS = 30
#: The level of the noise that pads a short clip, relative to the clip's RMS.
_PADDING_DECIBELS = -50


class WaveformKind(SampleKind):
    name = "audio"
    singular, plural = "waveform", "audio"
    suffixes = AUDIO_SUFFIXES
    keys = ("waveform", "audio", "input_values", "wav", "speech", "array", "samples")
    format_keys = ("sample_rate", "clip_seconds")

    excerpted = True
    has_masks = False

    def fault(self, value: Any, options: InputOptions) -> Exception | None:
        return waveform_fault(value)

    def likelihood(self, value: Any, options: InputOptions) -> tuple[int, ...]:
        """Return a sort key for telling waveforms from a transform's other inputs.

        Long items with few channels rank above short labels, spectrograms and int32 frame labels.
        """
        container = container_of(value)
        *_, rows, length = 1, *container.shape(value)
        flat = rows <= _MOST_CHANNELS or length > _LEAST_LENGTH * rows
        return length >= _LEAST_LENGTH, flat, container.dtype(value) != torch.int32

    def metadata(
        self, under: Callable[..., list[Any]], value: Any, lengths: Any, rate: int | None
    ) -> dict[str, Tensor]:
        """Return the sample "rate" and each clip's unpadded "length", where they are known."""
        metadata = {}
        if rates := {
            integer("sample_rate", x, 4000, 192_000)
            for x in ([rate] if rate is not None else under("sample_rate", "sampling_rate"))
            if x is not None
        }:
            if len(rates) > 1:
                raise ValueError(
                    f"The clips of one call have the rates {sorted(rates)}. Call once for each."
                )
            metadata["rate"] = torch.tensor([rates.pop()])
        shape = container_of(value).shape(value)
        if lengths is not None:
            return metadata | {"length": _lengths(lengths, shape)}
        for given in under("lengths") if len(shape) > 1 else ():
            # "lengths" may be a transcript's, so use them only if each clip is zero past its own.
            with suppress(ValueError, TypeError):
                ends, clips = _lengths(given, shape), container_of(value).to_tensor(value)
                if not any(x[..., end:].any() for x, end in zip(clips, ends, strict=True)):
                    metadata["length"] = ends
        for mask in under("attention_mask"):
            if (
                find_container(mask)
                and len(shape) > 1
                and tuple(mask.shape) == (shape[0], shape[-1])
            ):
                places = torch.as_tensor(mask).cpu().bool() * torch.arange(1, shape[-1] + 1)
                metadata["length"] = places.amax(1)
        return metadata

    def count(self, value: Any, options: InputOptions) -> int:
        if fault := waveform_fault(value):
            raise fault
        shape = container_of(value).shape(value)
        return shape[0] if len(shape) == 3 or (len(shape) == 2 and options.batched) else 1

    def batch(self, value: Any, options: InputOptions) -> WaveformBatch:
        return WaveformBatch(value, options)

    def item(self, tensor: Tensor, rate: int | None) -> Item:
        if rate is None:
            raise ValueError("The data set returns waveforms: state their rate with sample_rate=.")
        check_layout(torch.atleast_2d(tensor).shape)
        if not tensor.numel() or not tensor.isfinite().all():
            raise ValueError("The data set returned an empty or non-finite waveform. Leave it out.")
        return Item(to_float(torch.atleast_2d(tensor)), rate)

    def extent(self, item: Item) -> float:
        assert item.rate
        return item.content.shape[-1] / item.rate

    def default_format(self, extent: float, rate: int | None) -> dict[str, Any]:
        assert rate
        seconds = round(min(max(extent, 0.1), 1.0), 2)
        return {"sample_rate": min(max(rate, 4000), 16000), "clip_seconds": seconds}

    def formatted(self, item: Item, form: Format, start: float | None = None) -> Tensor:
        assert item.rate and form.sample_rate and form.clip_seconds
        length = round(form.clip_seconds * form.sample_rate)
        start = torch.rand(()).item() if start is None else start
        return mono_clip(item.content, item.rate, form.sample_rate, length, start)

    def features(self, form: Format, device: torch.device) -> Tensors:
        assert form.sample_rate
        log_mel = LogMel.short_time(form.sample_rate).to(device)
        return lambda clips: log_mel(_MEASURED_RMS * normalise_rms(clips)[0])

    def examples(self, form: Format) -> dict[str, Item]:
        assert form.sample_rate
        return {"synthetic vowel": Item(bundled.vowel(form.sample_rate), form.sample_rate)}

    def previewed(self, item: Item) -> Tensor:
        assert item.rate
        return item.content[:, : _PREVIEW_SECONDS * item.rate]

    def pictures(self, samples: list[Tensor], rate: int | None) -> list[Tensor]:
        """Draw each clip's log-mel spectrogram, all on one colour scale to compare loudness."""
        assert rate
        mels = torch.stack([LogMel.short_time(rate)(clip.mean(0)) for clip in samples])
        shades = (mels - mels.min()) / (mels.max() - mels.min()).clamp(min=1e-6)
        return [heat(shade) for shade in F.interpolate(shades.flip(1)[None], (128, 128))[0]]

    def files(self, samples: dict[str, Tensor], rate: int | None) -> dict[str, bytes]:
        """Encode each named clip as a WAV file, and return the bytes under "NAME.wav".

        All share one gain, so that none exceeds full scale and their loudness stays comparable.
        """
        import soundfile  # Image users never load libsndfile.

        peak, files = max(1.0, *(clip.abs().max().item() for clip in samples.values())), {}
        for name, clip in samples.items():
            buffer = io.BytesIO()
            soundfile.write(buffer, (clip / peak).T.numpy(), rate, format="WAV")
            files[f"{name}.wav"] = buffer.getvalue()
        return files


WAVEFORM = WaveformKind()


def _lengths(lengths: Any, shape: tuple[int, ...]) -> Tensor:
    counts = torch.as_tensor(lengths).cpu().flatten()
    clips = shape[0] if len(shape) == 3 or (len(shape) == 2 and len(counts) != 1) else 1
    if (
        len(counts) != clips
        or ((counts < 0) | (counts > shape[-1])).any()
        or (counts.is_floating_point() and len(counts))
    ):
        raise ValueError(
            f"lengths= needs a whole number of samples, up to {shape[-1]}, for each of the "
            f"{clips} clip(s), and is {counts[:8].tolist()}."
        )
    return counts.long()


def read_audio(path: Path) -> tuple[Tensor, int]:
    """Read a file as a float32 waveform (C, T), and return it with its sample rate."""
    import soundfile  # Image users never load libsndfile.

    with soundfile.SoundFile(path) as file:
        check_clip(file.channels, file.frames)
        waveform = torch.from_numpy(file.read(file.frames, dtype="float32", always_2d=True)).T
        rate = file.samplerate
    if not waveform.numel() or not waveform.isfinite().all():
        raise ValueError("it holds no samples, or non-finite ones")
    return waveform, rate


def mono_clip(waveform: Tensor, rate: int, target_rate: int, length: int, start: float) -> Tensor:
    """Cut a mono clip (1, length) from `waveform`, (C, T), resampled from `rate` to `target_rate`.

    `start` places the clip, from 0 (the recording's beginning) to 1 (its end). A recording that is
    too short is padded.
    """
    needed = -(-length * rate // target_rate)
    first = round(start * max(waveform.shape[-1] - needed, 0))
    clip = waveform[:, first : first + needed].mean(0, keepdim=True)
    clip = resample(clip, -(-clip.shape[-1] * target_rate // rate))[:, :length]
    return clip if clip.shape[-1] == length else _pad_with_noise(clip, length)


def _pad_with_noise(clip: Tensor, length: int) -> Tensor:
    """Place a clip (1, T) at a random position in faint white noise, (1, length).

    Recorded silence is never exactly zero, and recorded words are not centred. The noise and the
    position are seeded by the clip itself, so it is padded in the same way at every reading.
    """
    generator = torch.Generator().manual_seed(zlib.crc32(clip.numpy().tobytes()))
    level = clip.square().mean().sqrt() * 10 ** (_PADDING_DECIBELS / 20)
    padded = level * torch.randn(1, length, generator=generator)
    first = int(torch.randint(length - clip.shape[-1] + 1, (), generator=generator))
    padded[:, first : first + clip.shape[-1]] = clip
    return padded
