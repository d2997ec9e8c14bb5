/* Checks a kernel's operands and turns their axes into loops. */
#include "task.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { NESTS = 3, IMAGE_RANK = 5, NARROWEST = 4, MOST_PADDING = 1 << 20 };

const InstructionSet *widest_set(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return __builtin_cpu_supports("avx512f") ? &avx512_set : &avx2_set;
#endif
    return &baseline_set;
}

void *workspace(void) {
    static _Thread_local char memory[WORKSPACE_BYTES + LINE];
    return memory + -(uintptr_t)memory % LINE;
}

unsigned flush_denormals(unsigned setting) {
#if defined(__x86_64__)
    const unsigned bits = 0x8040, mode = _mm_getcsr(); /* Flush results to zero; read denormals as zero. */
    _mm_setcsr((mode & ~bits) | (setting & bits));
    return mode & bits;
#elif defined(__aarch64__)
    const uint64_t bits = 1u << 24;
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"((mode & ~bits) | (setting & bits)));
    return (unsigned)(mode & bits);
#else
    return setting;
#endif
}

static const char *broadcast(Loop *axes, const Operand *operands, int count) {
    ptrdiff_t positions = 1;
    for (int index = 0; index < operands[0].rank; index++) {
        Loop *axis = &axes[index];
        *axis = (Loop){.length = 1};
        for (int i = 0; i < count; i++) {
            const ptrdiff_t length = operands[i].length[index];
            if (length == 1) continue;
            if (axis->length != 1 && axis->length != length) return "the shapes do not broadcast";
            axis->length = length;
            axis->stride[i] = operands[i].stride[index];
        }
        if (__builtin_mul_overflow(positions, axis->length ? axis->length : 1, &positions))
            return "the shapes are too large";
    }
    return NULL;
}

/* Whether each step of `outer` just carries on where `inner` ends. */
static bool continues(const Loop *outer, const Loop *inner) {
    for (int i = 0; i < STRIDED_OPERANDS; i++) {
        ptrdiff_t span;
        if (__builtin_mul_overflow(inner->stride[i], inner->length, &span) || span != outer->stride[i])
            return false;
    }
    return true;
}

static void append(Nest *nest, Loop loop) {
    if (loop.length == 1) return;
    const bool merges = nest->count == 1 || continues(nest->innermost, &loop);
    nest->count *= loop.length;
    if (merges) loop.length *= nest->innermost->length;
    else nest->innermost++;
    *nest->innermost = loop;
}

/* Removes the innermost loop, or the longest if the innermost cannot fill a vector. */
static Loop take_columns(Nest *nest) {
    Loop *chosen = nest->innermost;
    for (Loop *loop = nest->outermost; loop < nest->innermost && nest->innermost->length < 4; loop++)
        if (loop->length > chosen->length) chosen = loop;
    const Loop columns = *chosen;
    nest->count /= columns.length;
    chosen->length = 1;
    if (chosen == nest->innermost && chosen > nest->outermost) nest->innermost--;
    return columns;
}

static Nest *nest_for(Task *task, const Loop *axis, bool is_reduced) {
    if (is_reduced) return &task->depth;
    return task->kernel->layout == PRODUCT && (axis->stride[2] || axis->stride[3]) ? &task->batch : &task->rows;
}

static const char *bind_strided(Task *task, const Operand *operands, int count) {
    const Kernel *kernel = task->kernel;
    const bool is_by_rows = kernel->layout == ROWS || kernel->layout == PACED;
    Loop axes[MAX_AXES], columns = {.length = 1};
    const char *problem = broadcast(axes, operands, count);
    if (problem) return problem;

    int rank = operands[0].rank;
    const ptrdiff_t *result = operands[0].length;
    if (rank > 0 && !is_by_rows && axes[rank - 1].length == result[rank - 1]) {
        const Loop *last = &axes[rank - 1];
        /* A product reads operand 1 either as one value for all columns or as whole vectors, of 4 or more. */
        const bool is_loadable = last->stride[1] == 0 || (last->stride[1] == 1 && last->length >= NARROWEST);
        if (kernel->layout != PRODUCT || is_loadable) columns = axes[--rank];
    }
    Nest *nests[NESTS] = {&task->rows, &task->depth, &task->batch};
    for (int i = 0; i < NESTS; i++) {
        Loop *first = i ? nests[i - 1]->innermost + 1 : task->loops;
        *first = (Loop){.length = 1};
        *nests[i] = (Nest){first, first, .count = 1};
        for (int index = 0; index < rank; index++)
            if (nest_for(task, &axes[index], !is_by_rows && axes[index].length != result[index]) == nests[i])
                append(nests[i], axes[index]);
    }
    if (is_by_rows && task->rows.count > 0) columns = take_columns(&task->rows);
    task->columns = columns.length;
    memcpy(task->column_stride, columns.stride, sizeof columns.stride);
    return kernel->layout == WINDOWS && task->depth.count == 0 ? "a window is empty" : NULL;
}

/* For the kernels that know only whole vectors. */
static const char *require_vectors(const Task *task, unsigned operands) {
    for (int i = 0; i < STRIDED_OPERANDS; i++)
        if (operands >> i & 1 && task->column_stride[i] != 1) return "the channels are not contiguous";
    return task->columns < NARROWEST ? "too few channels" : NULL;
}

static const char *bind_images(Task *task, const Operand *operands, int count) {
    Loop ends[2];
    if (operands[0].rank != IMAGE_RANK) return "an operand is not an image";
    memset(task->images, 0, STRIDED_OPERANDS * sizeof(Image));
    Operand outer[STRIDED_OPERANDS];
    for (int i = 0; i < count; i++) {
        const Operand *x = &operands[i];
        for (int axis = 0; axis < 3; axis++) {
            const ptrdiff_t length = x->length[1 + axis], required = task->kernel->cells[i][axis];
            if (required ? length != required : length == 0) return "an image has the wrong shape";
            task->images[i].length[axis] = length, task->images[i].stride[axis] = x->stride[1 + axis];
        }
        outer[i] = (Operand){.rank = 2, .length = {x->length[0], x->length[4]}, .stride = {x->stride[0], x->stride[4]}};
    }
    const char *problem = broadcast(ends, outer, count);
    if (problem) return problem;
    for (int i = 0; i < 2; i++)
        if (!(fabsf(task->options.parameters[i]) <= MOST_PADDING)) return "the padding is too large";
    task->loops[0] = (Loop){.length = 1}, task->loops[1] = ends[0];
    task->rows = task->depth = (Nest){task->loops, task->loops, 1};
    task->batch = (Nest){task->loops + 1, task->loops + 1, ends[0].length};
    task->columns = ends[1].length;
    memcpy(task->column_stride, ends[1].stride, sizeof ends[1].stride);
    return task->columns % NARROWEST ? "the channels are not whole vectors" : require_vectors(task, (1u << count) - 1);
}

static const char *bind_packed(Task *task, const Operand *operands, int count) {
    Operand matrices[STRIDED_OPERANDS], *words = &matrices[1];
    memcpy(matrices, operands, count * sizeof(Operand));
    const ptrdiff_t columns = operands[0].length[1], packing = task->kernel->packing;
    if (words->rank != 2 || columns % packing || words->length[1] != columns / packing || columns % NARROWEST ||
        (words->length[1] > 1 && words->stride[1] != 1))
        return "the words do not hold the columns";
    words->length[1] = 1;
    const char *problem = bind_strided(task, matrices, count);
    return problem ? problem : require_vectors(task, 1);
}

static bool is_laid_out_like(const Operand *a, const Operand *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->length[axis] != b->length[axis] || (a->length[axis] > 1 && a->stride[axis] != b->stride[axis]))
            return false;
    return true;
}

/* Those that come first, and have strides of their own. */
static int count_strided(const Kernel *kernel) {
    return kernel->operands - (kernel->alike ? (int)strlen(kernel->alike) : 0) - (kernel->coefficients > 0);
}

int strides_of(const Task *task, int operand) {
    const Kernel *kernel = task->kernel;
    const int strided = count_strided(kernel), last = kernel->operands - 1 - (kernel->coefficients > 0);
    if (kernel->coefficients && operand == task->operands - 1) return -1;
    return operand < strided ? operand : kernel->alike[(operand < last ? operand : last) - strided] - '0';
}

static const char *check_operand(const Task *task, const Operand *operands, int index) {
    const Kernel *kernel = task->kernel;
    const Operand *x = &operands[index];
    const int model = strides_of(task, index), last = kernel->operands - 1 - (kernel->coefficients > 0);
    const bool is_flat = x->rank == 1 && (x->length[0] <= 1 || x->stride[0] == 1);
    if (model < 0) return is_flat && x->length[0] >= kernel->coefficients ? NULL : "too few coefficients";
    if (kernel->layout == FLAT && !is_flat) return "an operand is not flat and contiguous";
    if (x->rank != operands[0].rank) return "the ranks differ";
    if (!is_laid_out_like(x, &operands[model])) return kernel->layout == FLAT ? "the lengths differ" : "the layouts differ";
    return kernel->written >> (index < last ? index : last) & 1 && !x->writable ? "a result is read-only" : NULL;
}

static const char *bind_operands(Task *task, const Operand *operands) {
    const Kernel *kernel = task->kernel;
    const char *problem = NULL;
    for (int i = 0; i < task->operands && !problem; i++) problem = check_operand(task, operands, i);
    if (problem) return problem;
    problem = (kernel->layout == IMAGES ? bind_images : kernel->packing ? bind_packed : bind_strided)(
        task, operands, count_strided(kernel));
    const bool is_gated = kernel->layout == PRODUCT && kernel->alike;
    return problem || !is_gated ? problem : require_vectors(task, 1 | 1 << 3);
}

size_t task_size(const Operand *operands, int count) {
    const int rank = count ? operands[0].rank : 0, images = rank == IMAGE_RANK ? STRIDED_OPERANDS : 0;
    return sizeof(Task) + (rank + NESTS) * sizeof(Loop) + count * sizeof(float *) + images * sizeof(Image);
}

const char *bind_task(Task *task, const InstructionSet *set, const char *name, const Operand *operands,
                      int count, Options options) {
    const Kernel *kernel = set->kernels;
    while (kernel->name && strcmp(kernel->name, name) != 0) kernel++;
    if (!kernel->name) return "no such kernel";
    if ((unsigned)options.combine > (kernel->layout == ROWS ? MAXIMUM : ADD)) return "no such way to combine";
    if (count < kernel->operands || (count > kernel->operands && !kernel->coefficients))
        return "wrong number of operands";

    *task = (Task){.kernel = kernel, .options = options, .operands = count, .size = task_size(operands, count)};
    task->data = (float **)(task->loops + operands[0].rank + NESTS);
    task->images = (Image *)(task->data + count);
    task->clamps = options.clamp.low > -INFINITY || options.clamp.high < INFINITY || options.clamp.step != 0;
    for (int i = 0; i < count; i++) task->data[i] = operands[i].data;
    const char *problem = bind_operands(task, operands);
    if (problem) return problem;

    /* Every set lists the same kernels. Take the widest vectors that the columns fill. */
    const ptrdiff_t index = kernel - set->kernels;
    const bool needs_whole = kernel->layout == IMAGES || kernel->packing;
    while (set->narrower && (task->columns < set->lanes || (needs_whole && task->columns % set->lanes)))
        set = set->narrower;
    task->run = set->kernels[index].run;
    choose_cut(task);
    return NULL;
}
