import pytest
import torch
import torch.nn.functional as F

from sdg_transforms._core.imaging import resize
from sdg_transforms.geada.generator import blend, enlarger
from sdg_transforms.geada.modulated import synthesise
from sdg_transforms.inputs.strips import Rows
from sdg_transforms.nn import ModulatedConv2d, StyleGenerator
from tests.helpers import float_photo


def test_batched_modulation_matches_per_sample_weights():
    layer = ModulatedConv2d(3, 5, 7).double()
    x, styles = torch.randn(4, 3, 6, 5).double(), torch.randn(4, 7).double()
    for image, style, result in zip(x, styles, layer(x, styles), strict=True):
        weight = (1 + layer.affine(style[None]))[..., None, None] * layer.weight / 27**0.5
        weight = weight / (weight.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
        torch.testing.assert_close(result, F.conv2d(F.pad(image, [1] * 4, "replicate"), weight))


@pytest.mark.parametrize("size", [(1, 1), (8, 12), (13, 7)])
def test_synthesis_is_the_plain_stack_of_modulated_layers(size):
    blocks = StyleGenerator(blocks=3, convolutions=2, mapping_width=7).double().blocks
    for weight in blocks.parameters():
        weight.data.normal_()
    x, styles = torch.rand(2, 3, *size).double(), torch.randn(2, 2, 7).double()
    features, images = 2 * x - 1, []
    for block in blocks:
        features = F.avg_pool2d(features, 2, ceil_mode=True) if images else features
        for layer in block.layers:
            features = F.leaky_relu(layer(features, styles[:, 0]), 0.2)
        scales = 1 + block.to_rgb.affine(styles.flatten(0, 1)).view(2, 2, -1)
        weight = block.to_rgb.weight / features.shape[1] ** 0.5
        images.append(torch.einsum("oc,bsc,bchw->bsohw", weight, scales, features).flatten(1, 2))
    image = images.pop()
    for finer in reversed(images):
        image = finer + F.interpolate(image, finer.shape[-2:], mode="bilinear")
    torch.testing.assert_close(synthesise(blocks, x, styles).flatten(1, 2), image)


@pytest.mark.parametrize("strength", [0.5, 1])
@pytest.mark.parametrize("batch", [1, 24])
def test_a_batch_draws_what_its_parts_draw(strength, batch):
    generator, x = StyleGenerator(drawings=0.7), float_photo() * torch.rand(24, 3, 1, 1)
    code = generator.draw(x)
    parts = zip(x.split(batch), code.split(batch), strict=True)
    views = torch.cat([generator(*part, strength) for part in parts])

    torch.testing.assert_close(views, generator(x, code, strength), atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (33, 17), (1, 12000)])
@pytest.mark.parametrize(
    "options", [{"drawings": 1}, {"blocks": 3, "convolutions": 2, "regions": False, "texture": 0}]
)
def test_it_runs_at_any_size(size, options):
    views = StyleGenerator(**options)(torch.rand(2, 3, *size))
    assert views.shape == (2, 3, *size) and views.min() >= 0 and views.max() <= 1


def test_every_weight_gets_a_gradient():
    generator = StyleGenerator()
    (generator(torch.rand(4, 3, 8, 8)) * torch.randn(4, 3, 8, 8)).sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in generator.parameters())


@pytest.mark.parametrize("side", [48, 200])
def test_no_strength_changes_nothing(side):
    x = float_photo(side, side)[None].expand(8, -1, -1, -1)
    torch.testing.assert_close(StyleGenerator(drawings=0.7)(x, strength=0), x, atol=1e-5, rtol=0)


def test_half_of_the_drawings_are_grey_lines_on_white():
    views = StyleGenerator(drawings=0.8)(float_photo(48, 48).expand(300, -1, -1, -1))
    grey = (views - views[:, :1]).abs().amax((1, 2, 3)) < 1e-3
    lines = grey & (views.flatten(1).median(1).values > 0.999)
    assert 0.3 < lines.float().mean() < 0.5
    assert views[lines].flatten(1).amin(1).median() < 0.5


def test_a_large_view_is_the_small_one_with_the_inputs_detail():
    full = float_photo(192, 192)[None]
    small = resize(full, (48, 48))
    torch.testing.assert_close(
        enlarger(0.9 - 0.5 * small, small, full.shape[2:], False, 1)(full, Rows.all_of(full)),
        0.9 - 0.5 * full,
    )
    generator = StyleGenerator(resolution=48)
    code = torch.randn(1, generator.code_size)
    difference = resize(generator(full, code), (48, 48)) - generator(small, code)
    assert difference.abs().mean() < 0.03


def test_blending_with_a_negative_does_not_cancel():
    x = float_photo(8, 8)[None]
    half = torch.full((1, 1, 1, 1), 0.5)
    for leads, expected in [(True, 1 - x), (False, x)]:
        view = blend(x, 1 - x, half, torch.tensor(leads), False, 1)
        torch.testing.assert_close(view, expected)
