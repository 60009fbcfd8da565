"""Find the subject of a photo, and finish a view with it, with other light or bolder strokes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import (
    binomial_blur,
    box_blur,
    resize,
    spatial_mean,
    to_grey,
    upsample_like,
)
from sdg_transforms._core.tensors import between
from sdg_transforms.geada.drawings import (
    Canvas,
    Finish,
    distance_from_centre,
    gradient_norm,
    ink,
    outside_ellipse,
)

#: The slope of a subject's mask at one half.
_SHARPNESS = 12.0


class SubjectFinder(nn.Module):
    """Predict a soft subject mask (B, 1, H, W) for images (B, 3, H, W) in [0, 1], of any size."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        middle, deep = 2 * width, 3 * width
        self.encoder = nn.Sequential(
            _layer(4, width, stride=2), _layer(width, middle, stride=2), _layer(middle, middle)
        )
        self.down = _layer(middle, deep, stride=2)
        self.context = nn.ModuleList(_layer(deep, deep, dilation=step) for step in (1, 2, 3))
        self.up = nn.Conv2d(deep, middle, 1)
        self.decoder = _layer(middle, middle)
        self.head = nn.Conv2d(middle, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        small = resize(images, (64, 64))
        guide = F.avg_pool2d(small, 2)
        coarse = upsample_like(self.coarse(small), guide)
        refined = guided_filter(coarse, guide, images, window=7, variance=0.002)
        return refined.sub_(0.5).mul_(_SHARPNESS).sigmoid_()

    def coarse(self, thumbnails: Tensor) -> Tensor:
        """Predict a coarse map of the subject's probability: (B, 3, 64, 64) → (B, 1, 16, 16)."""
        centred = thumbnails - thumbnails.mean((2, 3), keepdim=True)
        scale = (centred.square().mean((1, 2, 3), keepdim=True) + 1e-3).rsqrt()
        place = distance_from_centre(thumbnails).expand(len(thumbnails), 1, -1, -1)
        inputs = torch.cat([centred * scale, place], dim=1)
        fine = self.encoder(inputs.contiguous(memory_format=torch.channels_last))
        deep = self.down(fine)
        for layer in self.context:
            deep = deep + layer(deep)
        # Subtract part of the mean feature, since a subject differs from the rest of its image.
        deep = self.up(deep - deep.mean((2, 3), keepdim=True) / 2)
        features = self.decoder(fine + F.interpolate(deep, scale_factor=2.0, mode="bilinear"))
        return self.head(features).sigmoid()


def centred_ellipse(images: Tensor) -> Tensor:
    inside = (0.7 - distance_from_centre(images)).mul_(2 * _SHARPNESS).sigmoid_()
    return inside.expand(len(images), 1, -1, -1)


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.ReLU(True))


def guided_filter(
    mask: Tensor, guide: Tensor, full: Tensor, window: int, variance: float
) -> Tensor:
    """Apply the fast guided filter (He and Sun 2015) to a mask: (B, 1, h, w) → (B, 1, H, W)."""
    both = torch.cat([guide, mask], dim=1)
    mean = box_blur(both, window)
    moments = box_blur((guide[:, :, None] * both[:, None]).flatten(1, 2), window)
    covariance = moments.unflatten(1, (3, 4)) - mean[:, :3, None] * mean[:, None]
    ridge = variance * torch.eye(3, device=mask.device, dtype=mask.dtype)[:, :, None, None]
    rows, shared = covariance[:, :, :3] + ridge, covariance[:, :, 3:]
    # Use Cramer's rule: linalg.solve is slow on many small systems, and synchronises a GPU.
    adjugate = torch.linalg.cross(rows.roll(-1, 1), rows.roll(-2, 1), dim=2)
    slopes = (adjugate * shared).sum(1) / (adjugate[:, 0] * rows[:, 0]).sum(1, keepdim=True)
    offset = mean[:, 3:] - (slopes * mean[:, :3]).sum(1, keepdim=True)
    coefficients = upsample_like(box_blur(torch.cat([slopes, offset], dim=1), 3), full)
    return (coefficients[:, :3] * full).sum(1, keepdim=True).add_(coefficients[:, 3:])


class SubjectScorer(nn.Module):
    def __init__(self, width: int, grid: int, temperature: float) -> None:
        super().__init__()
        self.finder, self.grid, self.temperature = SubjectFinder(width), grid, temperature

    def forward(self, thumbnails: Tensor) -> Tensor:
        coverage = resize(self.finder.coarse(thumbnails), (self.grid, self.grid))
        return (coverage.flatten(1) + 1e-3).log() / self.temperature


def _region_to_keep(subject: Tensor, fallback: Tensor | float = 1.0) -> Tensor:
    """Widen the subject's mask. If it is too small to be trusted, add the mask `fallback`."""
    missed = spatial_mean((subject > 0.5).to(subject)) < 0.12
    return (8 * (subject - 0.03)).clamp_(0, 1).maximum(missed.to(subject) * fallback)


def _lines(canvas: Canvas, grey: Tensor, region: Tensor) -> Tensor:
    """Trace the lines inside `region`, and an outline of 1 to 3 pixels just outside the subject."""
    shape = (binomial_blur(binomial_blur(canvas.subject)) > 0.3).to(grey)
    gain = between((2.0, 3.2), canvas.uniform("width"))
    outline = (gain * gradient_norm(binomial_blur(shape)) - 1).clamp_(0, 1)
    return ink(canvas, grey, region).maximum(outline)


def _subject_drawing(canvas: Canvas) -> Tensor:
    ellipse = 1 - outside_ellipse(canvas)
    # An unframed drawing keeps the middle of the picture, where the finder may have missed a part.
    region = _region_to_keep(canvas.subject, ellipse).maximum(ellipse * ~canvas.chooses("framed"))
    return (1 - _lines(canvas, binomial_blur(to_grey(canvas.image)), region)).expand(-1, 3, -1, -1)


def _subject_cartoon(canvas: Canvas) -> Tensor:
    ellipse = 1 - outside_ellipse(canvas)
    region = _region_to_keep(canvas.subject, ellipse).maximum(~canvas.chooses("framed"))
    grey, styled = to_grey(canvas.image), binomial_blur(binomial_blur(canvas.styled))
    weights = region / (spatial_mean(region) + 1e-3)
    centred = binomial_blur(binomial_blur(grey)) - spatial_mean(grey * weights)
    steps = between((0.6, 1.4), canvas.uniform("radius"))  # Flat tones per standard deviation.
    tone = (centred * steps * (spatial_mean(centred.square() * weights) + 1e-4).rsqrt()).round()
    tone = tone * (canvas.pick("steepness") / (2 * steps))
    chroma = (styled - to_grey(styled)) * canvas.pick("vividness")
    fill = 0.7 * canvas.noise["fill"] + canvas.pick("brightness")
    colours = torch.ones_like(chroma).lerp((chroma + tone + fill).sigmoid(), region)
    return colours * (1 - _lines(canvas, grey, region) * canvas.uniform("darkness").sqrt())


def _new_background(canvas: Canvas) -> Tensor:
    choices, tint, lightness = canvas.noise["ground"].split([3, 3, 1], dim=1)
    kind, restyled, tinted = torch.special.ndtr(choices).split(1, dim=1)
    white, roughness = kind < 0.3, 1.2 * (kind - 0.45).relu() / 0.55
    coarse, middle, fine = (canvas.noise[name] for name in list(_GROUND)[1:])
    texture = upsample_like(upsample_like(coarse, middle) + middle, fine) + kind * fine
    texture = (texture[:, :1] + tinted * texture[:, 1:]) * roughness
    background = (texture + 0.6 * tint + lightness).sigmoid().maximum(white)
    # An image and its negative would blend into grey.
    agreement = ((canvas.image - spatial_mean(canvas.image)) * canvas.styled).mean((1, 2, 3), True)
    subject = canvas.image.lerp(canvas.styled, restyled.maximum(agreement < 0))
    return upsample_like(background, subject).lerp(subject, _region_to_keep(canvas.subject))


def _bold(canvas: Canvas) -> Tensor:
    """Thicken the strokes of the styled images by a pixel, and in 30% of views by a second one."""
    weight, softness = canvas.uniform("bold").split(1, dim=1)
    grey, view = to_grey(canvas.image), canvas.styled
    strokes = (grey - spatial_mean(grey)).abs()
    for amount in (2 * weight).clamp(max=1), (weight - 0.7).relu() / 0.3:
        strokes, places = F.max_pool2d(strokes, 3, 1, 1, return_indices=True)
        grown = view.flatten(2).gather(2, places.flatten(2).expand(-1, 3, -1)).view(view.shape)
        view = view.lerp(grown, amount)
    return view.lerp(binomial_blur(view), softness)


def _relit(x: Tensor, canvas: Canvas) -> Tensor:
    noise = canvas.noise["relight"].clamp(-2.5, 2.5)
    cast, gain, gamma, saturation, haze, focus, grain = noise.split([3] + [1] * 6, dim=1)
    coarse = resize(x, [max(round(side / 3), 1) for side in x.shape[-2:]])
    x = x.lerp(upsample_like(coarse, x), focus.clamp(-0.5, 1))  # A negative weight sharpens.
    x = to_grey(x).lerp(x, (1 + 0.45 * saturation).relu())
    x = (x.clamp(1e-4, 1).log() * (0.3 * gamma).exp()).add_(0.4 * gain + 0.2 * cast)
    x = x.add_(upsample_like(0.2 * canvas.noise["light"], x)).exp()
    # Overexposure could erase a labelled object, so such an image is dimmed instead of clipped.
    x = x / x.amax((1, 2, 3), True).clamp(min=1) if canvas.labelled else x.clamp(max=1)
    x = x.lerp(x.mean((1, 2, 3), keepdim=True), 0.2 * haze.relu())
    film = canvas.noise["film"]
    tiles = [-(-side // film.shape[-1]) for side in x.shape[-2:]]
    film = film.repeat(1, 1, *tiles)[..., : x.shape[-2], : x.shape[-1]]
    return x.addcmul_(film, 0.03 * grain.relu()).clamp_(0, 1)


def _relit_photo(canvas: Canvas) -> Tensor:
    """Relight the unstyled images, but less so where a bright one would lose its contrast."""
    relit, grey = _relit(canvas.image, canvas), to_grey(canvas.image.detach())
    centred = grey - spatial_mean(grey)
    variance = spatial_mean(centred.square()) + 1e-9
    remaining = spatial_mean(centred * to_grey(relit.detach())).relu() / variance
    contrast = (variance / 0.07**2).minimum(remaining / 0.25)
    bright = ((spatial_mean(grey) - 0.7) / 0.1).clamp(0, 1)
    return relit.lerp(canvas.image, bright * (1 - contrast).relu())


_GROUND = {"ground": (7, 1, 1)} | {f"ground{side}": (4, side, side) for side in (4, 12, 36)}
_LIGHT = {"relight": (9, 1, 1), "light": (1, 3, 3), "film": (1, 24, 24)}
FINISHES = {
    "subject-drawing": Finish(_subject_drawing, {}),
    "subject-cartoon": Finish(_subject_cartoon, {"fill": (3, 1, 1)}),
    "new-ground": Finish(_new_background, _GROUND, drawing=False),
    "relight": Finish(_relit_photo, _LIGHT, hides=False, drawing=False, from_styled=False),
    "relit-painting": Finish(lambda x: _relit(x.styled, x), _LIGHT, hides=False, drawing=False),
    "bold": Finish(_bold, {"bold": (2, 1, 1)}),
}
