/* Optimizer steps. Operands: weights, slots, each thread's gradient, coefficients.
 * The first three coefficients are the gradient's scale, the decay and the step size. The task's parameter
 * multiplies the last two. Gradients are summed in order and left zeroed.
 *
 * What would not change is not written. Most rows of an embedding are such, and stay out of the memory traffic.
 */
#pragma once

#include "formulas.h"
#include "vector.h"

/* Returns what to add to the weights, and updates the slots. */
typedef Vector (*Rule)(Vector gradient, Vector *slots, float step_size, const float *coefficients);

INLINE Vector take_term(float *gradient, ptrdiff_t stride, ptrdiff_t lanes) {
    const Vector term = gather(gradient, stride, lanes);
    if (!is_blank((Mask)term)) scatter(gradient, stride, lanes, splat(0));
    return term;
}

INLINE void update_vector(const Task *task, Rule rule, int slot_count, const float *coefficients,
                          ptrdiff_t at, ptrdiff_t lanes) {
    float *const *data = task->data;
    Vector gradient = {0}, slots[2];
    for (int i = 1 + slot_count; i < task->operands - 1; i++) gradient += take_term(data[i] + at, 1, lanes);
    Mask moving = (Mask)gradient;
    for (int i = 0; i < slot_count; i++) moving |= (Mask)(slots[i] = gather(data[1 + i] + at, 1, lanes));
    if (is_blank(moving) && coefficients[1] == 0) return;
    Vector weights = gather(data[0] + at, 1, lanes);
    weights -= weights * coefficients[1];
    weights += rule(gradient * coefficients[0], slots, coefficients[2], coefficients + 3);
    for (int i = 0; i < slot_count; i++) scatter(data[1 + i] + at, 1, lanes, slots[i]);
    scatter(data[0] + at, 1, lanes, weights);
}

INLINE void update(const Task *task, Rule rule, int slot_count, int coefficient_count) {
    float coefficients[6];
    memcpy(coefficients, task->data[task->operands - 1], coefficient_count * sizeof(float));
    coefficients[1] *= task->options.parameters[0];
    coefficients[2] *= task->options.parameters[0];
    ptrdiff_t at = 0;
    for (; at + LANES <= task->columns; at += LANES)
        update_vector(task, rule, slot_count, coefficients, at, LANES);
    if (at < task->columns) update_vector(task, rule, slot_count, coefficients, at, task->columns - at);
}

INLINE Vector sgd_rule(Vector gradient, Vector *slots, float step_size, const float *rest) {
    (void)slots, (void)rest;
    return gradient * -step_size;
}

INLINE Vector momentum_rule(Vector gradient, Vector *velocity, float step_size, const float *momentum) {
    return *velocity = *velocity * *momentum - gradient * step_size;
}

/* The rest are 1 - beta 1, 1 - beta 2 and epsilon. */
INLINE Vector adam_rule(Vector gradient, Vector *moments, float step_size, const float *rest) {
    moments[0] += (gradient - moments[0]) * rest[0];
    moments[1] += (gradient * gradient - moments[1]) * rest[1];
    return moments[0] * -step_size / (square_root(moments[1]) + rest[2]);
}

static void sgd(const Task *task) { update(task, sgd_rule, 0, 3); }
static void momentum(const Task *task) { update(task, momentum_rule, 1, 4); }
static void adam(const Task *task) { update(task, adam_rule, 2, 6); }

/* As in kernels.py. */
#define CANCELLED 1e-5f

/* `at` and `stride` go by WEIGHTS, BIAS and MEANS. Returns each weight's change times its input's mean. */
INLINE Vector paced_vector(const Task *task, const float *coefficients, const ptrdiff_t *at,
                           const ptrdiff_t *stride, ptrdiff_t lanes) {
#define READ(operand, like) gather(task->data[operand] + at[like], stride[like], lanes)
#define WRITE(operand, like, x) scatter(task->data[operand] + at[like], stride[like], lanes, x)
    Vector gradient = {0}, moments[2] = {READ(MOMENTS, WEIGHTS), READ(MOMENTS + 1, WEIGHTS)};
    for (int i = GRADIENTS; i < task->operands - 1; i++)
        gradient += take_term(task->data[i] + at[WEIGHTS], stride[WEIGHTS], lanes);
    const Vector means = READ(MEANS, MEANS), of_mean = READ(BIAS_GRADIENT, BIAS) * means;
    gradient -= of_mean;
    if (is_blank((Mask)gradient | (Mask)moments[0] | (Mask)moments[1]) && coefficients[1] == 0) return splat(0);
    const Vector weights = READ(WEIGHTS, WEIGHTS);
    gradient = keep(~(absolute(gradient) < absolute(of_mean) * CANCELLED), gradient) * coefficients[0];
    const Vector rates = READ(OUTPUT_RATES, BIAS) * READ(INPUT_RATES, MEANS);
    const Vector step = adam_rule(gradient, moments, coefficients[2], coefficients + 3);
    const Vector change = step * rates - weights * coefficients[1];
    WRITE(MOMENTS, WEIGHTS, moments[0]);
    WRITE(MOMENTS + 1, WEIGHTS, moments[1]);
    WRITE(WEIGHTS, WEIGHTS, weights + change);
    if (stride[BIAS]) WRITE(BIAS, BIAS, READ(BIAS, BIAS) - change * means);
    return change * means;
#undef READ
#undef WRITE
}

INLINE void paced_row(const Task *task, const float *coefficients, const ptrdiff_t *start, const ptrdiff_t *stride) {
    ptrdiff_t at[] = {start[WEIGHTS], start[BIAS], start[MEANS]}, left = task->columns;
    Vector shifts = {0};
    for (; left >= LANES; left -= LANES) {
        shifts += paced_vector(task, coefficients, at, stride, LANES);
        for (int i = WEIGHTS; i <= MEANS; i++) at[i] += LANES * stride[i];
    }
    if (left) {
        const Vector last = paced_vector(task, coefficients, at, stride, left);
        for (int lane = 0; lane < left; lane++) shifts[lane] += last[lane];
    }
    if (!stride[BIAS]) task->data[BIAS][start[BIAS]] -= sum_of_lanes(shifts);
}

static void paced_rows(const Task *task, const Loop *loop, const ptrdiff_t *start) {
    float coefficients[6];
    memcpy(coefficients, task->data[task->operands - 1], sizeof coefficients);
    coefficients[1] *= task->options.parameters[0];
    const ptrdiff_t *stride = task->column_stride;
    const bool is_usual = stride[WEIGHTS] == 1 && stride[BIAS] == 0 && stride[MEANS] == 1;
    ptrdiff_t at[] = {start[WEIGHTS], start[BIAS], start[MEANS]};
    for (ptrdiff_t row = 0; row < loop->length; row++) {
        if (loop < task->rows.innermost) paced_rows(task, loop + 1, at);
        /* Spelt out, so that the compiler makes a loop with no tests of strides for one output channel a row. */
        else if (is_usual) paced_row(task, coefficients, at, (const ptrdiff_t[]){1, 0, 1});
        else paced_row(task, coefficients, at, stride);
        for (int i = WEIGHTS; i <= MEANS; i++) at[i] += loop->stride[i];
    }
}

/* Adam on the centred gradient, at a rate for each weight. task.h lists the operands.
 * The task's parameter multiplies the decay only.
 */
static void paced_adam(const Task *task) {
    if (task->rows.count) paced_rows(task, task->rows.outermost, (const ptrdiff_t[]){0, 0, 0});
}
