// A 3x3 convolution of (N, H, W, C) maps with C a multiple of 64, by the one-dimensional Toom-Cook matrices
// B (P, IN), G (P, 3) and A (P, OUT) that the compiler is given. Weights are (outputs, 3, 3, inputs).
#include <stdlib.h>
enum { V = __BIGGEST_ALIGNMENT__ > 32 ? 16 : 8, ROWS = V > 8 ? 8 : 6 };  // Floats in a vector, and rows summed at once.
typedef float vec __attribute__((vector_size(4 * V), aligned(4)));
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, n) _Pragma("GCC unroll 9") for (int i = 0; i < (n); i++)
#define FOR(i, n, step) for (long i = 0; i < (n); i += step)
enum { TILES = 48, WIDE = 64 / V * TILES + 1, THIN = 2 * TILES + 2, PANEL = 130 };  // Vectors between points.
static const float b[] = {B}, g[] = {G}, a[] = {A};
typedef struct { float *values; long count, height, width, channels; } Map;

// Compute M X M' for a matrix `m` (P, side), or M' X M if `back`. Entries are `s` and `t` vectors apart.
INLINE void sandwich(const float *m, int side, int back, vec *to, long t, const vec *x, long s) {
    int in = back ? P : side, out = back ? side : P;
    vec half[P * P];
    UNROLLED(pass, 2) for (int j = 0; j < (pass ? out : in); j++) UNROLLED(r, out) {
        vec sum = -(vec){};
        UNROLLED(c, in) if (m[back ? c * side + r : r * side + c])
            sum += m[back ? c * side + r : r * side + c] * (pass ? half[j * in + c] : x[(c * in + j) * s]);
        *(pass ? to + (j * out + r) * t : half + r * in + j) = sum;
    }
}

// Transform V channels of `tiles` tiles of the input or the output into `points`, or add them `back`.
INLINE void move(int input, int back, Map map, long channel, long first, long tiles, vec *points, long t, long e) {
    int side = input ? IN : OUT, step = input ? OUT * STRIDE : OUT, across = map.width / step, down = map.height / step;
    for (int tile = first; tile < first + tiles; tile++, points += t) {
        int n = tile / (across * down), top = tile / across % down * step - input, left = tile % across * step - input;
        vec pixels[IN * IN];
        if (back) sandwich(input ? b : a, side, 1, pixels, 1, points, e);
        for (int i = 0; i < side; i++) UNROLLED(j, side) {
            vec *at = (vec *)(map.values + ((n * map.height + top + i) * map.width + left + j) * map.channels + channel);
            int real = !input || (top + i >= 0 && top + i < map.height && left + j >= 0 && left + j < map.width);
            if (!back) pixels[i * side + j] = real ? *at : (vec){};
            else if (real) *at = input ? *at + pixels[i * side + j] : pixels[i * side + j];
        }
        if (!back) sandwich(input ? b : a, side, 0, points, e, pixels, 1);
    }
}

// Set `to` (rows, 2V), or `add` to it, the product of `x` (rows, depth) with strides `r` and `d`, and `y` (depth, 2V).
INLINE void product(vec *to, int add, const float *x, long r, long d, const vec *y, long rows, long depth) {
    FOR(i, rows, 16) UNROLLED(part, 15 / ROWS + 1) {
        vec sum[2 * ROWS], *own = to + 2 * (i + ROWS * part);
        int count = part < 2 ? ROWS : 4;
        UNROLLED(n, count) UNROLLED(v, 2) sum[2 * n + v] = add ? own[2 * n + v] : (vec){};
        _Pragma("GCC unroll 4") FOR(k, depth, 1) UNROLLED(n, count) UNROLLED(v, 2)
            sum[2 * n + v] += x[(i + ROWS * part + n) * r + k * d] * y[2 * k + v];
        UNROLLED(n, count) UNROLLED(v, 2) own[2 * n + v] = sum[2 * n + v];
    }
}

// Convolve `x` into `y` or, going `back` from the gradient `y`, add to the gradients `dx` and `dw`.
INLINE void run(int back, Map x, Map y, float *w, Map dx, float *dw) {
    Map from = back ? y : x, to = back ? dx : y;
    long all = y.count * y.height * y.width / (OUT * OUT), in = x.channels, size = P * P * WIDE;
    vec *wide = aligned_alloc(64, 4 * V * size * (from.channels / 64)), taps[9];
    static _Alignas(64) vec u[P * P * PANEL], sum[P * P * THIN], v[P * P * THIN], panel[64][9][2];
    for (long first = 0, tiles; (tiles = all == 64 ? 32 : all - first < TILES ? all - first : TILES), first < all; first += tiles) {
        FOR(c, from.channels, V) move(!back, 0, from, c, first, tiles, wide + c / 64 * size + c % 64 / V, 64 / V, WIDE);
        FOR(j, to.channels, 2 * V) {
            if (back) FOR(h, 2, 1) move(1, 0, x, j + V * h, first, tiles, v + h, 2, THIN);
            FOR(c, from.channels, 64) {
                FOR(row, back ? 64 : 2 * V, 1) FOR(tap, 9, 1)
                    if (back) FOR(h, 2, 1) panel[row][tap][h] = *(vec *)(w + ((c + row) * 9 + tap) * in + j + V * h);
                    else _Pragma("GCC unroll 8") FOR(k, 64, 1) ((float *)panel[k][tap])[row] = w[((j + row) * 9 + tap) * in + c + k];
                FOR(k, 64, 1) FOR(h, 2, 1) sandwich(g, 3, 0, u + 2 * k + h, PANEL, panel[k][0] + h, 2);
                FOR(e, P * P, 1) {
                    float *own = (float *)(wide + c / 64 * size + e * WIDE);
                    product(sum + e * THIN, c > 0, own, 64, 1, u + e * PANEL, tiles, 64);
                    if (back) product(u + e * PANEL, 0, own, 1, 64, v + e * THIN, 64, tiles);
                }
                if (back) FOR(k, 64, 1) FOR(h, 2, 1) {
                    sandwich(g, 3, 1, taps, 1, u + 2 * k + h, PANEL);
                    UNROLLED(tap, 9) *(vec *)(dw + ((c + k) * 9 + tap) * in + j + V * h) += taps[tap];
                }
            }
            FOR(h, 2, 1) move(back, 1, to, j + V * h, first, tiles, sum + h, 2, THIN);
        }
    }
    free(wide);
}
void convolve(Map x, Map y, float *w) { run(0, x, y, w, x, 0); }
void convolve_back(Map x, Map dy, float *w, Map dx, float *dw) { run(1, x, dy, w, dx, dw); }
