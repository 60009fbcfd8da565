"""Finish a styled image with other light, bolder strokes, a new background, or its subject alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import binomial_blur, resize, spatial_mean, to_grey, upsample_like
from sdg_transforms._core.numbers import between
from sdg_transforms.geada.drawings import (
    DRAWINGS,
    Canvas,
    Finish,
    Strokes,
    gradient_norm,
    ink,
    outside_ellipse,
)

#: If the subject covers less than this fraction of the image, the finder is assumed to have failed.
_LEAST_SUBJECT = 0.12
#: Pixels with a subject probability below `_DOUBT` are cleared. Above it, the kept fraction rises
#: with the slope `_GENEROSITY`.
_DOUBT, _GENEROSITY = 0.03, 8.0
#: The outline follows this subject probability. It is low, so as not to cut into the subject.
_OUTLINE_LEVEL = 0.3
#: The least and the greatest gain on the border's gradient, which give lines of 1 to 3 pixels.
_OUTLINE_GAIN = 2.0, 3.2
#: The range of the number of flat tones per standard deviation of the subject's grey.
_TONES = 0.6, 1.4
#: The standard deviation of the fill colour's logits.
_FILL = 0.7
#: The probabilities that a background is white, and that it has no texture.
_WHITE, _PLAIN = 0.3, 0.45
#: The standard deviation of the colour's logits, and the largest one of the texture's.
_COLOUR, _TEXTURE = 0.6, 1.2
#: The probability that strokes grow by up to two pixels, and not by one.
_TWICE = 0.3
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


def region_to_keep(subject: Tensor, fallback: Tensor | float = 1.0) -> Tensor:
    """Return a soft mask of the pixels that an effect must not erase: the foreground, widened."""
    missed = spatial_mean((subject > 0.5).to(subject)) < _LEAST_SUBJECT
    return (_GENEROSITY * (subject - _DOUBT)).clamp_(0, 1).maximum(missed.to(subject) * fallback)


def outline(subject: Tensor, width: Tensor) -> Tensor:
    """Return a mask, 1 on a line along the smoothed border of the foreground mask `subject`."""
    shape = (binomial_blur(binomial_blur(subject)) > _OUTLINE_LEVEL).to(subject)
    return (between(_OUTLINE_GAIN, width) * gradient_norm(binomial_blur(shape)) - 1).clamp_(0, 1)


def subject_drawing(canvas: Canvas) -> Tensor:
    """Redraw each image's foreground subject as an outline and inner lines on white paper."""
    strokes, grey = Strokes.of(canvas), binomial_blur(to_grey(canvas.image))
    ellipse = 1 - outside_ellipse(canvas, strokes)
    # An unframed drawing keeps the middle of the picture, where the finder may have missed a part.
    region = region_to_keep(canvas.subject, ellipse).maximum(
        ellipse * (strokes.framed >= canvas.pen.framed)
    )
    lines = ink(grey, strokes, canvas.pen, region).maximum(outline(canvas.subject, strokes.width))
    return (1 - lines).expand(-1, 3, -1, -1)


def subject_cartoon(canvas: Canvas) -> Tensor:
    """Redraw each image's foreground subject in a few flat colours with dark lines, on white."""
    strokes, ranges = Strokes.of(canvas), canvas.pen
    ellipse = 1 - outside_ellipse(canvas, strokes)
    region = region_to_keep(canvas.subject, ellipse).maximum(strokes.framed >= ranges.framed)
    grey, styled = to_grey(canvas.image), binomial_blur(binomial_blur(canvas.styled))
    weights = region / (spatial_mean(region) + 1e-3)
    centred = binomial_blur(binomial_blur(grey)) - spatial_mean(grey * weights)
    steps = between(_TONES, strokes.radius)
    tone = (centred * steps * (spatial_mean(centred.square() * weights) + 1e-4).rsqrt()).round()
    tone = tone * (between(ranges.steepness, strokes.steepness) / (2 * steps))
    chroma = (styled - to_grey(styled)) * (ranges.vividness * strokes.vividness)
    fill = _FILL * canvas.noise["fill"] + ranges.brightness * strokes.brightness
    colours = torch.ones_like(chroma).lerp((chroma + tone + fill).sigmoid(), region)
    lines = ink(grey, strokes, ranges, region).maximum(outline(canvas.subject, strokes.width))
    return colours * (1 - lines * strokes.darkness.sqrt())


def new_background(canvas: Canvas) -> Tensor:
    choices, tint, lightness = canvas.noise["ground"].split([3, 3, 1], dim=1)
    kind, restyled, tinted = torch.special.ndtr(choices).split(1, dim=1)
    coarse, middle, fine = (canvas.noise[name] for name in list(_GROUND)[1:])
    texture = upsample_like(upsample_like(coarse, middle) + middle, fine) + kind * fine
    texture = (texture[:, :1] + tinted * texture[:, 1:]) * (
        _TEXTURE * (kind - _PLAIN).relu() / (1 - _PLAIN)
    )
    background = (texture + _COLOUR * tint + lightness).sigmoid().maximum(kind < _WHITE)
    # An image and its negative would blend into grey.
    agreement = ((canvas.image - spatial_mean(canvas.image)) * canvas.styled).mean((1, 2, 3), True)
    subject = canvas.image.lerp(canvas.styled, restyled.maximum(agreement < 0))
    return upsample_like(background, subject).lerp(subject, region_to_keep(canvas.subject))


def bold(canvas: Canvas) -> Tensor:
    """Thicken the strokes in the styled images by up to two pixels, as a bold font would."""
    weight, softness = torch.special.ndtr(canvas.noise["bold"]).split(1, dim=1)
    grey, view = to_grey(canvas.image), canvas.styled
    ink = (grey - spatial_mean(grey)).abs()
    for amount in (2 * weight).clamp(max=1), (weight - 1 + _TWICE).relu() / _TWICE:
        ink, places = F.max_pool2d(ink, 3, 1, 1, return_indices=True)
        grown = view.flatten(2).gather(2, places.flatten(2).expand(-1, 3, -1)).view(view.shape)
        view = view.lerp(grown, amount)
    return view.lerp(binomial_blur(view), softness)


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
    """Randomly change the lighting, colour, focus and grain of the unstyled input images."""
    relit, grey = relight(canvas.image, canvas), to_grey(canvas.image.detach())
    centred = grey - spatial_mean(grey)
    variance = spatial_mean(centred.square()) + 1e-9
    remaining = spatial_mean(centred * to_grey(relit.detach())).relu() / variance
    amount = (variance / _LEAST_CONTRAST**2).minimum(remaining / _LEAST_REMAINING)
    bright = ((spatial_mean(grey) - _BRIGHT[0]) / (_BRIGHT[1] - _BRIGHT[0])).clamp(0, 1)
    return relit.lerp(canvas.image, bright * (1 - amount).relu())


_GROUND = {"ground": (7, 1, 1)} | {f"ground{side}": (4, side, side) for side in (4, 12, 36)}
_LIGHT = {"relight": (9, 1, 1), "light": (1, 3, 3), "film": (1, 24, 24)}
FINISHES = DRAWINGS | {
    "subject-drawing": Finish(subject_drawing, {}),
    "subject-cartoon": Finish(subject_cartoon, {"fill": (3, 1, 1)}),
    "new-ground": Finish(new_background, _GROUND, drawing=False),
    "relight": Finish(relight_photo, _LIGHT, hides=False, drawing=False, from_styled=False),
    "relit-painting": Finish(lambda x: relight(x.styled, x), _LIGHT, hides=False, drawing=False),
    "bold": Finish(bold, {"bold": (2, 1, 1)}),
}
