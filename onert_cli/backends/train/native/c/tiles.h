/* The inner loops of a product: tiles of the result, each summed in registers. */
#pragma once

#include "packing.h"

/* 6 rows of accumulators leave room for a row of b and a value of a. A narrow tile needs more rows to hide latency. */
enum { MOST_VECTORS = REGISTERS / 8, TILE_ROWS = 6, TALL_ROWS = 8, PANEL = MOST_VECTORS * LANES };

/* Equal tiles, one below another and in every panel. */
typedef struct {
    float *c, *bias;
    const float *a, *b, *gate;
    const ptrdiff_t *c_rows, *a_rows;
    /* Of a along the depth. Those of b are the next table. */
    const ptrdiff_t *offsets;
    ptrdiff_t tiles, depth, b_step, bias_step;
    Panels panels;
    bool biases, resumes, clamps, totals;
    Bounds bounds;
    /* What is left of the present errand, and how far it moves at each step of the depth. */
    Range *errands;
    volatile uintptr_t step;
    float bytes_per_work;
} Strip;

#define EACH_ROW UNROLLED for (int r = 0; r < rows; r++)
#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)
#define EACH_SUM EACH_ROW EACH_VECTOR
#define AT(v) ((v) == vectors - 1 ? last : (v) * LANES)

/* Keeps the compiler from splitting an address into terms, which would take a register each. */
#define WHOLE(pointer) __asm__("" : "+r"(pointer))

/* Overlapping vectors are all read before any is written. */
INLINE void finish_tile(const Strip *strip, Vector sum[][MOST_VECTORS], const ptrdiff_t *c_rows, ptrdiff_t column,
                        float *bias, ptrdiff_t last, int rows, int vectors) {
    float *c = strip->c + column;
    WHOLE(c);
    if (strip->resumes) {
        EACH_SUM sum[r][v] += load(c + c_rows[r] + AT(v));
    }
    if (strip->gate) {
        const float *gate = strip->gate + column, low = strip->bounds.low, high = strip->bounds.high;
        EACH_SUM sum[r][v] = pass_inside(sum[r][v], load(gate + c_rows[r] + AT(v)), low, high);
    }
    if (strip->clamps) {
        const Bounds bounds = strip->bounds;
        EACH_SUM sum[r][v] = clip(sum[r][v], bounds.low, bounds.high);
        if (bounds.rounds) {
            EACH_SUM sum[r][v] = round_to_step(sum[r][v], bounds);
        }
    }
    EACH_ROW {
        float *target = c + c_rows[r];
        EACH_VECTOR store(target + AT(v), sum[r][v]);
    }
    if (strip->totals) {
        EACH_VECTOR sum[0][v] += load(bias + AT(v));
        UNROLLED for (int r = 1; r < rows; r++) EACH_VECTOR sum[0][v] += sum[r][v];
        EACH_VECTOR store(bias + AT(v), sum[0][v]);
    }
}

INLINE void multiply_tiles(Strip *strip, int rows, int vectors, bool lanewise) {
    const ptrdiff_t last = vectors == 1 ? 0 : strip->panels.width - LANES;
    const uintptr_t pace = least((ptrdiff_t)(strip->bytes_per_work * (rows * vectors * LANES)) + 1, LINE);
    for (ptrdiff_t row = 0; row < strip->tiles * rows; row += rows) {
        for (ptrdiff_t panel = 0; panel < strip->panels.count; panel++) {
            const ptrdiff_t column = panel * vectors * LANES, *a_rows = strip->a_rows + row;
            const float *a[TALL_ROWS], *b = strip->b + panel * strip->b_step, *b_last = b + last;
            float *bias = strip->bias + panel * strip->bias_step;
            Vector sum[TALL_ROWS][MOST_VECTORS], factor[MOST_VECTORS];
            WHOLE(a_rows);
            EACH_ROW {
                a[r] = strip->a + a_rows[r] + lanewise * column;
                WHOLE(a[r]);
            }
            EACH_VECTOR factor[v] = strip->biases ? load(bias + AT(v)) : splat(0);
            EACH_SUM sum[r][v] = factor[v];
            uintptr_t wanted = strip->errands->start;
            strip->step = wanted ? pace : 0;
            if (!wanted) wanted = (uintptr_t)strip;
            else if ((strip->errands->start += pace * strip->depth) >= strip->errands->end) strip->errands++;
            WHOLE(b);
            WHOLE(b_last);
            for (const ptrdiff_t *k = strip->offsets, *end = k + strip->depth; k != end; k++, wanted += strip->step) {
                __builtin_prefetch((const void *)wanted, 0, 2);
                ptrdiff_t at = k[TABLE];
                WHOLE(at);
                EACH_VECTOR factor[v] = load((v == vectors - 1 ? b_last : b + v * LANES) + at);
                at = k[0];
                WHOLE(at);
                EACH_SUM sum[r][v] += (lanewise ? load(a[r] + at + AT(v)) : splat(a[r][at])) * factor[v];
            }
            /* What only the ending needs is read again, and holds no register until then. */
            __asm__("" : "+r"(strip) : : "memory");
            const ptrdiff_t *c_rows = strip->c_rows + row;
            WHOLE(c_rows);
            finish_tile(strip, sum, c_rows, column, bias, last, rows, vectors);
        }
    }
}

/* One function for each shape of tile, so that the compiler keeps its accumulators in registers. */
#define UP_TO_6_ROWS(X, vectors, lanewise) \
    X(1, vectors, lanewise) X(2, vectors, lanewise) X(3, vectors, lanewise) \
    X(4, vectors, lanewise) X(5, vectors, lanewise) X(6, vectors, lanewise)
#define NARROW_SHAPES(X) UP_TO_6_ROWS(X, 1, 0) X(8, 1, 0) UP_TO_6_ROWS(X, 2, 0) UP_TO_6_ROWS(X, 1, 1) UP_TO_6_ROWS(X, 2, 1)
#if REGISTERS == 32
#define TILE_SHAPES(X) NARROW_SHAPES(X) X(8, 2, 0) UP_TO_6_ROWS(X, 3, 0) UP_TO_6_ROWS(X, 4, 0)
#else
#define TILE_SHAPES(X) NARROW_SHAPES(X)
#endif

#define DEFINE_TILES(rows, vectors, lanewise) \
    static void tiles_##rows##_##vectors##_##lanewise(Strip *strip) { multiply_tiles(strip, rows, vectors, lanewise); }
#define LIST_TILES(rows, vectors, lanewise) [lanewise][vectors][rows] = tiles_##rows##_##vectors##_##lanewise,
TILE_SHAPES(DEFINE_TILES)
static void (*const tiles_of_shape[2][MOST_VECTORS + 1][TALL_ROWS + 1])(Strip *) = {TILE_SHAPES(LIST_TILES)};

static void multiply_rows(Strip *strip, const ptrdiff_t *c_rows, const ptrdiff_t *a_rows, ptrdiff_t count, bool lanewise) {
    void (*const *of_height)(Strip *) = tiles_of_shape[lanewise][strip->panels.vectors];
    for (ptrdiff_t row = 0, height; row < count; row += strip->tiles * height) {
        const ptrdiff_t left = count - row;
        if (of_height[TALL_ROWS] && left >= TALL_ROWS && (left % TALL_ROWS == 0 || left > 2 * TILE_ROWS)) {
            height = TALL_ROWS, strip->tiles = (left % TALL_ROWS ? left - 5 : left) / TALL_ROWS;
        } else if (left >= 2 * TILE_ROWS) {
            height = TILE_ROWS, strip->tiles = (left % TILE_ROWS ? left - 4 : left) / TILE_ROWS;
        } else {
            height = next_block(left, TILE_ROWS), strip->tiles = 1;
        }
        strip->c_rows = c_rows + row, strip->a_rows = a_rows + row;
        of_height[height](strip);
    }
}
