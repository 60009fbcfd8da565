"""A minimal, fast version of GEADA's style-modulated generator."""

import torch
from torch import Tensor, nn

from sdg_transforms.nn.light.features import grain_of, pixel_features, sample_pixels, shading_of
from sdg_transforms.nn.light.mapping import StyleMapping
from sdg_transforms.nn.light.style import CLIPPED, FEATURES, SHADING_GRID, Style
from sdg_transforms.nn.ops.strips import Rows

#: Floors on the standard deviations of an image, of its edges and of the network's output.
_LEAST_CONTRAST, _LEAST_EDGES, _LEAST_OUTPUT = 0.01, 0.01, 0.1


class LightGenerator(nn.Module):
    """Restyle images with a two-layer network whose weights are sampled for each image.

    The network sees each pixel's colour and detail, and some grain and shading. Recolouring, tone
    curves, blur, sharpening, noise, bias fields, negatives and line drawings are all values of its
    weights, and not separate stages.

    Args:
        drawings: The probability that an image becomes a line drawing.
        inversion: The probability of a negative, among the images that are not drawings.
    """

    pooling: Tensor
    floors: Tensor
    identity: Tensor

    def __init__(self, drawings: float = 0.0, inversion: float = 0.0) -> None:
        super().__init__()
        self.drawings, self.inversion = drawings, inversion
        self.mapping = StyleMapping()
        #: All the randomness of one view is a standard normal vector of this length.
        self.code_size = self.mapping.code_size + 1
        # A feature is divided by the root of `floors + pooling @ variances`. That is the image's
        # deviation for RGB and blur, the edges' deviation for edges, and 1 for grain and shading.
        pooling = torch.zeros(FEATURES, FEATURES)
        pooling[:4, :3], pooling[4, 4] = 1 / 3, 1
        floors = torch.tensor([_LEAST_CONTRAST] * 4 + [_LEAST_EDGES, 1, 1]).square()
        self.register_buffer("pooling", pooling)
        self.register_buffer("floors", floors[:, None])
        self.register_buffer("identity", torch.eye(SHADING_GRID)[None])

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
        rows: Rows | None = None,
        probe: Tensor | None = None,
    ) -> Tensor:
        """Return a styled copy (a view) of each sample, in [0, 1] and in the shape of `x`.

        Args:
            x: Floats in [0, 1], (N, C, H, W) or (N, frames, C, H, W). The frames of a video or the
                slices of a volume share their style and their statistics.
            code: Standard normal numbers that set each style, (N, code_size). Random by default.
            strength: Interpolates from each image (0) to its fully styled copy (1).
            drawings, inversion: The probabilities of a line drawing and of a negative, in place of
                the generator's own. Negatives fade out from `strength` 1 down to 0.5.
            rows, probe: If `x` is a horizontal strip of a large image: the rows that it covers, and
                blocks cut from the whole image by `probe_of`, which give the statistics. A strip
                needs `features.MARGIN` rows of context.
        """
        code = self.draw(x) if code is None else code
        # A negative is a large change at any strength, so it never happens at strength ≤ 0.5.
        inversion = self.inversion if inversion is None else inversion
        inversion *= min(max(2 * strength - 1, 0), 1)
        style = self.mapping(
            code[:, 1:], self.drawings if drawings is None else drawings, inversion
        )
        images, grain, bands = x if x.ndim == 5 else x[:, None], code[:, 0], x.shape[-3]
        if bands != 3:  # Each band is a grey image with its own statistics.
            style, grain = style.for_bands(bands), grain.repeat_interleave(bands)
            images, probe = _as_bands(images), probe if probe is None else _as_bands(probe)

        features = self._features(images, style, grain, rows)
        known = features if probe is None else self._features(probe, style, grain, None)
        sample = sample_pixels(known, (x if probe is None else probe).shape[-1])
        views = self._stylize(features, sample, style).clamp_(0, 1)

        views = views.view(x.shape[0], bands, -1, *x.shape[-2:])
        views = views.transpose(1, 2) if x.ndim == 5 else views[:, :, 0]
        return views if strength == 1 else x.lerp(views, strength).clamp(0, 1)

    def render(self, x: Tensor, code: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return restyled copies of `x` for training the generator, with no drawings or negatives.

        `code` (N, code_size) sets the styles, and is random by default. The images are returned
        twice, the second time as (N, 1, ...), where `StyleGenerator.render` returns its raw output.
        """
        views = self(x, code, drawings=0.0, inversion=0.0)
        return views, views[:, None]

    def _features(self, x: Tensor, style: Style, grain: Tensor, rows: Rows | None) -> Tensor:
        shading = shading_of(style.shading, self.identity, x.shape[-1], rows or Rows.all_of(x))
        return pixel_features(x, grain_of(grain, x), shading)

    def _stylize(self, features: Tensor, sample: Tensor, style: Style) -> Tensor:
        """Map `features` (N, FEATURES, pixels) to unclamped colours, (N, 1 or 3, pixels).

        `style` holds each image's weights for the two-layer network. The network's input and output
        are standardised with statistics from `sample`, the features of a subset of pixels.
        """
        mean = sample.mean(2, keepdim=True)
        variance = (sample - mean).square_().mean(2, keepdim=True)  # var_mean is slower on a CPU.
        pooling = self.pooling.expand(mean.shape[0], -1, -1)
        scale = torch.baddbmm(self.floors, pooling, variance).rsqrt_()
        # Folding the standardisation into the weights saves passes over the pixels.
        first = style.first * scale.mT
        bias = torch.baddbmm(style.bias, first, mean, alpha=-1)

        output = style.second.bmm(_hidden(sample, first, bias))
        centre = output.mean(2, keepdim=True)
        spread = (output - centre).square_().mean((1, 2), keepdim=True).add_(_LEAST_OUTPUT**2)
        log_gain = torch.addcmul(style.log_contrast, style.standardise, spread.log(), value=-0.5)
        gain = log_gain.addcmul(style.follow_contrast, scale[:, :1].log(), value=-1).exp_()
        colour = mean[:, : centre.shape[1]]
        offset = torch.addcmul(style.brightness, style.follow_brightness, colour)
        offset = offset.addcmul(style.standardise * gain, centre, value=-1)
        return torch.baddbmm(offset, gain * style.second, _hidden(features, first, bias))


def _hidden(features: Tensor, first: Tensor, bias: Tensor) -> Tensor:
    hidden = torch.baddbmm(bias, first, features)
    hidden[:, :CLIPPED].clamp_(-1, 1)
    return hidden


def _as_bands(x: Tensor) -> Tensor:
    """Reshape (N, frames, C, H, W) to (N·C, frames, 1, H, W)."""
    return x.transpose(1, 2).flatten(0, 1)[:, :, None]
