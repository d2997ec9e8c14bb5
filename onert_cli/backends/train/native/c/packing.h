/* Copies between strided memory and panels, whose rows are contiguous vectors. */
#pragma once

#include "offsets.h"

INLINE void transpose(float *target, ptrdiff_t target_stride, const float *source, ptrdiff_t stride) {
    Vector x[LANES], mixed[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) x[i] = load(source + i * stride);
    UNROLLED for (int left = LANES; left > 1; left /= 2) {
        UNROLLED for (int i = 0; i < LANES; i++) mixed[i] = interleave(x[i / 2], x[i / 2 + LANES / 2], i % 2);
        UNROLLED for (int i = 0; i < LANES; i++) x[i] = mixed[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) store(target + i * target_stride, x[i]);
}

/* How many of the offsets follow the first one by one. */
INLINE ptrdiff_t count_consecutive(const ptrdiff_t *offsets, ptrdiff_t count) {
    ptrdiff_t run = 1;
    while (run < count && offsets[run] == offsets[0] + run) run++;
    return run;
}

/* Equal panels side by side. The last vector of a lone one may overlap its neighbour, or be only partly used. */
typedef struct {
    ptrdiff_t count, width;
    int vectors;
} Panels;

/* packed[panel][i][j] = source[offsets[i] + (panel * width + j) * stride], with `pitch` floats to a row. */
static void pack(float *packed, ptrdiff_t pitch, Panels panels, const float *source, const ptrdiff_t *offsets,
                 ptrdiff_t count, ptrdiff_t stride) {
    const ptrdiff_t lanes = least(panels.width, LANES), last = panels.width - lanes;
    if (stride == 1 && lanes == LANES) {
        for (ptrdiff_t i = 0; i < count; i++) {
            const float *from = source + offsets[i];
            float *to = packed + i * pitch;
            for (ptrdiff_t panel = 0; panel < panels.count; panel++, from += panels.width, to += count * pitch) {
                UNROLLED for (int j = 0; j < 3 * LANES; j += LANES)
                    if (j < last) store(to + j, load(from + j));
                store(to + last, load(from + last));
            }
        }
        return;
    }
    for (ptrdiff_t first = 0, run; first < count; first += run) {
        run = count_consecutive(offsets + first, count - first);
        for (ptrdiff_t panel = 0; panel < panels.count; panel++) {
            for (int v = 0; v < panels.vectors; v++) {
                const ptrdiff_t j = least(v * LANES, last);
                const float *from = source + offsets[first] + (panel * panels.width + j) * stride;
                float *to = packed + (panel * count + first) * pitch + j;
                if (run < LANES || lanes < LANES) {
                    for (ptrdiff_t i = 0; i < run; i++) store(to + i * pitch, gather(from + i, stride, lanes));
                    continue;
                }
                for (ptrdiff_t i = 0; i < run; i += LANES) {
                    const ptrdiff_t at = least(i, run - LANES);
                    transpose(to + at * pitch, pitch, from + at, stride);
                }
            }
        }
    }
}

/* The reverse, for one panel. */
static void unpack(float *target, const float *packed, ptrdiff_t pitch, ptrdiff_t width, const ptrdiff_t *offsets,
                   ptrdiff_t count, ptrdiff_t stride) {
    for (ptrdiff_t first = 0, run; first < count; first += run) {
        run = count_consecutive(offsets + first, count - first);
        float *to = target + offsets[first];
        const float *from = packed + first * pitch;
        if (run < LANES || width < LANES) {
            for (ptrdiff_t i = 0; i < run; i++)
                for (ptrdiff_t j = 0; j < width; j++) to[i + j * stride] = from[i * pitch + j];
            continue;
        }
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            for (ptrdiff_t i = 0; i < run; i += LANES) {
                const ptrdiff_t row = least(i, run - LANES), column = least(j, width - LANES);
                transpose(to + row + column * stride, stride, from + row * pitch + column, pitch);
            }
        }
    }
}
