/* Tables of offsets, which let one flat loop walk any number of strided axes. */
#pragma once

#include "vector.h"

/* Loops take their positions in blocks of at most this many. */
enum { BLOCK = 288 };

/* One table for each operand, with room for the last vector written to overshoot. */
enum { TABLE = BLOCK + LANES };
typedef ptrdiff_t Offsets[STRIDED_OPERANDS][TABLE];
typedef ptrdiff_t OffsetVector __attribute__((vector_size(4 * LANES)));

/* The size of the next block, such that the last one is never much shorter than the others. */
INLINE ptrdiff_t next_block(ptrdiff_t left, ptrdiff_t most) {
    return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

/* A position in a nest, with the innermost loop's index first. All zeros is the start. */
typedef struct {
    ptrdiff_t index[MAX_AXES], offset[STRIDED_OPERANDS];
} Cursor;

/* Moves on by `count`, which is at most what is left of the innermost loop. The end wraps to the start. */
INLINE void advance(Cursor *cursor, const Nest *nest, ptrdiff_t count) {
    ptrdiff_t *index = cursor->index;
    for (const Loop *loop = nest->innermost;; loop--, index++, count = 1) {
        const bool wraps = *index + count == loop->length;
        const ptrdiff_t change = wraps ? -*index : count;
        *index += change;
        UNROLLED for (int i = 0; i < STRIDED_OPERANDS; i++) cursor->offset[i] += change * loop->stride[i];
        if (!wraps || loop == nest->outermost) return;
    }
}

/* Lists the next `count` positions for the operands from `first` to `last`. */
INLINE void list_offsets(Offsets offsets, int first, int last, Cursor *cursor, const Nest *nest, ptrdiff_t count) {
    enum { WIDTH = sizeof(OffsetVector) / sizeof(ptrdiff_t) };
    const Loop inner = *nest->innermost;
    OffsetVector ramp[STRIDED_OPERANDS] = {{0}};
    UNROLLED for (int i = first; i <= last; i++) {
        UNROLLED for (int lane = 0; lane < WIDTH; lane++) ramp[i][lane] = lane * inner.stride[i];
    }
    for (ptrdiff_t done = 0, run; done < count; done += run) {
        run = least(inner.length - cursor->index[0], count - done);
        UNROLLED for (int i = first; i <= last; i++) {
            OffsetVector next = ramp[i] + cursor->offset[i];
            for (ptrdiff_t j = 0; j < run; j += WIDTH, next += WIDTH * inner.stride[i])
                memcpy(&offsets[i][done + j], &next, sizeof next);
        }
        advance(cursor, nest, run);
    }
}
