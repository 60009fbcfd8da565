// A 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray 2016), and a norm with its ReLU.
// Maps are float32, (N, H, W, C), with H and W multiples of 4, and C of V, the floats in a vector. Each 4x4 tile of the output is
// A'[U * (B' X B)]A, where X is its 6x6 input and U = G W G' holds the weights.
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef float vec __attribute__((vector_size(4 * V), aligned(4)));
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, n) _Pragma("GCC unroll 16") for (int i = 0; i < (n); i++)
#define FOR(i, n) for (long i = 0; i < (n); i++)
#define TILES 16
#define AT(pointer) (*(vec *)(pointer))

// The 1-D transforms and their transposes, from values `s` vectors apart to values `t` apart.
INLINE void input_1d(vec *to, long t, const vec *x, long s) {
    vec a = x[4 * s] - 4 * x[2 * s], b = x[3 * s] - 4 * x[s], c = x[4 * s] - x[2 * s], d = x[3 * s] - x[s];
    to[0] = 4 * x[0] - 4 * x[2 * s] + c, to[5 * t] = x[5 * s] - x[3 * s] - 4 * d;
    to[t] = a + b, to[2 * t] = a - b, to[3 * t] = c + 2 * d, to[4 * t] = c - 2 * d;
}
INLINE void input_1d_back(vec *to, long t, const vec *x, long s) {
    vec a = x[s] + x[2 * s], b = x[s] - x[2 * s], c = x[3 * s] + x[4 * s], d = x[3 * s] - x[4 * s];
    to[0] = 4 * x[0], to[t] = 4 * (x[5 * s] - b) - 2 * d, to[2 * t] = -5 * x[0] - 4 * a - c;
    to[3 * t] = b + 2 * d - 5 * x[5 * s], to[4 * t] = x[0] + a + c, to[5 * t] = x[5 * s];
}
INLINE void output_1d(vec *to, long t, const vec *x, long s) {
    vec a = x[s] + x[2 * s], b = x[s] - x[2 * s], c = x[3 * s] + x[4 * s], d = x[3 * s] - x[4 * s];
    to[0] = x[0] + a + c, to[t] = b + 2 * d, to[2 * t] = a + 4 * c, to[3 * t] = b + 8 * d + x[5 * s];
}
INLINE void output_1d_back(vec *to, long t, const vec *x, long s) {
    vec a = x[0] + x[2 * s], b = x[s] + x[3 * s], c = x[0] + 4 * x[2 * s], d = x[s] + 4 * x[3 * s];
    to[0] = x[0], to[5 * t] = x[3 * s];
    to[t] = a + b, to[2 * t] = a - b, to[3 * t] = c + 2 * d, to[4 * t] = c - 2 * d;
}

// A map that is read or written tile by tile. With `shift` 1 it is stored at half the size.
typedef struct { float *values; long channels, shift; } Map;
typedef struct { long count, height, width; } Shape;
enum Step { READ_INPUT, ADD_TO_INPUT, WRITE_OUTPUT, READ_OUTPUT };

// Move one tile between a map and its transformed values, (channels / V, 36, V).
INLINE void move_tile(enum Step step, Map map, Shape shape, long n, long top, long left, vec *tile, int inside) {
    int side = step <= ADD_TO_INPUT ? 6 : 4;
    long height = shape.height >> map.shift, width = shape.width >> map.shift, c = map.channels;
    top -= side == 6, left -= side == 6;
    for (long k = 0; k < c; k += V, tile += 36) {
        vec half[36], line[6];
        if (step == ADD_TO_INPUT) UNROLLED(j, 6) input_1d_back(half + j, 6, tile + j, 6);
        if (step == WRITE_OUTPUT) UNROLLED(j, 6) output_1d(half + j, 6, tile + j, 6);
        UNROLLED(i, side) {
            float *row = map.values + (n * height + ((top + i) >> map.shift)) * width * c + k;
            if (step == ADD_TO_INPUT) input_1d_back(line, 1, half + 6 * i, 1);
            if (step == WRITE_OUTPUT) output_1d(line, 1, half + 6 * i, 1);
            UNROLLED(j, side) {
                vec *pixel = (vec *)(row + ((left + j) >> map.shift) * c);
                int real = inside || (top + i >= 0 && top + i < shape.height && left + j >= 0 && left + j < shape.width);
                if (step == READ_INPUT || step == READ_OUTPUT) line[j] = real ? *pixel : (vec){};
                else if (real) *pixel = step == ADD_TO_INPUT ? *pixel + line[j] : line[j];
            }
            if (step == READ_INPUT) input_1d(half + 6 * i, 1, line, 1);
            if (step == READ_OUTPUT) output_1d_back(half + 6 * i, 1, line, 1);
        }
        if (step == READ_INPUT) UNROLLED(j, 6) input_1d(tile + j, 6, half + j, 6);
        if (step == READ_OUTPUT) UNROLLED(j, 6) output_1d_back(tile + j, 6, half + j, 6);
    }
}

// Move `TILES` tiles, from `first` on, between a map and a `block`, (TILES, channels / V, 36, V).
INLINE void move_block(enum Step step, Map map, Shape shape, long first, float *block, long channels) {
    long across = shape.width / 4, down = shape.height / 4;
    long n = first / (across * down), top = first / across % down * 4, left = first % across * 4;
    FOR(t, map.channels ? TILES : 0) {
        vec *tile = (vec *)(block + 36 * t * channels);
        int inside = step >= WRITE_OUTPUT || (top && left && top + 4 < shape.height && left + 4 < shape.width);
        if (n >= shape.count) memset(tile, 0, 4 * 36 * map.channels);
        else if (inside && !map.shift) move_tile(step, (Map){map.values, map.channels, 0}, shape, n, top, left, tile, 1);
        else if (inside) move_tile(step, (Map){map.values, map.channels, 1}, shape, n, top, left, tile, 1);
        else move_tile(step, map, shape, n, top, left, tile, 0);
        if ((left += 4) == shape.width) left = 0, top += 4;
        if (top == shape.height) top = 0, n++;
    }
}

// For one of the 36 values of blocks `x` and `y`, with `m` and `n` channels: y = x u or, for the
// `gradient`, u += x' y. The result is made in pieces of `rows` x `vectors`.
INLINE void product_in(int rows, int vectors, int gradient, float *x, float *y, float *u, long m, long n) {
    for (long j = 0; j < n; j += V * vectors) for (long i = 0; i < (gradient ? m : TILES); i += rows) {
        vec sum[8][3];
        UNROLLED(r, rows) UNROLLED(v, vectors) sum[r][v] = gradient ? AT(u + (i + r) * n + j + V * v) : (vec){};
        if (gradient) FOR(t, TILES) UNROLLED(r, rows) UNROLLED(v, vectors)
            sum[r][v] += x[36 * (t * m + i / V * V) + i % V + r] * AT(y + 36 * (t * n + j + V * v));
        else for (long k = 0; k < m; k += V) UNROLLED(p, V) UNROLLED(r, rows) UNROLLED(v, vectors)
            sum[r][v] += x[36 * ((i + r) * m + k) + p] * AT(u + (k + p) * n + j + V * v);
        UNROLLED(r, rows) UNROLLED(v, vectors)
            AT(gradient ? u + (i + r) * n + j + V * v : y + 36 * ((i + r) * n + j + V * v)) = sum[r][v];
    }
}
INLINE void product(int gradient, float *x, float *y, float *u, long m, long n) {
    for (int e = 0; e < 36; e++, x += V, y += V, u += m * n)
        if (n % (3 * V) == 0) product_in(V / 2, 3, gradient, x, y, u, m, n);
        else if (n % (2 * V) == 0) product_in(V / 2, 2, gradient, x, y, u, m, n);
        else product_in(8, 1, gradient, x, y, u, m, n);
}

// Convolve `x` and `low`, which is upsampled and joined to it, into `y`, with `u` (36, inputs, outputs).
void convolve(Shape shape, Map x, Map low, Map y, float *u) {
    long in = x.channels + low.channels, out = y.channels;
    float *v = aligned_alloc(64, 4 * 36 * TILES * (in + out)), *m = v + 36 * TILES * in;
    for (long first = 0; first < shape.count * shape.height * shape.width / 16; first += TILES) {
        move_block(READ_INPUT, x, shape, first, v, in);
        move_block(READ_INPUT, low, shape, first, v + 36 * x.channels, in);
        product(0, v, m, u, in, out);
        move_block(WRITE_OUTPUT, y, shape, first, m, out);
    }
    free(v);
}

// Add the gradients that follow from `dy` to `dx`, `dlow` and `du`. Here `u` and `du` are (36, outputs, inputs).
void convolve_back(Shape shape, Map x, Map low, Map dy, float *u, Map dx, Map dlow, float *du) {
    long in = x.channels + low.channels, out = dy.channels;
    float *v = aligned_alloc(64, 4 * 36 * TILES * (in + out)), *m = v + 36 * TILES * in;
    for (long first = 0; first < shape.count * shape.height * shape.width / 16; first += TILES) {
        move_block(READ_INPUT, x, shape, first, v, in);
        move_block(READ_INPUT, low, shape, first, v + 36 * x.channels, in);
        move_block(READ_OUTPUT, dy, shape, first, m, out);
        product(1, m, v, du, out, in);
        if (dx.channels) product(0, m, v, u, out, in);
        move_block(ADD_TO_INPUT, dx, shape, first, v, in);
        move_block(ADD_TO_INPUT, dlow, shape, first, v + 36 * x.channels, in);
    }
    free(v);
}

// Normalise each channel over each group of `pixels`, scale, shift and rectify. `moments` is (groups, 2, c).
void normalise(long groups, long pixels, long c, float *y, float *scale, float *shift, float *z, float *moments) {
    FOR(g, groups) {
        float *mean = moments + 2 * g * c, *variance = mean + c, gain[c];
        for (long k = 0; k < c; k += V) {
            vec sum[4] = {}, squares[4] = {};
            for (long p = 0; p < pixels; p += 4) UNROLLED(i, 4) sum[i] += AT(y + (p + i) * c + k);
            vec centre = AT(mean + k) = (sum[0] + sum[1] + sum[2] + sum[3]) / (float)pixels;
            for (long p = 0; p < pixels; p += 4) UNROLLED(i, 4) {
                vec d = AT(y + (p + i) * c + k) - centre;
                squares[i] += d * d;
            }
            AT(variance + k) = (squares[0] + squares[1] + squares[2] + squares[3]) / (float)pixels;
        }
        FOR(k, c) gain[k] = scale[k] / sqrtf(variance[k] + 1e-5f);
        for (long p = 0; p < pixels; p++, y += c, z += c) for (long k = 0; k < c; k += V) {
            vec value = (AT(y + k) - AT(mean + k)) * AT(gain + k) + AT(shift + k);
            AT(z + k) = (vec)((typeof(value > 0))value & (value > 0));
        }
    }
}

// Turn `dz` into `dy`, and add to the gradients of the scale and the shift, `dboth` (2, c).
void normalise_back(long groups, long pixels, long c, float *y, float *scale, float *shift, float *dz, float *moments, float *dy, float *dboth) {
    FOR(g, groups) for (long k = 0; k < c; k += V) {
        vec mean = AT(moments + 2 * g * c + k), inverse, sum = {}, along = {}, offset = AT(shift + k);
        FOR(i, V) inverse[i] = 1 / sqrtf(moments[(2 * g + 1) * c + k + i] + 1e-5f);
        vec gain = AT(scale + k) * inverse;
        UNROLLED(pass, 2) {
            for (long at = g * pixels * c + k; at < (g + 1) * pixels * c; at += c) {
                vec d = AT(y + at) - mean, passed = (vec)((typeof(d > 0))AT(dz + at) & (d * gain + offset > 0));
                if (pass) AT(dy + at) = gain * (passed - sum - d * along);
                else sum += passed, along += passed * d;
            }
            if (!pass) AT(dboth + k) += along * inverse, AT(dboth + c + k) += sum;
            sum /= (float)pixels, along *= inverse * inverse / (float)pixels;
        }
    }
}
