"""A minimal, fast version of GEADA's style-modulated generator."""

import importlib
import math
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.randomness import RUN, STARTS, noise_table
from sdg_transforms._core.tensors import saturated, send, to_float
from sdg_transforms.checkpoint.config import Mixture
from sdg_transforms.geada.generator import Request
from sdg_transforms.geada.light.mapping import SINGLE, Blend, StyleMapping, turned_down
from sdg_transforms.geada.light.prior import CLIPPED, FEATURES, SHADING_GRID, Style
from sdg_transforms.inputs.strips import Read, Render, Rows, Styler, join_bands, split_bands

#: Floors on the standard deviations of an image, of its edges and of the network's output.
_LEAST_CONTRAST, _LEAST_EDGES, _LEAST_OUTPUT = 0.01, 0.01, 0.1
#: The views of an image whose standard deviation is under `_DIM` are always fitted into the range.
#: Fitting ignores pixels that lie over `_REACH` standard deviations from the view's mean.
_DIM, _REACH = 0.06, 4.0
#: A pixel's features depend on the pixels up to this far away.
MARGIN = 2
#: Image gradients well under this count as flat, so that a line drawing leaves out noise.
_FLAT_SLOPE = 0.01


class LightGenerator(nn.Module):
    """Restyle images with a two-layer network whose weights are sampled for each image.

    The network sees each pixel's colour and detail, and some grain and shading. Recolouring, tone
    curves, blur, sharpening, noise, bias fields, negatives and line drawings are all values of its
    weights, and not separate stages.

    Args:
        drawings: The probability that an image becomes a line drawing.
        inversion: The probability of a negative, among the images that are not drawings.
        mixture: How often and how two styles are blended. Without it, a view has one.
    """

    def __init__(
        self, drawings: float = 0.0, inversion: float = 0.0, mixture: Mixture | None = None
    ) -> None:
        super().__init__()
        self.drawings, self.inversion, self.mixture = drawings, inversion, mixture or SINGLE
        self.mapping = StyleMapping()
        #: All the randomness of one view is a standard normal vector of this length. It holds
        #: the grain's start and a style's code and, with a mixture, a second style's and a blend's.
        self.code_size = 1 + self.mapping.code_size
        if self.mixture.blends:
            self.code_size += self.mapping.code_size + 5 + self.mixture.grid**2
        # A feature is divided by the root of `floors + pooling @ variances`. That is the image's
        # deviation for RGB and blur, the edges' deviation for edges, and 1 for grain and shading.
        pooling = torch.zeros(FEATURES, FEATURES)
        pooling[:4, :3], pooling[4, 4] = 1 / 3, 1
        floors = torch.tensor([_LEAST_CONTRAST] * 4 + [_LEAST_EDGES, 1, 1]).square()
        self.pooling, self.floors = nn.Buffer(pooling), nn.Buffer(floors[:, None])
        self.identity = nn.Buffer(torch.eye(SHADING_GRID)[None])

    def draw(self, x: Tensor) -> Tensor:
        """Sample standard normal numbers that set a style for each image: (N, code_size)."""
        return torch.randn(len(x), self.code_size, device=x.device, dtype=x.dtype)

    def forward(
        self,
        x: Tensor,
        code: Tensor | None = None,
        strength: float = 1.0,
        drawings: float | None = None,
        inversion: float | None = None,
    ) -> Tensor:
        """Return a styled copy (a view) of each sample, in [0, 1] and in the shape of `x`.

        Args:
            x: Floats in [0, 1], (N, C, H, W) or (N, frames, C, H, W). The frames of a video or the
                slices of a volume share their style and their statistics.
            code: Standard normal numbers that set each style, (N, code_size). Random by default.
            strength: Interpolates from each image (0) to its fully styled copy (1).
            drawings, inversion: The probabilities of a line drawing and of a negative, in place of
                the generator's own. Negatives fade out from `strength` 1 down to 0.5.
        """
        images, bands = x if x.ndim == 5 else x[:, None], 1 if x.shape[-3] == 3 else x.shape[-3]
        code = (self.draw(x) if code is None else code).repeat_interleave(bands, dim=0)
        styler = LightStyler(self, code, Request(strength, drawings, inversion))
        return join_bands(styler(split_bands(images, bands)), bands).reshape(x.shape)

    def render(self, x: Tensor, code: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return views without drawings or negatives for training, and again as raw output."""
        views = self(x, code, drawings=0.0, inversion=0.0)
        return views, views[:, None]


@cache
def compiled_kernel() -> Any:
    try:
        return importlib.import_module("sdg_transforms.geada.light.kernel").restyle_all
    except ImportError:
        return None


class LightStyler(Styler):
    """One draw of the light generator. For plain CPU `samples`, the kernel does the work."""

    margin = MARGIN

    def __init__(
        self, generator: LightGenerator, code: Tensor, request: Request, samples: Any = None
    ) -> None:
        effects, strength = request.effects or {}, float(request.strength)
        self.generator, self.code = generator, code
        self.strength, self.floor = strength, request.floor
        drawings = generator.drawings if request.drawings is None else request.drawings
        inversion = generator.inversion if request.inversion is None else request.inversion
        # A negative is a large change at any strength, so it never happens at strength ≤ 0.5.
        self.inversion = inversion * min(max(2 * strength - 1, 0), 1) * effects.get("tone", 1.0)
        self.drawings = 0.0 if request.labelled else drawings * math.prod([1.0, *effects.values()])
        self.blending, self.scales = turned_down(generator.mixture, strength, *effects.items())
        #: How much of the views' change in hue and saturation is kept.
        self.colour = effects.get("colour", 1.0)
        traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
        if samples is not None and samples.is_cpu and not (traced or samples.requires_grad):
            self.kernel = compiled_kernel()

    def __call__(self, images: Tensor) -> Tensor:
        if self.kernel:
            views = self._run_kernel(images)
            return views if self.colour == 1 else self._with_colours_of(images, views)
        self._decode()
        rows = Rows.all_of(images)
        features = self._features(images, rows)
        frames, lines = sampled(rows.height, images.shape[1])
        self._measure(features[:, :, frames, lines], images.shape[2])
        return self._paint(images, features, rows)

    def for_strips(self, read: Read, height: int, step: int) -> Render:
        self._decode()
        lines = []
        for row in range(height)[sampled(height, 1)[1]]:
            rows = Rows(max(row - MARGIN, 0), min(row + MARGIN + 1, height), height)
            strip = read(rows)
            frames = sampled(height, strip.shape[1])[0]
            lines.append(self._features(strip, rows)[:, :, frames, row - rows.top].clone())
        self._measure(torch.stack(lines, dim=3), strip.shape[2])
        return lambda x, rows: self._paint(x, self._features(x, rows), rows)

    def _decode(self) -> None:
        """Turn the code into a `style` for each view, and then, with a `blend`, a second one."""
        mapping, code = self.generator.mapping, self.code[:, 1:]
        single, blended = send(torch.from_numpy(self.scales).to(code.dtype), code.device)
        self.blend, scales = None, single
        if self.generator.mixture.blends:
            first, second, rest = code.tensor_split([mapping.code_size, 2 * mapping.code_size], 1)
            self.blend, code = Blend.of(rest, self.blending), torch.cat([first, second])
            # Both styles are negatives or drawings, or neither is.
            kind = slice(len(mapping.sizes), len(mapping.sizes) + 2)
            code[len(first) :, kind] = first[:, kind]
            scales = blended.where(self.blend.chosen[:, 0], single).repeat(2, 1)
        self.style = mapping(code, self.drawings, self.inversion, scales)

    def _features(self, x: Tensor, rows: Rows) -> Tensor:
        starts = (self.code[:, 0] * STARTS).long() % STARTS
        shading = self._field(self.style.shading[: len(x)], x, rows)
        return pixel_features(x, rows, starts, shading)

    def _field(self, knots: Tensor, x: Tensor, rows: Rows) -> Tensor:
        """Stretch `knots` (N, 1, k, k) bilinearly over images, and return the `rows` of `x`."""
        identity = self.generator.identity[:, : knots.shape[2], : knots.shape[2]]
        across = F.interpolate(identity, x.shape[-1], mode="linear")[0]
        down = F.interpolate(identity, rows.height, mode="linear")[0]
        return down.T[rows.top : rows.bottom] @ knots @ across

    def _moments(self, sample: Tensor) -> tuple[Tensor, Tensor]:
        """Return each feature's mean and the deviation that it is divided by, (N, FEATURES, 1)."""
        mean = sample.mean(2, keepdim=True)
        variance = (sample - mean).square().mean(2, keepdim=True)
        return mean, (self.generator.floors + self.generator.pooling @ variance).sqrt()

    def _measure(self, sample: Tensor, channels: int) -> None:
        if self.blend:
            self.unfolded = self._moments(sample.flatten(2))
        self.layers = self._layers(self._for_each_style(sample), self.style, channels)

    def _for_each_style(self, features: Tensor) -> Tensor:
        """Flatten the features' pixels. With a blend, also fold them, and repeat them for both."""
        pixels = features.flatten(2)
        return self.blend.fold(pixels, *self.unfolded).repeat(2, 1, 1) if self.blend else pixels

    def _layers(self, sample: Tensor, style: Style, channels: int) -> list[Tensor]:
        """Put the statistics of a `sample` of features into both layers' weights and biases.

        The network then standardises its inputs, and gives its output the style's contrast and
        brightness. A grey image takes the green output.
        """
        mean, deviation = self._moments(sample)
        outputs = slice(3) if channels == 3 else slice(1, 2)
        first, second = style.first / deviation.mT, style.second[:, outputs]
        bias = style.bias - first @ mean

        output = second @ _hidden(sample, first, bias)
        centre = output.mean(2, keepdim=True)
        spread = (output - centre).square().mean((1, 2), keepdim=True)
        log_gain = style.log_contrast + style.follow_contrast * deviation[:, :1].log()
        gain = (log_gain - style.standardise * (spread + _LEAST_OUTPUT**2).log() / 2).exp()
        offset = style.brightness[:, outputs] + style.follow_brightness * mean[:, :channels]
        offset = offset - style.standardise * gain * centre

        # Move the view into the range, and shrink it if it must, so that no structure is clipped.
        reach, floor = _REACH * (spread + 1e-12).sqrt(), self.floor or 0.0
        low = (offset + gain * output.amin(2, True).maximum(centre - reach)).amin(1, True)
        high = (offset + gain * output.amax(2, True).minimum(centre + reach)).amax(1, True)
        shrink = (1 - floor) / (high - low).clamp(min=1 - floor)
        middle, half = (low + high) / 2, shrink * (high - low) / 2
        moved = middle.maximum(floor + half).minimum(1 - half) + shrink * (offset - middle)
        fitted = (deviation[:, :1] < _DIM) | (self.floor is not None)
        return [first, bias, gain * shrink.where(fitted, 1) * second, moved.where(fitted, offset)]

    def _paint(self, x: Tensor, features: Tensor, rows: Rows) -> Tensor:
        first, bias, second, offset = self.layers
        views = torch.baddbmm(offset, second, _hidden(self._for_each_style(features), first, bias))
        views = views.clamp(self.floor or 0, 1).unflatten(2, features.shape[2:]).transpose(1, 2)
        if self.blend:
            weight = self._field(self.blend.weights(self.unfolded[1]), x, rows).clamp(0, 1)
            views = views[: len(x)].lerp(views[len(x) :], weight[:, None])
        views = views if self.strength >= 1 else x.lerp(views, self.strength)
        return self._with_colours_of(x, views)

    def _with_colours_of(self, x: Tensor, views: Tensor) -> Tensor:
        """Move the hue and saturation of `views` back towards those of `x`, if `colour` asks it."""
        if self.colour == 1 or x.shape[2] == 1:
            return views
        x, floats = to_float(x), to_float(views)
        grey = floats.mean(2, True)
        chroma = (x - x.mean(2, True)).lerp(floats - grey, self.colour)
        grey = grey.maximum(-chroma.amin(2, True)).minimum(1 - chroma.amax(2, True))
        floats = (grey + chroma).clamp(0, 1)
        return floats if views.is_floating_point() else saturated(255 * floats, views.dtype)

    def _run_kernel(self, images: Tensor) -> Tensor:
        pixels = images.numpy()  # NumPy's views cost less than torch's.
        count, frames, channels, height, width = pixels.shape
        interleaved = channels == 3 and pixels.strides[2] == pixels.itemsize
        pixels = np.ascontiguousarray(pixels.transpose(0, 1, 3, 4, 2) if interleaved else pixels)
        views, floor = images.new_empty(pixels.shape), -1.0 if self.floor is None else self.floor
        self.kernel(
            pixels.reshape(count, frames, -1),
            views.numpy().reshape(count, frames, -1),
            (channels, height, width),
            interleaved,
            np.ascontiguousarray(self.code.numpy()),
            self.generator.mapping.arrays,
            self.scales,
            _grain(width),
            (self.drawings, self.inversion, min(self.strength, 1.0), floor),
            self.blending,
        )
        return views.permute(0, 1, 4, 2, 3) if interleaved else views


@lru_cache(maxsize=8)
def _grain(width: int) -> np.ndarray:
    return grain_table(torch.device("cpu"), width).numpy()


def _hidden(features: Tensor, first: Tensor, bias: Tensor) -> Tensor:
    hidden = torch.baddbmm(bias, first, features)
    hidden[:, :CLIPPED].clamp_(-1, 1)
    return hidden


def pixel_features(x: Tensor, rows: Rows, starts: Tensor, shading: Tensor) -> Tensor:
    """Compute the generator's inputs at the `rows` of images `x`, (N, frames, 1 or 3, H, W).

    The result, (N, FEATURES, frames, H, W), holds red, green, blue, a blurred copy, edge strength,
    white noise from the places `starts` (N,), and the smooth field `shading` (N, 1, H, W). The blur
    and the edges use the green channel alone, which carries most of a picture's detail.
    """
    red, green, blue = x.contiguous().expand(-1, -1, 3, -1, -1).unbind(2)
    soft = _average(_average(F.pad(green, [MARGIN] * 4, mode="replicate"), 1), 1)
    across = soft[..., 1:-1, 2:] - soft[..., 1:-1, :-2]
    down = soft[..., 2:, 1:-1] - soft[..., :-2, 1:-1]
    # The root of the gradient's length, so that a drawing shows faint outlines beside strong ones.
    edges = across.square_().addcmul_(down, down).add_(_FLAT_SLOPE**2).rsqrt_().rsqrt()
    frames, width = torch.arange(x.shape[1], device=x.device), x.shape[-1]
    lines = rows.height * frames[:, None] + torch.arange(rows.top, rows.bottom, device=x.device)
    places = (starts[:, None, None] + width * lines) % STARTS
    grain = grain_table(x.device, width).unfold(0, width, 1)[places]
    planes = [red, green, blue, _average(soft, 2), edges, grain, shading.expand_as(green)]
    return torch.stack(planes, dim=1)


def _average(x: Tensor, apart: int) -> Tensor:
    """Blur by averaging 2×2 pixels that lie `apart` pixels apart. H and W shrink by `apart`."""
    x = x[..., :-apart, :].lerp(x[..., apart:, :], 0.5)
    return x[..., :-apart].lerp(x[..., apart:], 0.5)


def grain_table(device: torch.device, width: int) -> Tensor:
    """Return white noise that has a row of `width` values at each of `STARTS` places."""
    table = noise_table(device)
    return table if width <= RUN else table.repeat(width // len(table) + 2)


def sampled(height: int, frames: int) -> tuple[slice, slice]:
    """Choose the frames and the rows from which a sample's statistics are estimated."""
    step = max(height // 16, 4)
    return slice(frames // 16, None, frames // 8 + 1), slice(min(step, height - 1) // 2, None, step)
