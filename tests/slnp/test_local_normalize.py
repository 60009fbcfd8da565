import pickle

import albumentations as A
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from torch import nn
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms import LocalNormalize
from tests.helpers import float_photo, photo
from tests.inputs.test_large_inputs import peak_memory

pytestmark = pytest.mark.filterwarnings("error::sdg_transforms.InputWarning")
NORMALIZE = LocalNormalize()


def test_it_removes_brightness_contrast_and_shading_and_draws_nothing():
    x, state = float_photo(96, 96), torch.get_rng_state()
    y = NORMALIZE(x)
    assert abs(y.mean()) < 0.1 and 0.8 < y.std() < 1.2
    shaded = 0.6 * x * torch.linspace(0.6, 1, 96) + 0.3
    assert (NORMALIZE(shaded) - y).abs().mean() < 0.2
    assert torch.equal(state, torch.get_rng_state()) and not NORMALIZE.state_dict()


def test_a_patch_and_its_whole_image_are_treated_alike():
    x = float_photo(256, 256)
    inner = NORMALIZE(x[:, 32:224, 32:224])[:, 56:-56, 56:-56]
    torch.testing.assert_close(inner, NORMALIZE(x)[:, 88:168, 88:168], atol=1e-3, rtol=0)


def test_every_container_gives_the_same_floats():
    x = photo()
    expected = NORMALIZE(x / 255)
    for image in (x, tvf.to_pil_image(x), tvf.to_dtype(x, torch.uint16, scale=True)):
        torch.testing.assert_close(NORMALIZE(image), expected, atol=1e-3, rtol=0)
    array = NORMALIZE(x.permute(1, 2, 0).numpy())
    assert array.dtype == np.float32
    np.testing.assert_allclose(array, expected.permute(1, 2, 0), atol=1e-4)
    for cls in (tv_tensors.Image, MetaTensor):
        assert type(NORMALIZE(cls(x))) is cls and NORMALIZE(cls(x)).dtype == torch.float32
    assert NORMALIZE(x[0].numpy()).shape == x.shape[1:]
    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        assert NORMALIZE((x / 255).to(dtype)).dtype == dtype


@pytest.mark.parametrize("shape", [(1, 1, 1), (13, 9, 50), (0, 3, 8, 8), (2, 3, 2, 41, 7)])
@pytest.mark.parametrize("value", [0.0, 0.7, -3024.0, 1e7])
def test_a_flat_image_of_any_shape_and_scale_gives_zeros(shape, value):
    assert torch.equal(NORMALIZE(torch.full(shape, value)), torch.zeros(shape))


def test_any_scale_is_taken_and_a_value_range_sets_the_floor():
    x = float_photo()[:1]
    torch.testing.assert_close(NORMALIZE(50 * x - 20), NORMALIZE(500 * x), atol=1e-3, rtol=0)
    hounsfield = LocalNormalize(value_range=(-1000, 1000))((2000 * x - 1000).round().short())
    torch.testing.assert_close(hounsfield, NORMALIZE(x), atol=0.01, rtol=0)


def test_twelve_bits_in_sixteen_give_the_floats_of_their_own_scale():
    x = float_photo()
    twelve_bits = (4095 * x).round().to(torch.uint16)
    torch.testing.assert_close(NORMALIZE(twelve_bits), NORMALIZE(x), atol=0.01, rtol=0)
    ranged = LocalNormalize(value_range=(0, 4095))
    torch.testing.assert_close(ranged(twelve_bits), NORMALIZE(x), atol=0.01, rtol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_missing_corner_spoils_only_its_surroundings(value):
    x = float_photo(96, 96)
    expected = NORMALIZE(x)[:, 64:]
    x[:, 0, 0] = value
    torch.testing.assert_close(NORMALIZE(x)[:, 64:], expected, atol=1e-3, rtol=0)


def test_a_volume_is_normalised_alike_whatever_the_order_of_its_axes():
    normalize, x = LocalNormalize(10, spatial_dims=3), torch.rand(2, 2, 7, 12, 20)
    torch.testing.assert_close(normalize(x.movedim(2, -1)).movedim(-1, 2), normalize(x))
    torch.testing.assert_close(normalize(x[1]), normalize(x)[1])
    repeated = normalize(x[:, :, :1].expand(-1, -1, 4, -1, -1))
    torch.testing.assert_close(repeated[:, :, 2], LocalNormalize(10)(x[:, :, 0]))


def test_labels_are_left_alone():
    mask = (photo()[0] > 100).byte()
    result = pickle.loads(pickle.dumps(NORMALIZE))({"mask": mask, "image": [photo()] * 2, "id": 3})
    assert result["mask"] is mask and torch.equal(result["image"][1], NORMALIZE(photo()))
    assert NORMALIZE(photo(), mask[None])[1].dtype == torch.uint8


def test_the_adapters_give_the_same_floats():
    x, mask = photo(), np.ones((24, 32), np.uint8)
    pipeline = A.from_dict(A.to_dict(A.Compose([NORMALIZE.to_albumentations()])))
    result = pipeline(image=x.permute(1, 2, 0).numpy(), mask=mask)
    np.testing.assert_allclose(result["image"], NORMALIZE(x).permute(1, 2, 0), atol=1e-4)
    assert np.array_equal(result["mask"], mask)
    volume = torch.randn(1, 12, 12, 5)
    case = NORMALIZE.to_monai()({"image": volume, "label": volume > 0})
    assert torch.equal(case["image"], LocalNormalize(spatial_dims=3)(volume))


def test_it_is_a_first_layer_under_export_autocast_and_autograd():
    model, x = nn.Sequential(LocalNormalize(), nn.Conv2d(3, 2, 1)), torch.randn(2, 3, 24, 32)
    exported = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    other = torch.randn(5, 3, 24, 32)
    torch.testing.assert_close(exported.module()(other), model(other))
    with torch.autocast("cpu", torch.bfloat16):
        normalized = NORMALIZE(x)
    assert torch.equal(normalized, NORMALIZE(x))
    small = torch.rand(1, 2, 5, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(LocalNormalize(5), small, fast_mode=True)
    flat = torch.zeros(1, 3, 8, 8, requires_grad=True)
    model(flat).square().sum().backward()
    assert flat.grad.isfinite().all()


@pytest.mark.parametrize("options", [{}, {"value_range": (-1, 2)}, {"spatial_dims": 3}])
@pytest.mark.parametrize("convert", [torch.jit.script, torch.fx.symbolic_trace])
def test_it_is_a_first_layer_under_torchscript_and_fx(convert, options):
    x, model = torch.randn(2, 3, 24, 32), nn.Sequential(LocalNormalize(10, **options), nn.ReLU())
    expected = model(x)
    torch.testing.assert_close(convert(model)(x), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("convert", [torch.jit.script, torch.fx.symbolic_trace])
def test_alone_in_a_graph_it_takes_any_size_and_scales_integers_as_it_does_eagerly(convert):
    for x in (photo(), float_photo(100, 100)[None].half()):
        torch.testing.assert_close(convert(LocalNormalize())(x), NORMALIZE(x))
    ranged, deep = LocalNormalize(value_range=(0, 4095)), 16 * photo().short()
    torch.testing.assert_close(convert(ranged)(deep), ranged(deep))
    with pytest.raises((TypeError, torch.jit.Error), match="need value_range"):
        convert(LocalNormalize())(deep)


def test_an_automatic_range_works_under_fx_and_is_refused_by_torchscript():
    model, x = nn.Sequential(LocalNormalize(value_range="auto")), 300 * torch.randn(2, 1, 24, 32)
    assert torch.equal(torch.fx.symbolic_trace(model)(x), model(x))
    with pytest.raises(ValueError, match=r"Give \(low, high\)"):
        torch.jit.script(model)


def test_sixteen_bits_keep_their_own_scale_in_a_traced_or_compiled_model():
    model, x = nn.Sequential(NORMALIZE), (16 * photo().int()).to(torch.uint16)
    for converted in (torch.fx.symbolic_trace(model), torch.compile(model, backend="eager")):
        torch.testing.assert_close(converted(x), model(x))


def test_a_traced_model_can_be_scripted():
    model, x = nn.Sequential(LocalNormalize(), nn.ReLU()), float_photo()
    torch.testing.assert_close(torch.jit.script(torch.fx.symbolic_trace(model))(x), model(x))


def test_no_pooling_counts_padding_since_onnx_would_get_the_last_cell_wrong():
    graph = torch.export.export(nn.Sequential(NORMALIZE), (torch.rand(1, 3, 100, 100),)).graph
    pools = [x for x in graph.nodes if "avg_pool2d" in str(x.target)]
    assert pools and all(x.args[5] is False for x in pools)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 1000, 1001), {}),
        ((3, 600, 601), {}),
        ((3, 600, 601), {"value_range": (0, 200)}),
        ((2, 24, 160, 160), {"spatial_dims": 3}),
    ],
)
def test_it_needs_about_three_float_copies(shape, options, dtype):
    x = torch.randint(256, shape).to(dtype)
    assert peak_memory(LocalNormalize(**options), x) <= 3.1 * 4 * x.numel()


def test_bad_input_names_the_fix():
    with pytest.raises(ValueError, match="permute"):
        NORMALIZE(torch.rand(24, 32, 3))
    with pytest.raises(ValueError, match="window"):
        LocalNormalize(0)
