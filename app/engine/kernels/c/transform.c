/* Takes the inputs of rotated matrices through their Hadamard transforms. */
#include "engine.h"

typedef struct {
    const kernel_set *kernels;
    const transformed_row *rows;
    int columns, parts;
} transform_job;

static void transform_part(const void *job, int index, int thread) {
    const transform_job *j = job;
    const transformed_row *row = &j->rows[index / j->parts];
    int size = row->how->size, runs = j->columns / size, part = index % j->parts;
    for (int run = part_start(runs, j->parts, part); run < part_start(runs, j->parts, part + 1); run++)
        j->kernels->transform(row->how, run * size, row->from, row->to);
}

void transform_rows(engine *e, const transformed_row *rows, int count, int columns) {
    if (!count) return;
    transform_job job = {e->kernels, rows, columns, smaller(parts_of(e->threads, count), columns / rows->how->size)};
    pool_run(e->pool, transform_part, &job, count * job.parts);
}

const block *const *transform_inputs(engine *e, const matrix *matrices, int count, const activations *x, int rows) {
    size_t groups = matrices->columns / GROUP;
    const block **inputs =
        borrow_scratch(e, count * (sizeof(block *) + rows * (sizeof(transformed_row) + groups * sizeof(block))));
    if (!inputs) return NULL;
    transformed_row *listed = (transformed_row *)(inputs + count);
    block *spare = (block *)(listed + (size_t)count * rows);
    int total = 0;
    for (int i = 0; i < count; i++) {
        const hadamard *how = matrices[i].hadamard;
        int is_shared = i && how == matrices[i - 1].hadamard;
        inputs[i] = is_shared ? inputs[i - 1] : how ? spare : x->blocks;
        for (int r = 0; how && !is_shared && r < rows; r++, spare += groups)
            listed[total++] = (transformed_row){how, x->blocks + r * groups, spare};
    }
    transform_rows(e, listed, total, matrices->columns);
    return inputs;
}
