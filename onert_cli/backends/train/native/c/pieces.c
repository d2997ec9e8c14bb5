/* Cuts a task into pieces that threads can run side by side. */
#include <string.h>

#include "task.h"

/* In multiply-adds: about two microseconds, which is several times what handing a piece over takes. */
#define LEAST_WORK 100000.0
/* Pieces of the columns are whole vectors of any set. */
enum { GRAIN = 16 };

static ptrdiff_t magnitude(ptrdiff_t x) { return x < 0 ? -x : x; }

static int count_own_loops(const Task *task) { return (int)(task->batch.innermost - task->loops) + 1; }

int list_loops(const Task *task, Loop *loops) {
    int count = count_own_loops(task);
    memcpy(loops, task->loops, count * sizeof(Loop));
    loops[count] = (Loop){.length = task->columns};
    memcpy(loops[count++].stride, task->column_stride, sizeof task->column_stride);
    for (int i = 0; i < STRIDED_OPERANDS && task->kernel->layout == IMAGES; i++) {
        for (int axis = 0; axis < 3 && task->images[i].length[axis]; axis++, count++) {
            loops[count] = (Loop){.length = task->images[i].length[axis]};
            loops[count].stride[i] = task->images[i].stride[axis];
        }
    }
    return count;
}

/* Whether different positions along loop `cut` surely reach different memory of an operand. */
static bool keeps_apart(const Loop *loops, int count, int cut, int operand) {
    const ptrdiff_t own = magnitude(loops[cut].stride[operand]);
    for (int outer = 0; outer < count; outer++) {
        const ptrdiff_t stride = magnitude(loops[outer].stride[operand]);
        if (stride < own || loops[outer].length == 1) continue;
        double span = 0;
        for (int inner = 0; inner < count; inner++)
            if (inner != outer && magnitude(loops[inner].stride[operand]) <= stride)
                span += (double)magnitude(loops[inner].stride[operand]) * (double)(loops[inner].length - 1);
        if (span >= (double)stride) return false;
    }
    return true;
}

static bool may_cut(const Task *task, const Loop *loops, int count, int cut) {
    for (int i = 0; i < task->operands && i < 32; i++) {
        const int model = strides_of(task, i);
        if (task->kernel->written >> i & 1 && model >= 0 && !keeps_apart(loops, count, cut, model)) return false;
    }
    const Loop *loop = task->loops + cut;
    if (cut == count_own_loops(task)) return !task->kernel->packing;
    return loop < task->depth.outermost || loop > task->depth.innermost;
}

double work_of(const Task *task) {
    double work = (double)task->columns * task->rows.count * task->depth.count * task->batch.count;
    for (int axis = 0; axis < 3 && task->kernel->layout == IMAGES; axis++) work *= task->images[0].length[axis];
    return task->kernel->cost ? work * task->kernel->cost : work;
}

void choose_cut(Task *task) {
    const double worth = work_of(task) / LEAST_WORK;
    task->most_pieces = 1;
    if (worth < 2) return;
    Loop loops[MOST_LOOPS];
    const int count = list_loops(task, loops);
    /* The longest loop parts most evenly. A product's columns count in full, as each piece then packs only its own. */
    const bool is_product = task->kernel->layout == PRODUCT;
    double best = 0;
    for (int cut = 0; cut <= count_own_loops(task); cut++) {
        const bool is_columns = cut == count_own_loops(task), is_batch = !is_columns && task->loops + cut >= task->batch.outermost;
        const ptrdiff_t length = loops[cut].length, pieces = is_columns ? length / GRAIN : length;
        const double merit = is_columns ? (is_product ? length : pieces / 4.0) : is_batch && length > 3 ? length * 1e3 : length;
        if (pieces < 2 || merit <= best || !may_cut(task, loops, count, cut)) continue;
        best = merit;
        task->cut = is_columns ? -1 : cut;
        task->most_pieces = (int)(pieces < worth ? pieces : worth < 1e6 ? worth : 1e6);
    }
}

void run_piece(const Task *whole, int piece, int pieces) {
    _Alignas(Task) char memory[whole->size];
    Task *task = memcpy(memory, whole, whole->size);
    task->data = (float **)(memory + ((const char *)whole->data - (const char *)whole));
    Loop *loop = task->cut < 0 ? NULL : task->loops + task->cut;
    const ptrdiff_t length = loop ? loop->length : task->columns, grain = loop ? 1 : GRAIN;
    const ptrdiff_t first = length / grain * piece / pieces * grain;
    const ptrdiff_t own = (piece == pieces - 1 ? length : length / grain * (piece + 1) / pieces * grain) - first;
    for (int i = 0; i < task->operands; i++) {
        const int model = strides_of(task, i);
        if (model >= 0) task->data[i] += first * (loop ? loop->stride : task->column_stride)[model];
    }
    Nest *nests[] = {&task->rows, &task->depth, &task->batch};
    for (int i = 0; i < 3; i++) {
        Nest *nest = nests[i];
        nest->outermost = task->loops + (nest->outermost - whole->loops);
        nest->innermost = task->loops + (nest->innermost - whole->loops);
        if (loop && nest->outermost <= loop && loop <= nest->innermost) nest->count = nest->count / length * own;
    }
    for (Range *range = task->errands.ranges; range->end; range++) {
        const uintptr_t part = (range->end - range->start) / pieces;
        range->end = (range->start += piece * part) + part;
    }
    *(loop ? &loop->length : &task->columns) = own;
    task->run(task);
}
