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

/* Tables 1 and 2 of `depth` are what the tiles follow. When b is packed, its own offsets move to this one. */
enum { SOURCE = 3 };

typedef struct {
    Offsets rows, depth;
    Cursor row_cursor, depth_cursor;
    bool packs_b, packs_c, packs_bias;
    _Alignas(64) float b[PACKED], c[BLOCK * PANEL], bias[PANEL];
} Workspace;
_Static_assert(sizeof(Workspace) <= WORKSPACE_BYTES, "the workspace holds it");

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

INLINE void list_rows_of_panel(ptrdiff_t *offsets, ptrdiff_t count, ptrdiff_t pitch) {
    for (ptrdiff_t i = 0; i < count; i++) offsets[i] = i * pitch;
}

/* Some panels and one block of the depth, for all rows. What cannot be read as vectors goes through the workspace. */
INLINE void multiply_block(const Task *task, Workspace *space, Strip *strip, const ptrdiff_t *start, ptrdiff_t column) {
    const ptrdiff_t *stride = task->column_stride, pitch = strip->panels.vectors * LANES;
    float *at[STRIDED_OPERANDS];
    UNROLLED for (int i = 0; i < STRIDED_OPERANDS; i++) at[i] = task->data[i] + start[i] + column * stride[i];
    strip->c = space->packs_c ? space->c : at[0], strip->a = at[1];
    strip->b = space->packs_b ? space->b : at[2], strip->bias = space->packs_bias ? space->bias : at[3];
    strip->gate = strip->totals && task->clamps ? task->data[GATE] + start[0] + column : NULL;
    if (space->packs_bias && strip->biases) {
        const Panels first = {1, strip->panels.width, strip->panels.vectors};
        pack(space->bias, pitch, first, at[3], (const ptrdiff_t[]){0}, 1, stride[3]);
    }
    if (space->packs_b) pack(space->b, pitch, strip->panels, at[2], space->depth[SOURCE], strip->depth, stride[2]);
    for (ptrdiff_t row = 0, count; row < task->rows.count; row += count) {
        count = next_block(task->rows.count - row, BLOCK);
        if (count < task->rows.count) list_offsets(space->rows, 0, 1, &space->row_cursor, &task->rows, count);
        if (space->packs_c && strip->resumes) pack(space->c, pitch, strip->panels, at[0], space->rows[0], count, stride[0]);
        multiply_rows(strip, space->rows[space->packs_c ? SOURCE : 0], space->rows[1], count, stride[1] != 0);
        if (space->packs_c) unpack(at[0], space->c, pitch, strip->panels.width, space->rows[0], count, stride[0]);
    }
}

INLINE void multiply_panels(const Task *task, Workspace *space, Strip *strip, ptrdiff_t column) {
    const ptrdiff_t depth = task->depth.count, pitch = strip->panels.vectors * LANES;
    const bool is_gated = task->operands > GATE;
    if (space->packs_c) list_rows_of_panel(space->rows[SOURCE], least(task->rows.count, BLOCK), pitch);
    strip->bias_step = space->packs_bias ? 0 : strip->panels.width;
    ptrdiff_t k = 0;
    do { /* An empty sum still writes the bias. */
        strip->depth = next_block(depth - k, BLOCK);
        strip->b_step = space->packs_b ? strip->depth * pitch : strip->panels.width;
        list_offsets(space->depth, 1, 2, &space->depth_cursor, &task->depth, strip->depth);
        if (space->packs_b) {
            memcpy(space->depth[SOURCE], space->depth[2], strip->depth * sizeof(ptrdiff_t));
            list_rows_of_panel(space->depth[2], strip->depth, pitch);
        }
        strip->resumes = k > 0 || task->options.combine == ADD;
        strip->biases = !strip->resumes && !is_gated;
        const bool ends = (k += strip->depth) == depth;
        strip->clamps = ends && task->clamps && !is_gated, strip->totals = ends && is_gated;
        Cursor item = {0};
        for (ptrdiff_t i = 0; i < task->batch.count; i++, advance(&item, &task->batch, 1))
            multiply_block(task, space, strip, item.offset, column);
    } while (k < depth);
}

static void product(const Task *task) {
    const ptrdiff_t *stride = task->column_stride, depth = task->depth.count;
    const bool lanewise = stride[1] != 0, is_narrow = task->columns < LANES;
    /* Rows of b that lie far apart evict each other from the cache, so many uses repay a copy. */
    const bool is_b_scattered = !lanewise && task->rows.count >= 48 && task->depth.innermost->stride[2] >= 256;
    Workspace *const space = workspace();
    space->row_cursor = space->depth_cursor = (Cursor){0};
    space->packs_b = stride[2] != 1 || is_narrow || is_b_scattered;
    space->packs_c = stride[0] != 1 || is_narrow, space->packs_bias = stride[3] != 1 || is_narrow;
    if (task->rows.count <= BLOCK) list_offsets(space->rows, 0, 1, &space->row_cursor, &task->rows, task->rows.count);
    const bool one_at_a_time = space->packs_c || (space->packs_bias && stride[3]);
    const ptrdiff_t most_panels = one_at_a_time ? 1 : PACKED / PANEL / least(depth + !depth, BLOCK);
    Errands errands = task->errands;
    Strip strip = {.offsets = space->depth[1], .bounds = bounds_of(task), .errands = errands.ranges};
    strip.bytes_per_work = errands.bytes_per_work;
    for (ptrdiff_t column = 0; column < task->columns; column += strip.panels.count * strip.panels.width) {
        strip.panels = next_panels(task->columns - column, lanewise, most_panels);
        multiply_panels(task, space, &strip, column);
    }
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
