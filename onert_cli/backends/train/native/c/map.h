/* Elementwise kernels. Along the axes that the result lacks, ADD and MAXIMUM make them reductions. */
#pragma once

#include "formulas.h"
#include "offsets.h"

typedef Vector (*Formula)(Vector a, Vector b, Vector c, float p, float q);

/* A long sum goes by stretches of this many columns, since small terms are lost on a large total. */
enum { STRETCH = 128 * LANES };

INLINE Vector neutral_of(Combine combine) { return splat(combine == ADD ? 0 : -INFINITY); }

INLINE Vector combined(Combine combine, Vector old, Vector x) {
    return combine == ADD ? old + x : larger(old, x);
}

OUTLINE void reduce_lanes(float *target, Combine combine, Vector x) {
    UNROLLED for (int left = LANES; left > 1; left /= 2) x = combined(combine, interleave(x, x, 0), interleave(x, x, 1));
    *target = combined(combine, splat(*target), x)[0];
}

/* Any strides, any number of columns, and reductions along them. All formulas share this code. */
static void map_any(const Task *task, Formula formula, Offsets offsets, ptrdiff_t rows, ptrdiff_t first) {
    const ptrdiff_t *stride = task->column_stride;
    const Options options = task->options;
    const Bounds bounds = bounds_of(task);
    const bool reduces = stride[0] == 0 && options.combine != STORE;
    const Vector neutral = neutral_of(options.combine);
    Mask lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    for (ptrdiff_t row = 0; row < rows; row++) {
        Vector total = neutral;
        for (ptrdiff_t column = first; column < task->columns; column += LANES) {
            const int32_t count = (int32_t)least(task->columns - column, LANES);
            Vector x[STRIDED_OPERANDS] = {{0}};
            UNROLLED for (int i = 1; i < STRIDED_OPERANDS; i++)
                if (i < task->operands)
                    x[i] = gather(task->data[i] + offsets[i][row] + column * stride[i], stride[i], count);
            Vector y = formula(x[1], x[2], x[3], options.parameters[0], options.parameters[1]);
            if (task->clamps) y = apply_clamp(y, bounds);
            if (reduces) {
                total = combined(options.combine, total, choose(lanes < count, y, neutral));
                continue;
            }
            float *target = task->data[0] + offsets[0][row] + column * stride[0];
            if (options.combine != STORE) y = combined(options.combine, gather(target, stride[0], count), y);
            scatter(target, stride[0], count, y);
        }
        if (reduces) reduce_lanes(task->data[0] + offsets[0][row], options.combine, total);
    }
}

/* Whole vectors, of a contiguous result or towards one value. An input that lacks the columns is a vector that stays put. */
INLINE void map_plain(const Task *task, Formula formula, int inputs, Offsets offsets, ptrdiff_t rows,
                      ptrdiff_t columns) {
    const Options options = task->options;
    const Bounds bounds = bounds_of(task);
    const bool clamps = task->clamps, reduces = task->column_stride[0] == 0;
    for (ptrdiff_t row = 0; row < rows; row++) {
        float *target = task->data[0] + offsets[0][row];
        Vector held[3], x[3] = {{0}}, total = neutral_of(options.combine), part = total;
        const float *source[3];
        ptrdiff_t step[3];
        UNROLLED for (int i = 0; i < inputs; i++) {
            source[i] = task->data[i + 1] + offsets[i + 1][row];
            step[i] = task->column_stride[i + 1] * LANES;
            held[i] = splat(*source[i]);
            if (!step[i]) source[i] = (const float *)&held[i];
        }
        for (ptrdiff_t column = 0; column < columns; column += LANES) {
            UNROLLED for (int i = 0; i < inputs; i++) x[i] = load(source[i]), source[i] += step[i];
            Vector y = formula(x[0], x[1], x[2], options.parameters[0], options.parameters[1]);
            if (clamps) y = apply_clamp(y, bounds);
            if (options.combine == STORE) store(target + column, y);
            else if (!reduces) store(target + column, combined(options.combine, load(target + column), y));
            else if (column % STRETCH) part = combined(options.combine, part, y);
            else total = combined(options.combine, total, part), part = y;
        }
        if (reduces) reduce_lanes(target, options.combine, combined(options.combine, total, part));
    }
}

static void map(const Task *task, Formula formula, void (*plain)(const Task *, Offsets, ptrdiff_t, ptrdiff_t)) {
    const ptrdiff_t *stride = task->column_stride;
    const bool inputs_are_plain = ((stride[1] | stride[2] | stride[3]) & ~1) == 0;
    const bool is_plain = inputs_are_plain && (stride[0] == 1 || (stride[0] == 0 && task->options.combine != STORE));
    const ptrdiff_t whole = is_plain ? task->columns / LANES * LANES : 0;
    Offsets offsets;
    Cursor cursor = {0};
    for (ptrdiff_t first = 0; first < task->rows.count; first += BLOCK) {
        const ptrdiff_t rows = least(task->rows.count - first, BLOCK);
        list_offsets(offsets, 0, STRIDED_OPERANDS - 1, &cursor, &task->rows, rows);
        if (whole > 0) plain(task, offsets, rows, whole);
        if (whole < task->columns) map_any(task, formula, offsets, rows, whole);
    }
}

#define DEFINE_MAP(name, inputs, value) \
    INLINE Vector name##_formula(Vector a, Vector b, Vector c, float p, float q) { \
        (void)b, (void)c, (void)p, (void)q; \
        return value; \
    } \
    static void name##_plain(const Task *task, Offsets offsets, ptrdiff_t rows, ptrdiff_t columns) { \
        map_plain(task, name##_formula, inputs, offsets, rows, columns); \
    } \
    static void map_##name(const Task *task) { map(task, name##_formula, name##_plain); }
FORMULAS(DEFINE_MAP)
