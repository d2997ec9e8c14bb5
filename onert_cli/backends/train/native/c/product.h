/* c = clamp(bias + the sum over the depth of a * b), or c += that sum. Operands: c, a, b, bias.
 *
 * Rows and depth may each be several strided axes, whose offsets are looked up in small tables. So views of
 * the tensors make this a matrix product or a convolution in any direction, with no unfolded or padded copy.
 * Where `a` has the columns too it is multiplied lane by lane, which is a depthwise convolution.
 *
 * gated_product ends a gradient as bias_gradient would: it zeroes c where the gate is at a bound of the clamp,
 * and adds what is left to the totals. Operands: c, a, b, totals, gate.
 */
#pragma once

#include "tiles.h"

/* Floats of b that are packed at once, and stay in the second-level cache while every row of a passes. */
enum { PACKED = 48 * 1024, GATE = 4 };

typedef struct {
    Offsets rows, depth;
    ptrdiff_t packed_rows[BLOCK + LANES];
    Cursor row_cursor, depth_cursor;
    _Alignas(64) float b[PACKED], c[BLOCK * PANEL], bias[PANEL];
} Workspace;

/* Up to `most` equal panels from the columns that are left. */
INLINE Panels next_panels(ptrdiff_t left, bool lanewise, ptrdiff_t most) {
    const ptrdiff_t vectors = (left + LANES - 1) / LANES, widest = lanewise ? 2 : MOST_VECTORS;
    if (vectors <= widest) return (Panels){1, left, (int)vectors};
    const bool is_even = left % LANES == 0;
    ptrdiff_t size = widest, count = (vectors - widest + 1) / widest;
    if (is_even && vectors % widest == 0) count = vectors / widest;
    else if (is_even && widest == 4 && vectors % 3 == 0) size = 3, count = vectors / 3;
    else if (count == 0) size = vectors / 2, count = 1;
    else count = least(count, (vectors - 2) / widest);
    if (count == 0) size = 1, count = 1;
    return (Panels){next_block(count, most), size * LANES, (int)size};
}

/* Some panels and one block of the depth, for all rows. What cannot be read as vectors goes through the workspace. */
INLINE void multiply_block(const Task *task, Workspace *space, Strip strip, bool packs_b, bool packs_c) {
    const ptrdiff_t *stride = task->column_stride, pitch = strip.panels.vectors * LANES;
    float *const c = strip.c;
    if (packs_b || packs_c)
        for (ptrdiff_t i = 0; i < (packs_c ? BLOCK : strip.depth); i++) space->packed_rows[i] = i * pitch;
    if (packs_b) {
        pack(space->b, pitch, strip.panels, strip.b, strip.b_depth, strip.depth, stride[2]);
        strip.b = space->b, strip.b_step = strip.depth * pitch, strip.b_depth = space->packed_rows;
    }
    for (ptrdiff_t row = 0, count; row < task->rows.count; row += count) {
        count = next_block(task->rows.count - row, BLOCK);
        if (count < task->rows.count) list_offsets(space->rows, 0, 1, &space->row_cursor, &task->rows, count);
        if (packs_c && strip.resumes) pack(space->c, pitch, strip.panels, c, space->rows[0], count, stride[0]);
        if (packs_c) strip.c = space->c;
        multiply_rows(&strip, packs_c ? space->packed_rows : space->rows[0], space->rows[1], count, stride[1] != 0);
        if (packs_c) unpack(c, space->c, pitch, strip.panels.width, space->rows[0], count, stride[0]);
    }
}

static void multiply_item(const Task *task, Workspace *space, const ptrdiff_t *start) {
    const ptrdiff_t *stride = task->column_stride, depth = task->depth.count;
    const bool lanewise = stride[1] != 0, is_gated = task->operands > GATE, is_narrow = task->columns < LANES;
    /* Rows of b that lie far apart evict each other from the cache, so many uses repay a copy. */
    const bool is_b_scattered = !lanewise && task->rows.count >= 24 && task->depth.innermost->stride[2] >= 256;
    const bool packs_b = stride[2] != 1 || is_narrow || is_b_scattered, packs_c = stride[0] != 1 || is_narrow;
    const bool packs_bias = stride[3] != 1 || is_narrow;
    const ptrdiff_t most_panels = packs_c || (packs_bias && stride[3]) ? 1 : PACKED / PANEL / least(depth + !depth, BLOCK);
    Strip strip = {.a_depth = space->depth[1], .b_depth = space->depth[2], .bounds = bounds_of(task)};
    for (ptrdiff_t column = 0; column < task->columns; column += strip.panels.count * strip.panels.width) {
        strip.panels = next_panels(task->columns - column, lanewise, most_panels);
        float *at[STRIDED_OPERANDS];
        for (int i = 0; i < STRIDED_OPERANDS; i++) at[i] = task->data[i] + start[i] + column * stride[i];
        strip.c = at[0], strip.a = at[1], strip.b = at[2], strip.bias = at[3];
        strip.b_step = strip.bias_step = strip.panels.width;
        if (packs_bias) {
            const Panels first = {1, strip.panels.width, strip.panels.vectors};
            pack(space->bias, PANEL, first, strip.bias, (const ptrdiff_t[]){0}, 1, stride[3]);
            strip.bias = space->bias, strip.bias_step = 0;
        }
        ptrdiff_t k = 0;
        do { /* An empty sum still writes the bias. */
            strip.depth = next_block(depth - k, BLOCK);
            if (strip.depth < depth) list_offsets(space->depth, 1, 2, &space->depth_cursor, &task->depth, strip.depth);
            strip.resumes = k > 0 || task->options.combine == ADD;
            strip.biases = !strip.resumes && !is_gated;
            const bool ends = (k += strip.depth) == depth;
            strip.clamps = ends && task->clamps && !is_gated;
            strip.totals = ends && is_gated;
            strip.gate = strip.totals && task->clamps ? task->data[GATE] + start[0] + column : NULL;
            multiply_block(task, space, strip, packs_b, packs_c);
        } while (k < depth);
    }
}

static void product(const Task *task) {
    Workspace space;
    Cursor item = space.row_cursor = space.depth_cursor = (Cursor){0};
    if (task->rows.count <= BLOCK) list_offsets(space.rows, 0, 1, &space.row_cursor, &task->rows, task->rows.count);
    if (task->depth.count <= BLOCK)
        list_offsets(space.depth, 1, 2, &space.depth_cursor, &task->depth, task->depth.count);
    for (ptrdiff_t i = 0; i < task->batch.count; i++, advance(&item, &task->batch, 1))
        multiply_item(task, &space, item.offset);
}

static double spin(long rounds) {
    const int rows = TILE_ROWS, vectors = 2;
    static volatile float opaque = 0.5f;
    const Vector half = splat(opaque);
    Vector sum[TILE_ROWS][2];
    EACH_SUM sum[r][v] = splat(opaque);
    for (long round = 0; round < rounds; round++) {
        EACH_SUM sum[r][v] = sum[r][v] * half + half;
    }
    Vector total = {0};
    EACH_SUM total += sum[r][v];
    /* Every sum has settled at 1, and using all their lanes keeps the compiler from dropping any. */
    double count = 0;
    for (int lane = 0; lane < LANES; lane++) count += total[lane];
    return 2 * count * (double)rounds;
}
