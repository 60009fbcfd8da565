"""Change the light, tone, focus and grain of a photo, or of its styled version."""

from torch import Tensor

from sdg_transforms.nn.ops.filters import to_grey
from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.ops.resizing import resize, upsample_like
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect

_LAYOUT: NoiseLayout = {"relight": (9, 1, 1), "light": (1, 3, 3), "film": (1, 24, 24)}
#: The standard deviations of the log gain, log channel gains, log shading and log gamma.
_GAIN, _CAST, _SHADING, _GAMMA = 0.4, 0.2, 0.2, 0.3
#: The standard deviation of the saturation around 1, and the scales of the haze and the grain.
_SATURATION, _HAZE, _GRAIN = 0.45, 0.2, 0.03
#: Blurring shrinks the image to this fraction of its side, and enlarges it again.
_BLUR = 1 / 3
#: The mean grey at which a photo starts to count as bright, and at which it fully does.
_BRIGHT = 0.7, 0.8
#: Relighting is weakened for a bright photo whose grey has a smaller standard deviation than this.
_LEAST_CONTRAST = 0.07
#: It is also weakened if it leaves less than this fraction of the photo's contrast.
_LEAST_REMAINING = 0.25


def relight(x: Tensor, canvas: Canvas) -> Tensor:
    noise = canvas.noise["relight"].clamp(-2.5, 2.5)
    cast, gain, gamma, saturation, haze, focus, grain = noise.split([3] + [1] * 6, dim=1)
    coarse = resize(x, [max(round(_BLUR * side), 1) for side in x.shape[-2:]])
    x = x.lerp(upsample_like(coarse, x), focus.clamp(-0.5, 1))  # A negative weight sharpens.
    x = to_grey(x).lerp(x, (1 + _SATURATION * saturation).relu())
    x = (x.clamp(1e-4, 1).log() * (_GAMMA * gamma).exp()).add_(_GAIN * gain + _CAST * cast)
    x = x.add_(upsample_like(_SHADING * canvas.noise["light"], x)).exp().clamp(max=1)
    x = x.lerp(x.mean((1, 2, 3), keepdim=True), _HAZE * haze.relu())
    film = canvas.noise["film"]
    tiles = [-(-side // film.shape[-1]) for side in x.shape[-2:]]
    film = film.repeat(1, 1, *tiles)[..., : x.shape[-2], : x.shape[-1]]
    return x.addcmul_(film, _GRAIN * grain.relu()).clamp_(0, 1)


def relight_photo(canvas: Canvas) -> Tensor:
    """Randomly change the lighting, colour, focus and grain of the unstyled input images.

    The change is weakened for a bright image that it would wash out, such as a white object on
    white.
    """
    relit, grey = relight(canvas.image, canvas), to_grey(canvas.image.detach())
    centred = grey - spatial_mean(grey)
    variance = spatial_mean(centred.square()) + 1e-9
    remaining = spatial_mean(centred * to_grey(relit.detach())).relu() / variance
    amount = (variance / _LEAST_CONTRAST**2).minimum(remaining / _LEAST_REMAINING)
    bright = ((spatial_mean(grey) - _BRIGHT[0]) / (_BRIGHT[1] - _BRIGHT[0])).clamp(0, 1)
    return relit.lerp(canvas.image, bright * (1 - amount).relu())


RELIGHT = Effect(relight_photo, _LAYOUT, needs_style=False)
RELIGHT_STYLED = Effect(lambda canvas: relight(canvas.styled, canvas), _LAYOUT)
