/* Vectors of LANES floats. The including file sets LANES and, on x86, names its intrinsics with X86(). */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "task.h"

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 16")

#if LANES == 16 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Mask __attribute__((vector_size(4 * LANES)));

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE Vector splat(float x) { return x - (Vector){0}; }
INLINE Vector keep(Mask mask, Vector x) { return (Vector)(mask & (Mask)x); }
INLINE Vector choose(Mask mask, Vector yes, Vector no) {
    return (Vector)((mask & (Mask)yes) | (~mask & (Mask)no));
}

/* The bounds let a NaN in `x` through, so that a run that diverges shows it in its loss. */
#if defined(X86)
INLINE Vector at_least(Vector low, Vector x) { return X86(max)(low, x); }
INLINE Vector at_most(Vector high, Vector x) { return X86(min)(high, x); }
INLINE Vector square_root(Vector x) { return X86(sqrt)(x); }
#elif defined(__aarch64__)
#include <arm_neon.h>
INLINE Vector at_least(Vector low, Vector x) { return vmaxq_f32(low, x); }
INLINE Vector at_most(Vector high, Vector x) { return vminq_f32(high, x); }
INLINE Vector square_root(Vector x) { return vsqrtq_f32(x); }
#else
INLINE Vector at_least(Vector low, Vector x) { return choose(low > x, low, x); }
INLINE Vector at_most(Vector high, Vector x) { return choose(high < x, high, x); }
INLINE Vector square_root(Vector x) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = sqrtf(x[lane]);
    return x;
}
#endif

INLINE Vector clip(Vector x, float low, float high) { return at_most(splat(high), at_least(splat(low), x)); }
INLINE Vector larger(Vector a, Vector b) { return choose(a != a, a, at_least(a, b)); }
INLINE Vector smaller(Vector a, Vector b) { return -larger(-a, -b); }

INLINE Vector load(const float *source) {
    Vector x;
    memcpy(&x, source, sizeof x);
    return x;
}

INLINE void store(float *target, Vector x) { memcpy(target, &x, sizeof x); }

OUTLINE Vector gather_lanes(const float *source, ptrdiff_t stride, ptrdiff_t count) {
    Vector x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) x[lane] = lane < count ? source[lane * stride] : 0;
    return x;
}

OUTLINE void scatter_lanes(float *target, ptrdiff_t stride, ptrdiff_t count, Vector x) {
    for (int lane = 0; lane < count; lane++) target[lane * stride] = x[lane];
}

/* Loads `count` lanes. The rest hold zeros or repeats. */
INLINE Vector gather(const float *source, ptrdiff_t stride, ptrdiff_t count) {
    if (stride == 1 && count == LANES) return load(source);
    return stride == 0 ? splat(*source) : gather_lanes(source, stride, count);
}

INLINE void scatter(float *target, ptrdiff_t stride, ptrdiff_t count, Vector x) {
    if (stride == 1 && count == LANES) store(target, x);
    else scatter_lanes(target, stride, count, x);
}

/* dy where low < y < high, and 0 elsewhere. */
INLINE Vector pass_inside(Vector dy, Vector y, float low, float high) {
#if defined(X86) && LANES == 16
    const __mmask16 above = _mm512_cmp_ps_mask(y, splat(low), _CMP_GT_OQ);
    return _mm512_maskz_mov_ps(_mm512_mask_cmp_ps_mask(above, y, splat(high), _CMP_LT_OQ), dy);
#else
    return keep((y > low) & (y < high), dy);
#endif
}

/* Lanes from one half of `a` and of `b` in turn. */
INLINE Vector interleave(Vector a, Vector b, int half) {
#ifdef __clang__
    Vector x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) x[lane] = (lane % 2 ? b : a)[half * LANES / 2 + lane / 2];
    return x;
#else
    Mask order;
    UNROLLED for (int lane = 0; lane < LANES; lane++) order[lane] = lane % 2 * LANES + half * LANES / 2 + lane / 2;
    return __builtin_shuffle(a, b, order);
#endif
}

INLINE float sum_of_lanes(Vector x) {
    UNROLLED for (int left = LANES; left > 1; left /= 2) x = interleave(x, x, 0) + interleave(x, x, 1);
    return x[0];
}

/* Whether every bit is 0. */
INLINE bool is_blank(Mask x) {
#if defined(X86) && LANES == 16
    return !_mm512_test_epi32_mask((__m512i)x, (__m512i)x);
#elif defined(X86)
    return X86(movemask)((Vector)(x == 0)) == (1 << LANES) - 1;
#else
    int32_t bits = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) bits |= x[lane];
    return !bits;
#endif
}

/* Adding this and taking it away again rounds to the nearest integer, ties to even, below 2^22. */
#define ROUNDER 12582912.0f

typedef struct {
    float low, high, step, per_step;
    bool rounds;
} Bounds;

INLINE Bounds bounds_of(const Task *task) {
    const Clamp clamp = task->options.clamp;
    const bool rounds = clamp.step != 0;
    return (Bounds){clamp.low, clamp.high, clamp.step, rounds ? 1 / clamp.step : 0, rounds};
}

INLINE Vector round_to_step(Vector x, Bounds bounds) {
    return (x * bounds.per_step + ROUNDER - ROUNDER) * bounds.step;
}

INLINE Vector apply_clamp(Vector x, Bounds bounds) {
    x = clip(x, bounds.low, bounds.high);
    return bounds.rounds ? round_to_step(x, bounds) : x;
}
