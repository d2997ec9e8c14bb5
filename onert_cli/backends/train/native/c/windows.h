/* Kernels that walk the depth for each vector of columns: max pooling, and the start of a backward pass. */
#pragma once

#include "offsets.h"

/* One vector of columns in one row, and a block of the depth. */
typedef struct {
    float *at[STRIDED_OPERANDS];
    const ptrdiff_t *stride;
    ptrdiff_t (*offsets)[TABLE];
    ptrdiff_t lanes, depth;
    bool is_first, is_last, adds;
} Window;

INLINE Vector read_at(Window w, int operand, ptrdiff_t offset) {
    return gather(w.at[operand] + offset, w.stride[operand], w.lanes);
}

INLINE void write_at(Window w, int operand, ptrdiff_t offset, Vector x) {
    scatter(w.at[operand] + offset, w.stride[operand], w.lanes, x);
}

INLINE void each_window(const Task *task, void (*visit)(Window, Bounds, bool), int operands,
                        ptrdiff_t block) {
    static const ptrdiff_t contiguous[STRIDED_OPERANDS] = {1, 1, 1, 1};
    const ptrdiff_t *stride = task->column_stride, columns = task->columns;
    const bool plain = memcmp(stride, contiguous, operands * sizeof *stride) == 0, clamps = task->clamps;
    const Bounds bounds = bounds_of(task);
    Offsets rows, offsets;
    Cursor row_cursor = {0}, depth_cursor = {0};
    for (ptrdiff_t first = 0; first < task->rows.count; first += BLOCK) {
        const ptrdiff_t count = least(task->rows.count - first, BLOCK);
        list_offsets(rows, 0, operands - 1, &row_cursor, &task->rows, count);
        for (ptrdiff_t k = 0; k < task->depth.count; k += block) {
            Window w = {.offsets = offsets, .depth = least(task->depth.count - k, block), .is_first = k == 0};
            w.adds = task->options.combine == ADD;
            w.is_last = k + w.depth == task->depth.count;
            list_offsets(offsets, 1, operands - 1, &depth_cursor, &task->depth, w.depth);
            for (ptrdiff_t row = 0; row < count; row++) {
                for (ptrdiff_t column = 0; column < columns; column += LANES) {
                    UNROLLED for (int i = 0; i < operands; i++)
                        w.at[i] = task->data[i] + rows[i][row] + column * stride[i];
                    /* The first call has constant strides and lanes, so it compiles to plain loads. */
                    if (plain && column + LANES <= columns) {
                        w.stride = contiguous, w.lanes = LANES;
                        visit(w, bounds, clamps);
                    } else {
                        w.stride = stride, w.lanes = least(columns - column, LANES);
                        visit(w, bounds, clamps);
                    }
                }
            }
        }
    }
}

/* y = the largest x over the depth. Operands: y, x. */
INLINE void take_largest(Window w, Bounds bounds, bool clamps) {
    Vector y = w.is_first ? splat(-INFINITY) : read_at(w, 0, 0);
    Mask undefined = y != y;
    for (ptrdiff_t k = 0; k < w.depth; k++) {
        const Vector x = read_at(w, 1, w.offsets[1][k]);
        y = at_least(x, y);
        undefined |= x != x;
    }
    y = (Vector)((Mask)y | undefined);
    write_at(w, 0, 0, clamps && w.is_last ? apply_clamp(y, bounds) : y);
}

/* dx gets dy at the first x that equals y, which uses dy up. Operands: dy, y, x, dx. */
INLINE void credit_largest(Window w, Bounds bounds, bool clamps) {
    (void)bounds, (void)clamps;
    const Vector y = read_at(w, 1, 0);
    Vector dy = read_at(w, 0, 0);
    for (ptrdiff_t k = 0; k < w.depth; k++) {
        const Mask is_largest = read_at(w, 2, w.offsets[2][k]) == y;
        const Vector term = keep(is_largest, dy);
        write_at(w, 3, w.offsets[3][k], w.adds ? read_at(w, 3, w.offsets[3][k]) + term : term);
        dy = keep(~is_largest, dy);
    }
    if (!w.is_last) write_at(w, 0, 0, dy);
}

/* Zeroes dy where y is at a bound of the clamp, and adds what is left to dbias. Operands: dbias, dy, y. */
INLINE void mask_and_sum(Window w, Bounds bounds, bool clamps) {
    Vector sum = {0};
    for (ptrdiff_t k = 0; k < w.depth; k++) {
        Vector dy = read_at(w, 1, w.offsets[1][k]);
        if (clamps) {
            dy = pass_inside(dy, read_at(w, 2, w.offsets[2][k]), bounds.low, bounds.high);
            write_at(w, 1, w.offsets[1][k], dy);
        }
        sum += dy;
    }
    write_at(w, 0, 0, read_at(w, 0, 0) + sum);
}

static void max_pool(const Task *task) { each_window(task, take_largest, 2, BLOCK); }
static void max_pool_gradient(const Task *task) { each_window(task, credit_largest, 4, BLOCK); }
/* A few pixels at a time, so that each cache line is used whole before it is evicted. */
static void bias_gradient(const Task *task) {
    each_window(task, mask_and_sum, 3, task->depth.innermost->stride[1] > 32 ? 8 : BLOCK);
}
