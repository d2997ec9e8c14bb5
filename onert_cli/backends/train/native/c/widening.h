/* Frozen weights from their stored form to floats. Operands: y, the stored bytes as words, scales, zero points. */
#pragma once

#include <float.h>

#include "offsets.h"

typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef Vector (*Decoder)(const float *row, ptrdiff_t column, int32_t flipped);

/* Each lane gets one value, in its top bits. Compilers widen narrow vectors lane by lane, so this goes by whole words. */
INLINE Mask top_aligned(const float *row, ptrdiff_t column, int bits) {
    const int each = 32 / bits, count = (LANES + each - 1) / each;
    Words x = {0}, lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    UNROLLED for (int i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, row + (size_t)column / each + i, sizeof word);
        x |= word & (Words)(lanes / each == (uint32_t)i);
    }
    const uint32_t first = LANES < each ? column % each : 0;
    return (Mask)(x << (32 - bits - (lanes % each + first) * bits));
}

INLINE Vector decode_8(const float *row, ptrdiff_t column, int32_t flipped) {
    return __builtin_convertvector((top_aligned(row, column, 8) ^ flipped) >> 24, Vector);
}

INLINE Vector decode_4(const float *row, ptrdiff_t column, int32_t flipped) {
    return __builtin_convertvector((top_aligned(row, column, 4) ^ flipped) >> 28, Vector);
}

INLINE Vector decode_16(const float *row, ptrdiff_t column, int32_t flipped) {
    const Mask x = (top_aligned(row, column, 16) ^ flipped) >> 16, size = x & 0x7fff;
    const Mask normal = ((size << 13) + (112 << 23)) | ((size >= 0x7c00) & 0x7f800000);
    const Vector magnitude = choose(size < 0x400, __builtin_convertvector(size, Vector) * 0x1p-24f, (Vector)normal);
    return choose(x >= 0, magnitude, -magnitude);
}

/* The task's parameter says that bytes are unsigned. */
INLINE void widen(const Task *task, Decoder decode, bool is_quantized) {
    const int32_t flipped = task->options.parameters[0] ? INT32_MIN : 0;
    Offsets offsets;
    Cursor cursor = {0};
    for (ptrdiff_t first = 0; first < task->rows.count; first += BLOCK) {
        const ptrdiff_t rows = least(task->rows.count - first, BLOCK), columns = task->columns;
        list_offsets(offsets, 0, STRIDED_OPERANDS - 1, &cursor, &task->rows, rows);
        for (ptrdiff_t row = 0; row < rows; row++) {
            float *y = task->data[0] + offsets[0][row];
            const float *stored = task->data[1] + offsets[1][row];
            const float scale = task->data[2][offsets[2][row]], zero = task->data[3][offsets[3][row]];
            for (ptrdiff_t column = 0; column < columns; column += LANES) {
                const Vector x = decode(stored, column, flipped);
                store(y + column, is_quantized ? clip((x - zero) * scale, -FLT_MAX, FLT_MAX) : x);
            }
        }
    }
}

static void widen_4(const Task *task) { widen(task, decode_4, true); }
static void widen_8(const Task *task) { widen(task, decode_8, true); }
static void widen_16(const Task *task) { widen(task, decode_16, false); }
