"""Run the light generator on a CPU as one compiled pass over the pixels, a few rows at a time.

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
_DIM, _REACH, _FULL_CONTRAST = 0.06, 4.0, 0.15
#: Rows are processed in blocks of about this many pixels, whose features fit the fastest cache.
_BLOCK = 512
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
    """Fill `to` with one channel from the start of `row` on, as floats in [0, 1]."""
    channels, height, width = shape
    scale = F32(1 / 255 if frame.itemsize == 1 else 1)
    if interleaved:
        source = frame[3 * row * width + channel :]
        for j in range(len(to)):
            to[j] = min(max(F32(source[3 * j]) * scale, F32(0)), F32(1))
    else:
        source = frame[(channel % channels * height + row) * width :]
        for j in range(len(to)):
            to[j] = min(max(F32(source[j]) * scale, F32(0)), F32(1))


@jit
def _blur_across(wide: Array, frame: Array, shape: Shape, interleaved: bool) -> None:
    """Fill `wide`, (H, W + 2), with the green channel blurred along its rows by [1 2 1]."""
    width = shape[2]
    line = np.empty(width + 4, F32)
    for row in range(len(wide)):
        _load(line[2:-2], frame, shape, interleaved, 1, row)
        line[0] = line[1] = line[2]
        line[width + 2] = line[width + 3] = line[width + 1]
        to = wide[row]
        for j in range(width + 2):
            to[j] = line[j] + F32(2) * line[j + 1] + line[j + 2]


@jit
def _features(to: Array, at: int, frame: Array, layout: Any, rows: range, shared: Any) -> None:
    """Write the features of consecutive `rows` of pixels into `to`, from column `at` on.

    Only drawings read the edges, and they read no grain, so the two share the fifth of six rows.
    """
    (_, height, width), (wide, table, start, shading, edges) = layout[0], shared
    for channel in range(3):
        _load(to[channel, at : at + len(rows) * width], frame, *layout, channel, rows.start)
    for row in rows:
        a, b, c = wide[max(row - 2, 0)], wide[max(row - 1, 0)], wide[row]
        d, e = wide[min(row + 1, height - 1)], wide[min(row + 2, height - 1)]
        two, blurred, edge = F32(2), to[3, at:], to[4, at:]
        grain = table[(start + row * width) % _STARTS :]
        for j in range(width):
            left = a[j] + e[j] + two * (b[j] + c[j] + d[j])
            right = a[j + 2] + e[j + 2] + two * (b[j + 2] + c[j + 2] + d[j + 2])
            blurred[j] = (left + right) * F32(1 / 64)
        for j in range(width if edges else 0):
            across = b[j + 2] - b[j] + two * (c[j + 2] - c[j]) + d[j + 2] - d[j]
            down = e[j + 1] - a[j + 1] + two * (d[j + 1] - b[j + 1])
            edge[j] = np.sqrt(np.sqrt((across * across + down * down) * F32(1 / 256) + F32(1e-4)))
        for j in range(0 if edges else width):
            edge[j] = grain[j]
        _field_row(to[5, at:], shading, row, height)
        at += width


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
    for j in range(len(above)):
        to[j] = above[j] + part * (below[j] - above[j])


@jit
def _start_blend(field: Array, fold: Array, sample: Array, code: Array, blending: Any) -> None:
    """Set the `field`, and any `fold`'s four knees, side and drop, as `Blend` has them."""
    (_, folds, slope, _, sharpness), tones = blending, [_moments(sample[n]) for n in range(4)]
    deviation = math.sqrt(1e-4 + (tones[0][1] + tones[1][1] + tones[2][1]) / 3)
    _widen(field, F32(0.5) + F32(sharpness * min(deviation / _FULL_CONTRAST, 1)) * code[5:])
    if _uniform(code[1]) < folds:
        fold[4], fold[5] = np.sign(code[2]), 1 + slope * (0.5 + _uniform(code[4]))
        for n in range(4):
            fold[n] = tones[n][0] + fold[4] * (1.5 * _uniform(code[3]) - 0.3) * deviation
        _fold(sample, fold)


@jit
def _fold(f: Array, fold: Array) -> None:
    side, drop = fold[4], fold[4] * fold[5]
    for n in range(4):
        tones, knee = f[n], fold[n]
        for j in range(len(tones)):
            tones[j] -= drop * max(side * (tones[j] - knee), F32(0))


@jit
def _weights(w: Array) -> Any:
    """Copy a row of layers into a tuple, which a loop can keep in registers."""
    return w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]


@jit
def _linear(w: Any, f: Array, j: int) -> Any:
    colours = w[9] + w[0] * f[0, j] + w[1] * f[1, j] + w[2] * f[2, j]
    return colours + w[3] * f[3, j] + w[4] * f[4, j] + w[5] * f[5, j]


@jit
def _clipped(w: Any, f: Array, j: int) -> Any:
    return min(max(_linear(w, f, j), F32(-1)), F32(1))


@jit
def _output(w: Any, f: Array, j: int, hidden: Any) -> Any:
    return _linear(w, f, j) + w[6] * hidden[0] + w[7] * hidden[1] + w[8] * hidden[2]


@jit
def _network(to: Array, f: Array, layers: Array) -> None:
    """Run the network on the features `f`, in one loop, so that its sums proceed side by side.

    Each row of `layers` has nine weights and a bias: first the clipped units', then the outputs'.
    """
    a, b, c = _weights(layers[0]), _weights(layers[1]), _weights(layers[2])
    red, green, blue = _weights(layers[3]), _weights(layers[4]), _weights(layers[5])
    for j in range(f.shape[1] if len(to) == 1 else 0):
        to[0, j] = _output(red, f, j, (_clipped(a, f, j), _clipped(b, f, j), _clipped(c, f, j)))
    for j in range(f.shape[1] if len(to) == 3 else 0):
        h = _clipped(a, f, j), _clipped(b, f, j), _clipped(c, f, j)
        values = _output(red, f, j, h), _output(green, f, j, h), _output(blue, f, j, h)
        to[0, j], to[1, j], to[2, j] = values


@jit
def _moments(values: Array) -> tuple[float, float]:
    total = squares = F32(0)
    for j in range(len(values)):
        total += values[j]
    mean = F32(total / len(values))
    for j in range(len(values)):
        squares += (values[j] - mean) * (values[j] - mean)
    return float(mean), float(squares / len(values))


@jit
def _layers(layers: Array, sample: Array, style: Array, channels: int, floor: float) -> None:
    """Put the statistics of a `sample` of features into the weights, as `LightStyler` does."""
    first, bias, second = style[:42].reshape(6, 7), style[42:48], style[48:66].reshape(3, 6)
    mean, variance = np.empty(6), np.empty(6)
    for n in range(6):
        mean[n], variance[n] = _moments(sample[n])
    deviation = math.sqrt((variance[0] + variance[1] + variance[2]) / 3 + 1e-4)
    green = 1 if channels == 1 else 0
    for unit in range(6):
        for n in range(8):  # The last is the bias.
            scale = deviation if n < 4 else math.sqrt(variance[4] + 1e-4) if n == 4 else 1
            weight = first[unit, n] / scale if n < 7 else 0
            feature = n if n < 5 else n - 1
            shift = -weight * mean[feature] if n < 7 else bias[unit]
            for row in range(unit, unit + 1) if unit < 3 else range(3, 3 + channels):
                factor = 1 if unit < 3 else second[row - 3 + green, unit]
                layers[row, feature] += factor * weight
                layers[row, 9] += factor * shift
    for row in range(channels):
        for unit in range(3):
            layers[3 + row, 6 + unit] = second[row + green, unit]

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
        for n in range(10):
            layers[3 + row, n] *= gain * shrink
        layers[3 + row, 9] += moved + shrink * (offset[row] - middle)


@jit
def _blend(view: Array, second: Array, weights: Array, floor: float) -> None:
    least, one = F32(max(floor, 0)), F32(1)
    for channel in range(len(view)):
        a, b = view[channel], second[channel]
        for j in range(len(a)):
            x, y = min(max(a[j], least), one), min(max(b[j], least), one)
            a[j] = x + min(max(weights[j], F32(0)), one) * (y - x)


@jit
def _store(frame: Array, view: Array, f: Array, layout: Any, rows: range, options: Any) -> None:
    """Clamp some `rows` of a `view`, mix them with the input in `f`, and write them to `frame`."""
    ((channels, height, width), interleaved), (_, _, strength, floor) = layout, options
    top, half = (F32(255), F32(0.5)) if frame.itemsize == 1 else (F32(1), F32(0))
    least, new, old = F32(max(floor, 0)), top * F32(strength), top * F32(1 - strength)
    for channel in range(channels):
        values, own = view[channel], f[channel]
        to = frame[(channel * height + rows.start) * width :]
        for j in range(len(rows) * width):
            value = min(half + old * own[j] + new * min(max(values[j], least), F32(1)), top)
            if interleaved:
                values[j] = value
            else:
                to[j] = value
    if interleaved:
        to, red, green, blue = frame[3 * rows.start * width :], view[0], view[1], view[2]
        for j in range(len(rows) * width):
            to[3 * j], to[3 * j + 1], to[3 * j + 2] = red[j], green[j], blue[j]


@jit
def _paint(to: Array, frame: Array, layout: Any, shared: Any, styles: Any, options: Any) -> None:
    """Restyle one `frame` with one or two sets of `layers`, and a `fold` if its drop is not 0."""
    (layers, fold, field), (channels, height, width) = styles, layout[0]
    step, strength, floor = min(max(_BLOCK // width, 1), height), options[2], options[3]
    f, weights = np.zeros((6, step * width), F32), np.zeros(step * width, F32)
    view, second = np.empty((channels, step * width), F32), np.empty((channels, step * width), F32)
    for top in range(0, height, step):
        rows = range(top, min(top + step, height))
        _features(f, 0, frame, layout, rows, shared)
        if fold[5]:
            _fold(f, fold)
        _network(view, f, layers[0])
        if len(layers) > 1:
            _network(second, f, layers[1])
            for row in rows:
                _field_row(weights[(row - top) * width :], field, row, height)
            _blend(view, second, weights, floor)
        for channel in range(channels if fold[5] and strength < 1 else 0):
            _load(f[channel, : len(rows) * width], frame, *layout, channel, top)
        _store(to, view, f, layout, rows, options)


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
    blending: Any,
) -> None:
    """Restyle `images`, (N, frames, values), into `views`. Frames are planar or `interleaved`."""
    (channels, height, width), frames = shape, images.shape[1]
    (drawings, inversion, _, floor), layout = options, (shape, interleaved)
    blends, _, _, grid, _ = blending
    step = max(height // 16, 4)
    rows = range(min(step, height - 1) // 2, height, step)
    some = range(frames // 16, frames, frames // 8 + 1)
    wide, shading = np.empty((height, width + 2), F32), np.empty((_GRID, width), F32)
    sample, field = np.zeros((6, len(some) * len(rows) * width), F32), np.empty((grid, width), F32)
    kind = len(mapping[1])  # Where a style's code chooses a negative, and next a drawing.
    size = kind + 2 + len(mapping[3])
    for n in range(len(images)):
        code, blend = codes[n, 1:], codes[n, 1 + 2 * size :]
        negative = inversion > 0 and _uniform(code[kind]) <= inversion
        drawn = drawings > 0 and _uniform(code[kind + 1]) <= drawings
        blended = int(blends > 0 and _uniform(blend[0]) < blends)
        style = _style(code, mapping, scales[blended], drawn, negative)
        start, edges, at = int(codes[n, 0] * F32(_STARTS)), style[4] != 0, 0
        _widen(shading, style[73:])
        for frame in some:
            shared = wide, table, start + frame * height * width, shading, edges
            _blur_across(wide, images[n, frame], shape, interleaved)
            for row in rows:
                _features(sample, at, images[n, frame], layout, range(row, row + 1), shared)
                at += width
        layers, fold = np.zeros((1 + blended, 6, 10), F32), np.zeros(6, F32)
        if blended:
            _start_blend(field, fold, sample, blend, blending)
        _layers(layers[0], sample, style, channels, floor)
        if blended:
            style = _style(code[size:], mapping, scales[1], drawn, negative)
            _layers(layers[1], sample, style, channels, floor)

        for frame in range(frames):
            shared = wide, table, start + frame * height * width, shading, edges
            if frames > 1:
                _blur_across(wide, images[n, frame], shape, interleaved)
            styles = layers, fold, field
            _paint(views[n, frame], images[n, frame], layout, shared, styles, options)


def _signature(pixel: Any) -> Any:
    """Declare read-only inputs, so that arrays which are read-only need no code of their own."""
    row, matrix = (types.Array(types.float32, n, "C", readonly=True) for n in (1, 2))
    mapping = types.Tuple([types.float32[:, ::1]] * 6 + [types.int64[:, ::1]])
    images, shape = types.Array(pixel, 3, "C", readonly=True), types.UniTuple(types.int64, 3)
    options = types.UniTuple(types.float64, 4)
    blending = types.Tuple([types.float64] * 3 + [types.int64, types.float64])
    layout = images, pixel[:, :, ::1], shape, types.boolean
    return types.void(*layout, matrix, mapping, matrix, row, options, blending)


_SIGNATURES = [_signature(types.uint8), _signature(types.float32)]
try:
    restyle_all = numba.njit(_SIGNATURES, cache=True, **_OPTIONS)(_restyle_all)
except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):  # No cache, or a damaged one.
    restyle_all = numba.njit(_SIGNATURES, **_OPTIONS)(_restyle_all)
