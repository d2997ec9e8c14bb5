/* The elementwise formulas. In a gradient, `a` is dy and `b` and `c` are what the forward pass kept. */
#pragma once

#include <float.h>

#include "vector.h"

/* Splits e^x into 2^n * (1 + q), and returns q. */
INLINE Vector reduce_exponent(Vector x, Mask *n) {
    const Vector rounded = x * 1.44269504f + ROUNDER, whole = rounded - ROUNDER;
    *n = (Mask)rounded & 0x1ff; /* Modulo 512, which is all that an exponent field needs. */
    /* ln 2 in two parts, the first short enough for its product to be exact. */
    const Vector r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
    const Vector tail = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f + r * (1 / 5040.0f)));
    return r + r * r * (0.5f + r * (1 / 6.0f + r * tail));
}

INLINE Vector power_of_two(Mask n) { return (Vector)(((n + 127) & 0xff) << 23); }

INLINE Vector exponential(Vector x) {
    Mask n;
    const Vector q = reduce_exponent(clip(x, -86.5f, 89), &n);
    /* 2^n itself overflows a little before e^x does. */
    return keep(~(x < -86.5f), (q * 2 + 2) * power_of_two(n - 1));
}

/* e^x - 1, accurate near 0. Saturates above e^80. */
INLINE Vector exponential_less_one(Vector x) {
    Mask n;
    const Vector q = reduce_exponent(clip(x, -80, 80), &n), scale = power_of_two(n);
    return q * scale + (scale - 1);
}

/* For x of at least 1, or NaN. With x = 2^n * m, the series of 2 atanh((m - 1) / (m + 1)) gives ln m. */
INLINE Vector logarithm(Vector x) {
    const Mask n = ((Mask)x - 0x3f3504f3) >> 23; /* The bits of sqrt(1/2), so that m is near 1. */
    const Vector m = x / power_of_two(n), r = (m - 1) / (m + 1), s = r * r;
    const Vector series = 2 + s * (2 / 3.0f + s * (2 / 5.0f + s * (2 / 7.0f + s * (2 / 9.0f))));
    return __builtin_convertvector(n, Vector) * 0.69314718f + r * series;
}

/* A masked class has a logit of -inf, and costs nothing unless it is the label. */
INLINE Vector weighted(Vector share, Vector cost) { return keep((share != 0) | (cost != cost), share * cost); }

INLINE Vector logistic(Vector x) { return 1 / (1 + exponential(-x)); }
INLINE Vector absolute(Vector x) { return (Vector)((Mask)x & INT32_MAX); }

INLINE Vector hyperbolic_tangent(Vector x) {
    const Vector e = exponential_less_one(2 * x);
    return e / (e + 2);
}

/* The standard normal distribution, by formula 7.1.26 of Abramowitz and Stegun: within 1e-7. */
INLINE Vector
normal_below(Vector x) {
    const Vector t = 1 / (1 + absolute(x) * (0.3275911f * 0.70710678f));
    const Vector series =
        t *
        (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    const Vector tail = 0.5f * series * exponential(-0.5f * x * x);
    return choose(x < 0, tail, 1 - tail);
}

/* GELU's approximation (1 + tanh(u)) / 2 is logistic(2 u), with 2 u = x * (LINEAR + CUBIC * x^2). */
#define GELU_LINEAR 1.59576912f
#define GELU_CUBIC (GELU_LINEAR * 0.044715f)
INLINE Vector gelu_gate(Vector x) { return logistic(x * (GELU_LINEAR + GELU_CUBIC * x * x)); }

INLINE Vector gelu_tanh_slope(Vector x) {
    const Vector gate = gelu_gate(x);
    return gate + x * gate * (1 - gate) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x);
}

/* x on a grid of `steps` steps that holds zero, and reaches about that far above and below it. */
INLINE Vector round_within(Vector x, Vector above, Vector below, float steps, float least_span) {
    const Vector per_step = steps / at_least(splat(least_span), above + below);
    const Vector zero = below * per_step + ROUNDER - ROUNDER, level = x * per_step + ROUNDER - ROUNDER;
    return at_most(steps - zero, at_least(-zero, level)) / per_step;
}

/* The logistic function as a quantized tensor holds it: at most `high`, and on a grid unless `step` is 0. */
INLINE Vector held_logistic(Vector x, float high, float step) {
    const Vector s = at_most(splat(high), logistic(x));
    return step != 0 ? (s * (1 / step) + ROUNDER - ROUNDER) * step : s;
}

INLINE Vector silu_slope(Vector x, float high, float step) {
    const Vector s = held_logistic(x, high, step);
    return s + keep(s < high, x * s * (1 - s));
}

/* X(name, number of inputs, value), with `p` and `q` the task's parameters. */
#define FORMULAS(X) \
    X(copy, 1, a) \
    X(inside, 2, pass_inside(a, b, p, q)) \
    X(scale, 1, a * p) \
    X(add, 2, a + b) \
    X(subtract, 2, a - b) \
    X(multiply, 2, a * b * p) \
    X(multiply_add, 3, a * b + c) \
    X(multiply_subtract, 3, a * b - c) \
    X(error, 2, keep(a * p != b, a * p - b)) \
    X(surprise, 3, weighted(a, b - c) * p) \
    X(is_number, 1, keep(a == a, splat(p))) \
    X(number_times, 2, keep(a == a, a * b)) \
    X(log, 1, logarithm(a)) \
    X(divide, 2, a / b) \
    X(dividend_gradient, 2, keep(b != 0, a / b)) \
    X(divisor_gradient, 3, keep(c != 0, -(a / c) * (b / c))) \
    X(squared_difference, 2, (a - b) * (a - b)) \
    X(times_difference, 3, a * (b - c) * p) \
    X(maximum, 2, larger(a, b)) \
    X(minimum, 2, smaller(a, b)) \
    X(where_at_least, 3, keep(b >= c, a)) \
    X(where_below, 3, keep(b < c, a)) \
    X(round_within, 3, round_within(a, b, c, p, q)) \
    X(round_to_levels, 2, (clip(a / b, p, q) + ROUNDER - ROUNDER) * b) \
    X(exp, 1, exponential(a)) \
    X(exp_gradient, 2, a * at_most(splat(FLT_MAX), b)) \
    X(exp_difference, 2, exponential((a - b) * p)) \
    X(sqrt, 1, square_root(a)) \
    X(sqrt_gradient, 2, keep(b != 0, 0.5f * a / b)) \
    X(rsqrt, 1, 1 / square_root(a)) \
    X(rsqrt_gradient, 2, keep(b != INFINITY, -0.5f * a * b * b * b)) \
    X(logistic, 1, logistic(a)) \
    X(logistic_gradient, 2, a * b * (1 - b)) \
    X(silu, 1, a * held_logistic(a, p, q)) \
    X(silu_gradient, 2, a * silu_slope(b, p, q)) \
    X(tanh, 1, hyperbolic_tangent(a)) \
    X(tanh_gradient, 2, a * (1 - b * b)) \
    X(elu, 1, choose(a < 0, exponential_less_one(a), a)) \
    X(elu_gradient, 2, choose(b < 0, a * (b + 1), a)) \
    X(leaky, 3, choose(b > 0, a, a * c)) \
    X(slope_gradient, 2, a * at_most(splat(0), b)) \
    X(hard_swish, 1, a * clip(a * (1 / 6.0f) + 0.5f, 0, 1)) \
    X(hard_swish_gradient, 2, choose(b >= 3, a, keep(b > -3, a * (b * (1 / 3.0f) + 0.5f)))) \
    X(gelu, 1, a * normal_below(a)) \
    X(gelu_gradient, 2, a * (normal_below(b) + b * 0.39894228f * exponential(-0.5f * b * b))) \
    X(gelu_tanh, 1, a * gelu_gate(a)) \
    X(gelu_tanh_gradient, 2, a * gelu_tanh_slope(b))
