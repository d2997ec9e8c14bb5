/* Runs kernels for remote.py, so that builds which Python cannot load take the same tests.
 * With -DWIDE it also compiles them at 16 lanes, for whatever processor this is.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "task.h"

#ifdef WIDE
#define LANES 16
#include "kernels.h"
#endif

typedef struct {
    char set[32], kernel[32];
    Options options;
    int operands, blocks;
} Request;

static void receive(void *target, size_t size) {
    if (fread(target, 1, size, stdin) != size) exit(0);
}

static const InstructionSet *find_set(const char *name) {
#ifdef WIDE
    static const InstructionSet wide = {"wide", LANES, &baseline_set, kernels, spin};
    return &wide;
#endif
    const InstructionSet *set = widest_set();
    while (strcmp(set->name, name) != 0) set = set->narrower;
    return set;
}

int main(void) {
    flush_denormals(~0u);
    for (;;) {
        Request request;
        receive(&request, sizeof request);
        /* Each block is an allocation of its own, so a sanitizer sees any access outside an operand. */
        size_t sizes[request.blocks];
        char *blocks[request.blocks];
        for (int i = 0; i < request.blocks; i++) {
            receive(&sizes[i], sizeof(size_t));
            receive(blocks[i] = malloc(sizes[i]), sizes[i]);
        }
        Operand operands[request.operands];
        for (int i = 0; i < request.operands; i++) {
            size_t block_and_offset[2];
            receive(block_and_offset, sizeof block_and_offset);
            receive(&operands[i], sizeof(Operand));
            operands[i].data = (float *)(blocks[block_and_offset[0]] + block_and_offset[1]);
        }
        Task *task = malloc(task_size(operands, request.operands));
        const char *problem = bind_task(task, find_set(request.set), request.kernel, operands,
                                        request.operands, request.options);
        if (problem) return fprintf(stderr, "%s: %s\n", request.kernel, problem);
        /* In pieces wherever threads could share it, the last first. */
        plan_errands(&task, 1);
        const int pieces = task->most_pieces < 3 ? task->most_pieces : 3;
        if (pieces == 1) task->run(task);
        for (int piece = pieces - 1; piece >= 0 && pieces > 1; piece--) run_piece(task, piece, pieces);
        free(task);
        for (int i = 0; i < request.blocks; i++) {
            fwrite(blocks[i], 1, sizes[i], stdout);
            free(blocks[i]);
        }
        fflush(stdout);
    }
}
