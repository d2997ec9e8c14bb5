/* Reading operands of the IMAGES layout. The task's parameters are the padding above and to the left. */
#pragma once

#include "vector.h"

enum { DOWN, ACROSS, POINT };

INLINE bool is_within(ptrdiff_t index, ptrdiff_t length) { return (size_t)index < (size_t)length; }
INLINE ptrdiff_t padding_of(const Task *task, int axis) { return (ptrdiff_t)task->options.parameters[axis]; }

/* Where one sample's vector of channels starts, in an operand or one that is laid out like it. */
INLINE ptrdiff_t plane_of(const Task *task, int operand, ptrdiff_t sample, ptrdiff_t channel) {
    return sample * task->batch.innermost->stride[operand] + channel;
}
