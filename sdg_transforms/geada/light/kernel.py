"""Run the light generator on a CPU as one compiled pass over the pixels, a row at a time.

The other files here define what this computes, and a test holds the two together. This
file imports nothing from the package, since numba's cache notices changes to this file alone.
"""

import math
import pickle
from typing import Any

import numba
import numpy as np
from numba import types

Array = np.ndarray
Shape = tuple[int, int, int]
F32 = np.float32
_STARTS, _GRID = 2**20, 9
_DIM, _REACH = 0.06, 4.0
# Without "nnan" and "ninf", which would make comparisons with NaN undefined.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
}
jit = numba.njit(**_OPTIONS)


@jit
def _uniform(normal: float) -> float:
    return 0.5 + 0.5 * math.erf(normal * 0.5**0.5)


@jit
def _style(code: Array, mapping: Any, scales: Array, drawn: bool, negative: bool) -> Array:
    """Turn one code into a flat style, as `StyleMapping` does."""
    ramps, sizes, rescale, directions, fixed, drawing, owners = mapping
    count = len(sizes)
    style = np.zeros(fixed.shape[1], F32)
    size, change = np.zeros(len(scales), F32), np.zeros(len(scales), F32)

    for n in range(count):
        ramp = ramps[0, n] + ramps[1, n] * math.erf(code[n] * 0.5**0.5)
        amount = F32(max(ramp, 0) ** ramps[2, n])
        _add(size, sizes[n], amount)
        _add(change, rescale[n], amount)
        if drawn:
            _add(style, drawing[n], amount)
    if drawn:
        return style
    for n in range(len(size)):
        size[n] *= scales[n] * 2 ** math.tanh(change[n])
    _add(style, fixed[0], F32(1))
    for n in range(len(directions)):
        weight = size[owners[0, n]] * (F32(1) if owners[1, n] else code[count + 2 + n])
        if weight != 0:
            _add(style, directions[n], weight)
    if negative:
        for n in range(len(style)):
            style[n] = fixed[2, n] + fixed[1, n] * style[n]
    return style


@jit
def _add(total: Array, values: Array, weight: float) -> None:
    for j in range(len(total)):
        total[j] += weight * values[j]


@jit
def _load(to: Array, frame: Array, shape: Shape, interleaved: bool, channel: int, row: int) -> None:
    """Read one row of one channel as floats in [0, 1]."""
    channels, height, width = shape
    scale = F32(1 / 255 if frame.itemsize == 1 else 1)
    if interleaved:
        source = frame[3 * row * width + channel :]
        for j in range(width):
            to[j] = min(max(F32(source[3 * j]) * scale, F32(0)), F32(1))
    else:
        source = frame[(channel % channels * height + row) * width :]
        for j in range(width):
            to[j] = min(max(F32(source[j]) * scale, F32(0)), F32(1))


@jit
def _blur_across(wide: Array, frame: Array, shape: Shape, interleaved: bool) -> None:
    """Fill `wide`, (H, W + 2), with the green channel blurred along its rows by [1 2 1]."""
    width = shape[2]
    line = np.empty(width + 4, F32)
    for row in range(len(wide)):
        _load(line[2:], frame, shape, interleaved, 1, row)
        line[0] = line[1] = line[2]
        line[width + 2] = line[width + 3] = line[width + 1]
        to = wide[row]
        for j in range(width + 2):
            to[j] = line[j] + F32(2) * line[j + 1] + line[j + 2]


@jit
def _features(
    to: Array,
    frame: Array,
    shape: Shape,
    interleaved: bool,
    row: int,
    wide: Array,
    grain: Array,
    shading: Array,
    edges: bool,
) -> None:
    """Fill the first seven rows of `to` with the features of one row of pixels."""
    _, height, width = shape
    for channel in range(3):
        _load(to[channel], frame, shape, interleaved, channel, row)
    a, b, c = wide[max(row - 2, 0)], wide[max(row - 1, 0)], wide[row]
    d, e = wide[min(row + 1, height - 1)], wide[min(row + 2, height - 1)]
    two, blurred, edge, white, smooth = F32(2), to[3], to[4], to[5], to[6]
    for j in range(width):
        left = a[j] + e[j] + two * (b[j] + c[j] + d[j])
        right = a[j + 2] + e[j + 2] + two * (b[j + 2] + c[j + 2] + d[j + 2])
        blurred[j] = (left + right) * F32(1 / 64)
    for j in range(width if edges else 0):
        across = b[j + 2] - b[j] + two * (c[j + 2] - c[j]) + d[j + 2] - d[j]
        down = e[j + 1] - a[j + 1] + two * (d[j + 1] - b[j + 1])
        edge[j] = np.sqrt(np.sqrt((across * across + down * down) * F32(1 / 256) + F32(1e-4)))
    for j in range(width):
        white[j] = grain[j]
    _field_row(smooth, shading, row, height)


@jit
def _place(index: int, length: int, knots: int) -> tuple[int, Any]:
    """Find a pixel between two knots of a field, as bilinear interpolation does."""
    at = min(max((index + 0.5) * knots / length - 0.5, 0), knots - 1)
    knot = min(int(at), knots - 2)
    return knot, F32(at - knot)


@jit
def _widen(field: Array, knots: Array) -> None:
    """Stretch each row of a square of `knots`, which is flat, to the width of `field`."""
    side, width = field.shape
    for j in range(width):
        knot, part = _place(j, width, side)
        for line in range(side):
            left, right = knots[side * line + knot], knots[side * line + knot + 1]
            field[line, j] = left + part * (right - left)


@jit
def _field_row(to: Array, field: Array, row: int, height: int) -> None:
    knot, part = _place(row, height, len(field))
    above, below = field[knot], field[knot + 1]
    for j in range(len(to)):
        to[j] = above[j] + part * (below[j] - above[j])


@jit
def _fold_of(code: Array, sample: Array, slope: float) -> Array:
    """Return the knees of the four tones, the side and the drop of a fold, as `Blend` has them."""
    fold, variance = np.empty(6, F32), 1e-4
    for n in range(4):
        fold[n], own = _moments(sample[n])
        variance += own / 3 if n < 3 else 0
    fold[4], fold[5] = np.sign(code[2]), 1 + slope * (0.5 + _uniform(code[4]))
    for n in range(4):
        fold[n] += fold[4] * (1.5 * _uniform(code[3]) - 0.3) * math.sqrt(variance)
    return fold


@jit
def _fold(f: Array, fold: Array) -> None:
    side, drop = fold[4], fold[4] * fold[5]
    for n in range(4):
        tones, knee = f[n], fold[n]
        for j in range(len(tones)):
            tones[j] -= drop * max(side * (tones[j] - knee), F32(0))


@jit
def _network(to: Array, f: Array, layers: Array) -> None:
    """Run the network on features `f`, whose last three rows receive the clipped units.

    Each row of `layers` has ten weights and a bias: first the clipped units', then the outputs'.
    """
    for unit in range(3):
        w0, w1, w2, w3, w4, w5, w6, _, _, _, bias = layers[unit]
        hidden = f[7 + unit]
        for j in range(len(hidden)):
            tones = bias + w0 * f[0, j] + w1 * f[1, j] + w2 * f[2, j] + w3 * f[3, j]
            total = tones + w4 * f[4, j] + w5 * f[5, j] + w6 * f[6, j]
            hidden[j] = min(max(total, F32(-1)), F32(1))
    for channel in range(len(to)):
        w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, bias = layers[3 + channel]
        output = to[channel]
        for j in range(len(output)):
            tones = bias + w0 * f[0, j] + w1 * f[1, j] + w2 * f[2, j] + w3 * f[3, j]
            total = tones + w4 * f[4, j] + w5 * f[5, j] + w6 * f[6, j]
            output[j] = total + w7 * f[7, j] + w8 * f[8, j] + w9 * f[9, j]


@jit
def _moments(values: Array) -> tuple[float, float]:
    """Return the mean and the variance of `values`."""
    total = squares = F32(0)
    for j in range(len(values)):
        total += values[j]
    mean = F32(total / len(values))
    for j in range(len(values)):
        squares += (values[j] - mean) * (values[j] - mean)
    return float(mean), float(squares / len(values))


@jit
def _layers(sample: Array, style: Array, channels: int, floor: float) -> Array:
    """Put the statistics of a `sample` of features into the weights, as `LightStyler` does."""
    first, bias, second = style[:42].reshape(6, 7), style[42:48], style[48:66].reshape(3, 6)
    mean, variance = np.empty(7), np.empty(7)
    for n in range(7):
        mean[n], variance[n] = _moments(sample[n])
    deviation = math.sqrt((variance[0] + variance[1] + variance[2]) / 3 + 1e-4)
    layers, green = np.zeros((6, 11), F32), 1 if channels == 1 else 0
    for unit in range(6):
        for n in range(8):  # The last is the bias.
            scale = deviation if n < 4 else math.sqrt(variance[4] + 1e-4) if n == 4 else 1
            weight = first[unit, n] / scale if n < 7 else 0
            shift = -weight * mean[n] if n < 7 else bias[unit]
            for row in range(unit, unit + 1) if unit < 3 else range(3, 3 + channels):
                factor = 1 if unit < 3 else second[row - 3 + green, unit]
                layers[row, n] += factor * weight
                layers[row, 10] += factor * shift
    for row in range(channels):
        for unit in range(3):
            layers[3 + row, 7 + unit] = second[row + green, unit]

    output, centre, spread = np.empty((channels, sample.shape[1]), F32), np.empty(3), 0.0
    _network(output, sample, layers)
    for row in range(channels):
        centre[row], own = _moments(output[row])
        spread += own / channels
    log_contrast, brightness = style[66], style[67 + green : 70]
    follow_contrast, follow_brightness, standardise = style[70:73]
    log_gain = log_contrast + follow_contrast * math.log(deviation)
    gain = math.exp(log_gain - standardise * math.log(spread + 0.01) / 2)
    offset, low, high, reach = np.empty(3), np.inf, -np.inf, _REACH * math.sqrt(spread)
    for row in range(channels):
        offset[row] = brightness[row] + follow_brightness * mean[row]
        offset[row] -= standardise * gain * centre[row]
    shrink, middle, moved = 1.0, 0.0, 0.0
    if floor >= 0 or deviation < _DIM:
        for row in range(channels):
            low = min(low, offset[row] + gain * max(output[row].min(), centre[row] - reach))
            high = max(high, offset[row] + gain * min(output[row].max(), centre[row] + reach))
        floor = max(floor, 0)
        shrink, middle = (1 - floor) / max(high - low, 1 - floor), (low + high) / 2
        half = shrink * (high - low) / 2
        moved = min(max(middle, floor + half), 1 - half)
    for row in range(channels):
        for n in range(11):
            layers[3 + row, n] *= gain * shrink
        layers[3 + row, 10] += moved + shrink * (offset[row] - middle)
    return layers


@jit
def _blend(view: Array, second: Array, weights: Array, floor: float) -> None:
    """Clamp a row of two views, and blend the `second` into the first."""
    least, one = F32(max(floor, 0)), F32(1)
    for channel in range(len(view)):
        a, b = view[channel], second[channel]
        for j in range(len(a)):
            x, y = min(max(a[j], least), one), min(max(b[j], least), one)
            a[j] = x + min(max(weights[j], F32(0)), one) * (y - x)


@jit
def _store(
    frame: Array,
    view: Array,
    f: Array,
    shape: Shape,
    interleaved: bool,
    row: int,
    strength: float,
    floor: float,
) -> None:
    """Clamp one row of a `view`, mix it with the input in `f`, and write it into `frame`."""
    channels, height, width = shape
    top, half = (F32(255), F32(0.5)) if frame.itemsize == 1 else (F32(1), F32(0))
    least, new, old = F32(max(floor, 0)), top * F32(strength), top * F32(1 - strength)
    for channel in range(channels):
        values, own = view[channel], f[channel]
        for j in range(width):
            values[j] = min(half + old * own[j] + new * min(max(values[j], least), F32(1)), top)
    if interleaved:
        to, red, green, blue = frame[3 * row * width :], view[0], view[1], view[2]
        for j in range(width):
            to[3 * j], to[3 * j + 1], to[3 * j + 2] = red[j], green[j], blue[j]
    for channel in range(0 if interleaved else channels):
        to, values = frame[(channel * height + row) * width :], view[channel]
        for j in range(width):
            to[j] = values[j]


def _restyle_all(
    images: Array,
    views: Array,
    shape: Shape,
    interleaved: bool,
    codes: Array,
    mapping: Any,
    scales: Array,
    table: Array,
    options: Any,
    mixture: Any,
) -> None:
    """Restyle `images`, (N, frames, values), into `views`. Frames are planar or `interleaved`."""
    (channels, height, width), frames = shape, images.shape[1]
    drawings, inversion, strength, floor = options
    step = max(height // 16, 4)
    rows = range(min(step, height - 1) // 2, height, step)
    some = range(frames // 16, frames, frames // 8 + 1)
    wide, shading = np.empty((height, width + 2), F32), np.empty((_GRID, width), F32)
    f, view = np.zeros((10, width), F32), np.empty((2, channels, width), F32)
    sample = np.empty((10, len(some) * len(rows) * width), F32)
    blends, folds, slope, grid, sharpness = mixture

    field, weights = np.empty((grid, width), F32), np.empty(width, F32)
    layers, fold = np.empty((2, 6, 11), F32), np.empty(6, F32)
    kind = len(mapping[1])
    size = kind + 2 + len(mapping[3])
    for n in range(len(images)):
        code, blend = codes[n, 1:], codes[n, 1 + 2 * size :]
        negative = inversion > 0 and _uniform(code[kind]) <= inversion
        drawn = drawings > 0 and _uniform(code[kind + 1]) <= drawings
        blended = int(blends > 0 and _uniform(blend[0]) < blends)
        style = _style(code, mapping, scales[blended], drawn, negative)
        start, edges = int(codes[n, 0] * F32(_STARTS)), style[4] != 0
        _widen(shading, style[73:])
        filled = 0
        for frame in some:
            _blur_across(wide, images[n, frame], shape, interleaved)
            for row in rows:
                grain = table[(start + (frame * height + row) * width) % _STARTS :]
                _features(f, images[n, frame], shape, interleaved, row, wide, grain, shading, edges)
                for feature in range(7):
                    to, values = sample[feature, filled:], f[feature]
                    for j in range(width):
                        to[j] = values[j]
                filled += width
        folded = blended > 0 and _uniform(blend[1]) < folds
        if folded:
            fold = _fold_of(blend, sample, slope)
            _fold(sample, fold)
        layers[0] = _layers(sample, style, channels, floor)
        if blended:
            style = _style(code[size:], mapping, scales[1], drawn, negative)
            layers[1] = _layers(sample, style, channels, floor)
            _widen(field, F32(0.5) + F32(sharpness) * blend[5:])
        for frame in range(frames):
            if frames > 1:
                _blur_across(wide, images[n, frame], shape, interleaved)
            for row in range(height):
                grain = table[(start + (frame * height + row) * width) % _STARTS :]
                _features(f, images[n, frame], shape, interleaved, row, wide, grain, shading, edges)
                if folded:
                    _fold(f, fold)
                _network(view[0], f, layers[0])
                if blended:
                    _network(view[1], f, layers[1])
                    _field_row(weights, field, row, height)
                    _blend(view[0], view[1], weights, floor)
                for channel in range(channels if folded and strength < 1 else 0):
                    _load(f[channel], images[n, frame], shape, interleaved, channel, row)
                _store(views[n, frame], view[0], f, shape, interleaved, row, strength, floor)


def _signature(pixel: Any) -> Any:
    """Declare read-only inputs, so that arrays which are read-only need no code of their own."""
    row, matrix = (types.Array(types.float32, n, "C", readonly=True) for n in (1, 2))
    mapping = types.Tuple([types.float32[:, ::1]] * 6 + [types.int64[:, ::1]])
    images, shape = types.Array(pixel, 3, "C", readonly=True), types.UniTuple(types.int64, 3)
    options = types.UniTuple(types.float64, 4)
    mixture = types.Tuple([types.float64] * 3 + [types.int64, types.float64])
    layout = images, pixel[:, :, ::1], shape, types.boolean
    return types.void(*layout, matrix, mapping, matrix, row, options, mixture)


_SIGNATURES = [_signature(types.uint8), _signature(types.float32)]
try:
    restyle_all = numba.njit(_SIGNATURES, cache=True, **_OPTIONS)(_restyle_all)
except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):  # No cache, or a damaged one.
    restyle_all = numba.njit(_SIGNATURES, **_OPTIONS)(_restyle_all)
