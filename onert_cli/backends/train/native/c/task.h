/* A task is one kernel bound to checked arrays. Nothing here knows about Python.
 *
 * Operands are strided float32 arrays of one rank that broadcast as in NumPy. Operand 0 is the result.
 * Kernels reach memory only through these strides, so a task cannot leave the arrays that it was given.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_AXES = 20, STRIDED_OPERANDS = 4, MOST_ERRANDS = 4, LINE = 64 };

typedef struct {
    float *data;
    bool writable;
    int rank;
    ptrdiff_t length[MAX_AXES];
    ptrdiff_t stride[MAX_AXES]; /* In elements. */
} Operand;

/* y = round(clip(x, low, high) / step) * step, with no rounding for a step of 0. */
typedef struct {
    float low, high, step;
} Clamp;

/* How a result meets what is already in operand 0. */
typedef enum { STORE, ADD, MAXIMUM } Combine;

typedef struct {
    Combine combine;
    Clamp clamp;
    float parameters[2];
} Options;

typedef struct {
    ptrdiff_t length, stride[STRIDED_OPERANDS];
} Loop;

/* One or more nested loops, outermost first, that visit `count` positions. */
typedef struct {
    Loop *outermost, *innermost;
    ptrdiff_t count;
} Nest;

/* The rows, the pixels of a row and the points of a pixel, for one operand of IMAGES. */
typedef struct {
    ptrdiff_t length[3], stride[3];
} Image;

/* Addresses, which are only ever prefetched. */
typedef struct {
    uintptr_t start, end;
} Range;

/* Memory that is needed soon, and that a product fetches into the cache as it computes. An empty range ends it. */
typedef struct {
    Range ranges[MOST_ERRANDS + 1];
    float bytes_per_work;
} Errands;

typedef struct Kernel Kernel;
typedef struct Task Task;
struct Task {
    void (*run)(const Task *);
    const Kernel *kernel;
    Options options;
    bool clamps;
    /* Vectors run along the columns, as a rule the last axis. A kernel's Layout groups the others. */
    ptrdiff_t columns, column_stride[STRIDED_OPERANDS];
    Nest rows, depth, batch;
    /* Threads may share it along this one of `loops`, or the columns if that is -1, in up to so many pieces. */
    int cut, most_pieces;
    Errands errands;
    int operands;
    size_t size;
    float **data;
    Image *images;
    Loop loops[]; /* What the nests point into. `data` and `images` follow. */
};

typedef enum {
    ROWS,    /* Every axis is a row axis. */
    WINDOWS, /* Axes that operand 0 lacks are the depth. */
    PRODUCT, /* As WINDOWS, and those that operand 2 or 3 shares with operand 0 are the batch. */
    FLAT,    /* Any number of contiguous vectors of one length, and then the coefficients. */
    PACED,   /* As ROWS, for the operands below, and then the coefficients. */
    IMAGES,  /* [sample, row, pixel, point, channel], of which only the first and the last broadcast. */
} Layout;

enum { WEIGHTS, BIAS, MEANS, BIAS_GRADIENT, OUTPUT_RATES, INPUT_RATES, MOMENTS, GRADIENTS = MOMENTS + 2 };

struct Kernel {
    const char *name;
    void (*run)(const Task *);
    Layout layout;
    int operands;     /* For FLAT and PACED, the fewest. */
    unsigned written; /* A bit for each operand. The last one's holds for any more. */
    int coefficients;
    /* For each of its last operands but the coefficients, a digit: the one whose shape and strides it has. */
    const char *alike;
    /* For IMAGES: the lengths that each operand must have, with 0 for any. */
    int cells[STRIDED_OPERANDS][3];
    /* If not 0, the operands are matrices, and each element of operand 1 holds this many of the columns. */
    int packing;
    /* Multiply-adds, or what takes as long, at each position. 0 stands for 1. */
    int cost;
};

typedef struct InstructionSet InstructionSet;
struct InstructionSet {
    const char *name;
    int lanes;
    const InstructionSet *narrower;
    const Kernel *kernels; /* Ends with a null name. */
    /* Does nothing but multiply and add, and returns the number of operations. */
    double (*spin)(long rounds);
};

extern const InstructionSet baseline_set, avx2_set, avx512_set;

/* The others that this processor runs follow through `narrower`. */
const InstructionSet *widest_set(void);

size_t task_size(const Operand *operands, int count);

/* Which operand's strides this one has, or -1 for the coefficients. */
int strides_of(const Task *task, int operand);

/* Lists its `loops`, then its columns, then any axes of its images. Returns how many. */
enum { MOST_LOOPS = MAX_AXES + 4 };
int list_loops(const Task *task, Loop *loops);

/* In multiply-adds. */
double work_of(const Task *task);

/* Gives errands to the products among tasks that will run in this order. */
void plan_errands(Task **tasks, ptrdiff_t count);

/* Sets `cut` and `most_pieces`. */
void choose_cut(Task *task);

/* The pieces write different memory, and each sum is whole in one of them, so their number changes no value. */
void run_piece(const Task *task, int piece, int pieces);

/* Fills a task of `task_size` bytes. Returns what is wrong, or NULL. */
const char *bind_task(Task *task, const InstructionSet *set, const char *kernel, const Operand *operands,
                      int count, Options options);

/* This thread's own, aligned to a line. It is more than some threads' stacks hold. */
enum { WORKSPACE_BYTES = 288 << 10 };
void *workspace(void);

/* Sets this thread's flags for flushing denormals (all ones turns them on), and returns the old ones. */
unsigned flush_denormals(unsigned setting);
