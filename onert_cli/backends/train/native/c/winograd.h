/* The transforms of Winograd's F(4x4, 3x3), which has 36 multiplications where a convolution has 144.
 *
 * spread_* takes tiles of an image to their 6x6 points. Operands: points, image.
 * collect_* is the transpose of its namesake. Operands: image, points, and for the outputs a bias.
 * So y = collect_outputs(spread_inputs(x) * spread_filters(w)), and either gradient is the same with roles exchanged.
 */
#pragma once

#include "formulas.h"
#include "images.h"

enum { SIDE = 6, POINTS = SIDE * SIDE, TILE = 4 };

/* The points are 0, +-NEAR, +-FAR and infinity. These lose fewer digits than 1 and 2 would. */
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)

typedef void (*Transform)(Vector *y, const Vector *x);

/* For each point, x times the polynomial that vanishes at all the others. */
INLINE void isolate(Vector *y, const Vector *x) {
    const Vector near_even = x[4] - FAR_2 * x[2], near_odd = x[3] - FAR_2 * x[1];
    const Vector far_even = x[4] - NEAR_2 * x[2], far_odd = x[3] - NEAR_2 * x[1];
    y[0] = NEAR_2 * FAR_2 * x[0] + (x[4] - (NEAR_2 + FAR_2) * x[2]);
    y[1] = near_even + NEAR * near_odd, y[2] = near_even - NEAR * near_odd;
    y[3] = far_even + FAR * far_odd, y[4] = far_even - FAR * far_odd;
    y[5] = NEAR_2 * FAR_2 * x[1] + (x[5] - (NEAR_2 + FAR_2) * x[3]);
}

INLINE void isolate_transposed(Vector *y, const Vector *x) {
    const Vector near_even = x[1] + x[2], near_odd = x[1] - x[2], far_even = x[3] + x[4], far_odd = x[3] - x[4];
    y[0] = NEAR_2 * FAR_2 * x[0];
    y[1] = NEAR_2 * FAR_2 * x[5] - NEAR * FAR_2 * near_odd - FAR * NEAR_2 * far_odd;
    y[2] = -(NEAR_2 + FAR_2) * x[0] - FAR_2 * near_even - NEAR_2 * far_even;
    y[3] = NEAR * near_odd + FAR * far_odd - (NEAR_2 + FAR_2) * x[5];
    y[4] = x[0] + near_even + far_even;
    y[5] = x[5];
}

/* The polynomial with the `count` coefficients x, at each point. */
INLINE void evaluate(Vector *y, const Vector *x, int count) {
    const Vector near_even = x[0] + NEAR_2 * x[2], near_odd = count > 3 ? x[1] + NEAR_2 * x[3] : x[1];
    const Vector far_even = x[0] + FAR_2 * x[2], far_odd = count > 3 ? x[1] + FAR_2 * x[3] : x[1];
    y[0] = x[0];
    y[1] = near_even + NEAR * near_odd, y[2] = near_even - NEAR * near_odd;
    y[3] = far_even + FAR * far_odd, y[4] = far_even - FAR * far_odd;
    y[5] = x[count - 1];
}

INLINE void evaluate_transposed(Vector *y, const Vector *x, int count) {
    const Vector near_even = x[1] + x[2], near_odd = x[1] - x[2], far_even = x[3] + x[4], far_odd = x[3] - x[4];
    y[0] = x[0] + near_even + far_even;
    y[1] = NEAR * near_odd + FAR * far_odd;
    y[2] = NEAR_2 * near_even + FAR_2 * far_even;
    if (count > 3) y[3] = x[5] + NEAR * NEAR_2 * near_odd + FAR * FAR_2 * far_odd;
    else y[2] += x[5];
}

/* Divides by each point's polynomial there. The filters are the fewest values, so they bear it. */
INLINE void normalize(Vector *y, const Vector *x) {
    const float near = 0.5f / (NEAR_2 * (NEAR_2 - FAR_2)), far = 0.5f / (FAR_2 * (FAR_2 - NEAR_2));
    const float factors[SIDE] = {1 / (NEAR_2 * FAR_2), near, near, far, far, 1};
    UNROLLED for (int i = 0; i < SIDE; i++) y[i] = x[i] * factors[i];
}

INLINE void from_outputs(Vector *y, const Vector *x) { evaluate(y, x, TILE); }
INLINE void to_outputs(Vector *y, const Vector *x) { evaluate_transposed(y, x, TILE); }
INLINE void from_filters(Vector *y, const Vector *x) { evaluate(y, x, 3), normalize(y, y); }

INLINE void to_filters(Vector *y, const Vector *x) {
    Vector normalized[SIDE];
    normalize(normalized, x);
    evaluate_transposed(y, normalized, 3);
}

/* One vector of channels of one tile. Cells outside the image read as zero, and are not written. */
typedef struct {
    float *points, *plane;
    const float *bias;
    ptrdiff_t point_step, corner, down, across;
    unsigned rows, columns; /* A bit for each that is inside. */
} Tile;

#define EACH_OF(i, count) UNROLLED for (int i = 0; i < count; i++)
#define IS_INSIDE(i, j) __builtin_expect(tile.rows >> i & tile.columns >> j & 1, 1)
#define CELL(i, j) (tile.plane + (tile.corner + i * tile.down + j * tile.across))

INLINE void spread_tile(const Task *task, Tile tile, Transform transform, int size) {
    (void)task;
    Vector half[SIDE][SIDE], x[SIDE], y[SIDE];
    EACH_OF(i, size) {
        EACH_OF(j, size) x[j] = IS_INSIDE(i, j) ? load(CELL(i, j)) : splat(0);
        transform(half[i], x);
    }
    float *point = tile.points;
    EACH_OF(j, SIDE) {
        EACH_OF(i, size) x[i] = half[i][j];
        transform(y, x);
        EACH_OF(i, SIDE) store(point, y[i]), point += tile.point_step;
    }
}

/* With no bias, a window of zeros must give exactly 0, or RELU would let its gradient pass. Less than this is that. */
INLINE Vector noise_of(Tile tile, Vector bias) {
    Vector total = {0};
    if (is_blank(bias == 0)) return total;
    for (int i = 0; i < POINTS; i++) total += absolute(load(tile.points + i * tile.point_step));
    return keep(bias == 0, total * 1e-6f);
}

/* The outputs are stored, with their bias and clamp. Gradients are added. */
INLINE void collect_tile(const Task *task, Tile tile, Transform transform, int size) {
    const Bounds bounds = bounds_of(task);
    Vector half[SIDE][SIDE], x[SIDE], y[SIDE];
    const float *point = tile.points;
    const Vector bias = size == TILE ? load(tile.bias) : splat(0), noise = size == TILE ? noise_of(tile, bias) : bias;
    EACH_OF(j, SIDE) {
        EACH_OF(i, SIDE) x[i] = load(point), point += tile.point_step;
        transform(half[j], x);
    }
    EACH_OF(i, size) {
        EACH_OF(j, SIDE) x[j] = half[j][i];
        transform(y, x);
        EACH_OF(j, size) {
            if (!IS_INSIDE(i, j)) continue;
            if (size == TILE) store(CELL(i, j), apply_clamp(keep(~(absolute(y[j]) < noise), y[j]) + bias, bounds));
            else store(CELL(i, j), y[j] + load(CELL(i, j)));
        }
    }
}

INLINE unsigned cells_inside(ptrdiff_t first, ptrdiff_t length) {
    unsigned bits = 0;
    EACH_OF(i, SIDE) bits |= (unsigned)is_within(first + i, length) << i;
    return bits;
}

INLINE void each_tile(const Task *task, void (*visit)(const Task *, Tile, Transform, int), Transform transform,
                      int size, int image) {
    const Image cells = task->images[image], grid = task->images[1 - image];
    Tile tile = {.point_step = grid.stride[POINT], .down = cells.stride[DOWN], .across = cells.stride[ACROSS]};
    for (ptrdiff_t sample = 0; sample < task->batch.count; sample++) {
        for (ptrdiff_t row = 0; row < grid.length[DOWN]; row++) {
            const ptrdiff_t top = row * TILE - padding_of(task, DOWN);
            tile.rows = cells_inside(top, cells.length[DOWN]);
            for (ptrdiff_t column = 0; column < grid.length[ACROSS]; column++) {
                const ptrdiff_t left = column * TILE - padding_of(task, ACROSS);
                float *points = task->data[1 - image] + row * grid.stride[DOWN] + column * grid.stride[ACROSS];
                tile.columns = cells_inside(left, cells.length[ACROSS]);
                tile.corner = top * tile.down + left * tile.across;
                for (ptrdiff_t channel = 0; channel < task->columns; channel += LANES) {
                    tile.points = points + plane_of(task, 1 - image, sample, channel);
                    tile.plane = task->data[image] + plane_of(task, image, sample, channel);
                    if (task->operands > 2) tile.bias = task->data[2] + plane_of(task, 2, sample, channel);
                    visit(task, tile, transform, size);
                }
            }
        }
    }
}

static void spread_inputs(const Task *task) { each_tile(task, spread_tile, isolate, SIDE, 1); }
static void spread_outputs(const Task *task) { each_tile(task, spread_tile, from_outputs, TILE, 1); }
static void spread_filters(const Task *task) { each_tile(task, spread_tile, from_filters, 3, 1); }
static void collect_inputs(const Task *task) { each_tile(task, collect_tile, isolate_transposed, SIDE, 0); }
static void collect_outputs(const Task *task) { each_tile(task, collect_tile, to_outputs, TILE, 0); }
static void collect_filters(const Task *task) { each_tile(task, collect_tile, to_filters, 3, 0); }
