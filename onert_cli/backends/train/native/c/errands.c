/* A product has more to compute than to read, and most other kernels the reverse. So products fetch memory for the
 * tasks after them. This finds the operands that no recent task touched, and deals them out.
 */
#include <stdlib.h>

#include "task.h"

/* In bytes: what stays in the cache, how far ahead of its use memory is fetched, and the operands worth an errand. */
enum { KEPT = 2 << 20, AHEAD = 1 << 20, SMALLEST = 4 << 10, LARGEST = 16 << 20 };
/* How many recent operands are looked through. */
enum { REMEMBERED = 256 };
/* In multiply-adds: a full tile fetches one cache line for each step of the depth. */
enum { WORK_PER_BYTE = 6 };

typedef struct {
    Range range;
    ptrdiff_t task;
    /* The cold bytes of all operands so far, with this one's. */
    size_t clock;
} Use;

/* Empty unless the operand fills most of it. */
static Range range_of(const Task *task, int operand) {
    const int model = strides_of(task, operand);
    Loop loops[MOST_LOOPS];
    double below = 0, above = 1, values = 1;
    for (int i = model < 0 ? 0 : list_loops(task, loops); i--;) {
        const double reach = (double)loops[i].stride[model] * (double)(loops[i].length - 1);
        *(reach < 0 ? &below : &above) += reach;
        values *= loops[i].stride[model] ? (double)loops[i].length : 1;
    }
    const double bytes = (above - below) * sizeof(float);
    if (2 * values < above - below || bytes < SMALLEST || bytes > LARGEST) return (Range){0};
    const uintptr_t start = (uintptr_t)task->data[operand] - (uintptr_t)-below * sizeof(float);
    return (Range){start, start + (uintptr_t)bytes};
}

/* What is left when recent uses are taken off either end. */
static Range cold_part(Range range, const Use *uses, ptrdiff_t count) {
    for (ptrdiff_t i = count - 1; i >= 0 && i >= count - REMEMBERED && uses[count - 1].clock - uses[i].clock < KEPT; i--) {
        const Range known = uses[i].range;
        if (known.start <= range.start + SMALLEST && known.end > range.start) range.start = known.end;
        if (known.end + SMALLEST >= range.end && known.start < range.end) range.end = known.start;
        if (range.start + SMALLEST > range.end) return (Range){0};
    }
    return range;
}

void plan_errands(Task **tasks, ptrdiff_t count) {
    ptrdiff_t operands = 1, used = 0, waiting = 0;
    for (ptrdiff_t t = 0; t < count; t++) operands += tasks[t]->operands;
    Use *uses = malloc(2 * operands * sizeof(Use)), *cold = uses + operands;
    if (!uses) return;
    size_t clock = 0;
    for (ptrdiff_t t = 0; t < count; t++) {
        for (int i = 0; i < tasks[t]->operands; i++) {
            const Range whole = range_of(tasks[t], i), part = whole.end ? cold_part(whole, uses, used) : whole;
            clock += part.end - part.start;
            if (whole.end) uses[used++] = (Use){whole, t, clock};
            if (part.end) cold[waiting++] = (Use){part, t, clock};
        }
    }
    size_t needed = 0;
    for (ptrdiff_t t = 0, next = 0, passed = 0; t < count; t++) {
        for (; passed < waiting && cold[passed].task <= t; passed++) needed = cold[passed].clock;
        while (next < waiting && cold[next].task < t) next++;
        Errands *errands = &tasks[t]->errands;
        *errands = (Errands){0};
        const double work = tasks[t]->kernel->layout == PRODUCT ? work_of(tasks[t]) : 0;
        double room = work / WORK_PER_BYTE, taken = 0;
        for (int i = 0; i < MOST_ERRANDS && next < waiting && room - taken >= SMALLEST; i++) {
            Range *left = &cold[next].range;
            const double allowed = (double)needed + AHEAD - (double)(cold[next].clock - (left->end - left->start));
            double bytes = (double)(left->end - left->start);
            bytes = bytes < allowed ? bytes : allowed, bytes = bytes < room - taken ? bytes : room - taken;
            if (bytes < 1) break;
            errands->ranges[i] = (Range){left->start, left->start + (uintptr_t)bytes};
            left->start = errands->ranges[i].end, taken += bytes;
            if (left->start == left->end) next++;
        }
        errands->bytes_per_work = taken ? (float)(taken / work) : 0;
    }
    free(uses);
}
