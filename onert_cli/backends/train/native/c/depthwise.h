/* 3x3 depthwise convolutions. The weights stay in registers, and a window slides along each row. */
#pragma once

#include "images.h"

#define EACH_TAP UNROLLED for (int i = 0; i < 3; i++) UNROLLED for (int j = 0; j < 3; j++)

/* Rows go in bands of about this many floats, which stay in the cache while each vector of channels passes. */
enum { BAND = 4096 };

/* One row of one vector of channels. */
typedef struct {
    const float *at;
    ptrdiff_t step;
} Row;

INLINE Row row_of(const float *plane, const Image *image, ptrdiff_t row) {
    static const Vector zeros;
    if (!is_within(row, image->length[DOWN])) return (Row){(const float *)&zeros, 0};
    return (Row){plane + row * image->stride[DOWN], image->stride[ACROSS]};
}

/* Drops the window's first column, and appends this one. */
INLINE void slide(Vector window[3][3], int height, int width, const Row *rows, ptrdiff_t column, ptrdiff_t length) {
    UNROLLED for (int i = 0; i < height; i++) {
        UNROLLED for (int j = 1; j < width; j++) window[i][j - 1] = window[i][j];
    }
    if (__builtin_expect(is_within(column, length), 1)) {
        UNROLLED for (int i = 0; i < height; i++) window[i][width - 1] = load(rows[i].at + column * rows[i].step);
    } else {
        UNROLLED for (int i = 0; i < height; i++) window[i][width - 1] = splat(0);
    }
}

INLINE ptrdiff_t tap_at(const Image *filters, int i, int j) {
    return i * filters->stride[DOWN] + j * filters->stride[ACROSS];
}

/* A vector of channels strides through memory, which no processor foresees. So each fetches a stretch of the next band. */
INLINE uintptr_t next_stretch(const float *plane, const Image *image, ptrdiff_t first, ptrdiff_t end, ptrdiff_t channel) {
    const ptrdiff_t ahead = end * image->stride[DOWN] + channel * ((end - first) * image->length[ACROSS] - 1);
    return (uintptr_t)plane + ahead * sizeof(float);
}

INLINE void fetch(uintptr_t *address, int vectors) {
    UNROLLED for (int i = 0; i < vectors; i++) __builtin_prefetch((const void *)*address, 0, 2), *address += sizeof(Vector);
}

typedef void (*Visit)(const Task *, int stride, ptrdiff_t sample, ptrdiff_t channel, ptrdiff_t first, ptrdiff_t end);

INLINE void each_band(const Task *task, int stride, Visit visit) {
    const ptrdiff_t *size = task->images[0].length, band = 1 + BAND / (size[ACROSS] * task->columns);
    for (ptrdiff_t sample = 0; sample < task->batch.count; sample++)
        for (ptrdiff_t first = 0; first < size[DOWN]; first += band)
            for (ptrdiff_t channel = 0; channel < task->columns; channel += LANES)
                visit(task, stride, sample, channel, first, least(first + band, size[DOWN]));
}

/* y = clamp(bias + the window of x times w). Operands: y, x, w, bias. */
INLINE void convolve_band(const Task *task, int stride, ptrdiff_t sample, ptrdiff_t channel, ptrdiff_t first,
                          ptrdiff_t end) {
    const Image out = task->images[0], in = task->images[1];
    const float *x = task->data[1] + plane_of(task, 1, sample, channel);
    const Vector bias = load(task->data[3] + plane_of(task, 3, sample, channel));
    const Bounds bounds = bounds_of(task);
    Vector w[3][3], window[3][3] = {{{0}}};
    EACH_TAP w[i][j] = load(task->data[2] + plane_of(task, 2, sample, channel) + tap_at(&task->images[2], i, j));
    float *plane = task->data[0] + plane_of(task, 0, sample, channel);
    uintptr_t next_x = next_stretch(x, &in, first * stride + 1, end * stride + 1, channel);
    uintptr_t next_y = next_stretch(plane, &out, first, end, channel);
    for (ptrdiff_t row = first; row < end; row++) {
        float *y = plane + row * out.stride[DOWN];
        Row rows[3];
        UNROLLED for (int i = 0; i < 3; i++) rows[i] = row_of(x, &in, row * stride + i - padding_of(task, DOWN));
        ptrdiff_t column = -padding_of(task, ACROSS);
        UNROLLED for (int j = stride; j < 3; j++) slide(window, 3, 3, rows, column++, in.length[ACROSS]);
        for (ptrdiff_t pixel = 0; pixel < out.length[ACROSS]; pixel++) {
            UNROLLED for (int j = 0; j < stride; j++) slide(window, 3, 3, rows, column++, in.length[ACROSS]);
            fetch(&next_x, stride * stride), fetch(&next_y, 1);
            Vector sum = bias;
            EACH_TAP sum += window[i][j] * w[i][j];
            store(y + pixel * out.stride[ACROSS], apply_clamp(sum, bounds));
        }
    }
}

/* Both gradients at once, as both multiply the window of dy around an input pixel. dx then ends as in gated_product,
 * with x for the gate. Operands: dx, dy, dw, totals, x, w.
 */
enum { DX, DY, DW, TOTALS, X, W };

typedef struct {
    Vector w[3][3], dw[3][3], total;
    uintptr_t next_x, next_dx, next_dy;
} Taps;

/* A row meets the taps `phase`, `phase + stride` and so on, each through a row of dy. */
INLINE void differentiate_row(const Task *task, Taps *taps, int stride, int phase, const float *dy, ptrdiff_t dy_row,
                              ptrdiff_t start) {
    const int height = (2 - phase) / stride + 1, width = 2 / stride + 1;
    const ptrdiff_t pixels = task->images[DX].length[ACROSS], step = task->images[DX].stride[ACROSS];
    const ptrdiff_t length = task->images[DY].length[ACROSS], left = padding_of(task, ACROSS);
    const float *x = task->data[X] + start, low = task->options.clamp.low, high = task->options.clamp.high;
    float *dx = task->data[DX] + start;
    const bool adds = task->options.combine == ADD, gates = task->clamps;
    Vector window[3][3] = {{{0}}};
    Row rows[3];
    UNROLLED for (int i = 0; i < height; i++) rows[i] = row_of(dy, &task->images[DY], dy_row - i);
    ptrdiff_t column = left / stride - width + 1;
    UNROLLED for (int j = 1; j < width; j++) slide(window, height, width, rows, column++, length);
    for (; column * stride - left < pixels; column++) {
        slide(window, height, width, rows, column, length);
        fetch(&taps->next_x, stride), fetch(&taps->next_dx, stride), fetch(&taps->next_dy, 1);
        UNROLLED for (int side = 0; side < stride; side++) {
            const ptrdiff_t pixel = column * stride + side - left;
            if (stride > 1 && !is_within(pixel, pixels)) continue;
            const Vector value = load(x + pixel * step);
            Vector sum = adds ? load(dx + pixel * step) : splat(0);
            UNROLLED for (int i = 0; i < height; i++) {
                UNROLLED for (int j = 0; j < (2 - side) / stride + 1; j++) {
                    const Vector slope = window[i][width - 1 - j];
                    sum += slope * taps->w[phase + i * stride][side + j * stride];
                    taps->dw[phase + i * stride][side + j * stride] += slope * value;
                }
            }
            if (gates) sum = pass_inside(sum, value, low, high);
            store(dx + pixel * step, sum);
            taps->total += sum;
        }
    }
}

INLINE void differentiate_band(const Task *task, int stride, ptrdiff_t sample, ptrdiff_t channel, ptrdiff_t first,
                               ptrdiff_t end) {
    const ptrdiff_t filter = plane_of(task, DW, sample, channel), plane = plane_of(task, DX, sample, channel);
    const float *dy = task->data[DY] + plane_of(task, DY, sample, channel);
    float *dw = task->data[DW] + filter, *total = task->data[TOTALS] + plane_of(task, TOTALS, sample, channel);
    Taps taps;
    taps.total = load(total);
    taps.next_x = next_stretch(task->data[X] + plane, &task->images[DX], first, end, channel);
    taps.next_dx = next_stretch(task->data[DX] + plane, &task->images[DX], first, end, channel);
    taps.next_dy = next_stretch(dy, &task->images[DY], first / stride + 1, (end + stride - 1) / stride + 1, channel);
    EACH_TAP taps.w[i][j] = load(task->data[W] + filter + tap_at(&task->images[DW], i, j));
    EACH_TAP taps.dw[i][j] = load(dw + tap_at(&task->images[DW], i, j));
    for (ptrdiff_t row = first; row < end; row++) {
        const ptrdiff_t padded = row + padding_of(task, DOWN), start = plane + row * task->images[DX].stride[DOWN];
        if (padded % stride) differentiate_row(task, &taps, stride, 1, dy, padded / stride, start);
        else differentiate_row(task, &taps, stride, 0, dy, padded / stride, start);
    }
    EACH_TAP store(dw + tap_at(&task->images[DW], i, j), taps.dw[i][j]);
    store(total, taps.total);
}

static void depthwise_1(const Task *task) { each_band(task, 1, convolve_band); }
static void depthwise_2(const Task *task) { each_band(task, 2, convolve_band); }
static void depthwise_gradients_1(const Task *task) { each_band(task, 1, differentiate_band); }
static void depthwise_gradients_2(const Task *task) { each_band(task, 2, differentiate_band); }
