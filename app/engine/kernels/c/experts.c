/* Running experts on the rows that chose them, and adding up. */
#include <string.h>

#include "gpu.h"

enum { ROWS_PER_TASK = 8 };

typedef struct {
    const kernel_set *kernels;
    assignment *assignments;
    int count, parts, rows, width;
    int64_t *totals;
    transformed_row *listed; /* these two are scratch memory for rotated matrices, or NULL */
    block *spare;
    int has_placed; /* some weights are on a graphics card */
    int is_placed;  /* it is those tiles' turn */
} experts_job;

static void expand_part(const void *job, int index, int thread) {
    const experts_job *j = job;
    const assignment *a = &j->assignments[index / j->parts];
    const matrix *gate = &a->weights->gate, *up = &a->weights->up;
    int edge = gate->placed_tiles > up->placed_tiles ? gate->placed_tiles : up->placed_tiles;
    tile_range all = tiles_of_turn(0, gate->rows / TILE, edge, j->is_placed);
    int tiles = all.last - all.first, part = index % j->parts;
    int first = all.first + part_start(tiles, j->parts, part), last = all.first + part_start(tiles, j->parts, part + 1);
    /* A single row has a part for each thread, so a thread is likely to take the same part of the next expert. */
    const matrix *next = j->rows == 1 && a + 1 < j->assignments + j->count ? &a[1].weights->gate : NULL;
    j->kernels->expand(a, first, last, next ? next->data + first * tile_bytes(next) : NULL);
}

/* A task owns some columns of the totals, and takes them through every expert. */
static void contract_part(const void *job, int index, int thread) {
    const experts_job *j = job;
    int first = part_start(j->width / TILE, j->parts, index), last = part_start(j->width / TILE, j->parts, index + 1);
    for (int r = 0; !j->is_placed && r < j->rows; r++)
        memset(j->totals + (size_t)r * j->width + first * TILE, 0, sizeof(int64_t) * (last - first) * TILE);
    for (int i = 0; i < j->count; i++) {
        const matrix *next = i + 1 < j->count ? &j->assignments[i + 1].weights->down : NULL;
        tile_range own = tiles_of_turn(first, last, j->assignments[i].weights->down.placed_tiles, j->is_placed);
        j->kernels->contract(&j->assignments[i], own.first, own.last, j->totals,
                             next ? next->data + own.first * tile_bytes(next) : NULL);
    }
}

static void *take(char **space, size_t bytes) {
    void *start = *space;
    *space += bytes;
    return start;
}

/* Sorts the batch's choices by expert, into scratch memory. */
static int assign(engine *e, const expert *const *table, int experts, const activations *x, const routing *chosen,
                  experts_job *job) {
    size_t choices = (size_t)job->rows * chosen->per_row, groups = 0;
    int rotated = 0;
    for (size_t i = 0; i < choices; i++) {
        const expert *weights = chosen->experts[i] < experts ? table[chosen->experts[i]] : NULL;
        if (!weights) continue;
        groups = weights->gate.rows / GROUP;
        rotated |= weights->gate.hadamard || weights->down.hadamard;
        job->has_placed |= weights->gate.placed || weights->up.placed || weights->down.placed;
    }
    size_t listed = rotated * choices, spare = listed * (groups + job->width / GROUP);
    char *space = borrow_scratch(e, experts * (sizeof(assignment) + sizeof(int)) +
                                        listed * sizeof(transformed_row) + spare * sizeof(block) +
                                        choices * (2 * sizeof(block *) + 2 * sizeof(float) + groups * sizeof(block)));
    if (!space) return 0;
    job->assignments = take(&space, experts * sizeof(assignment));
    const block **inputs = take(&space, choices * sizeof(block *));
    block **hidden = take(&space, choices * sizeof(block *));
    if (rotated) {
        job->listed = take(&space, listed * sizeof(transformed_row));
        job->spare = take(&space, spare * sizeof(block));
    }
    block *blocks = take(&space, choices * groups * sizeof(block));
    int32_t *rows = take(&space, choices * sizeof(int32_t));
    float *gates = take(&space, choices * sizeof(float));
    int *places = memset(space, 0, experts * sizeof(int));

    for (size_t i = 0; i < choices; i++)
        if (chosen->experts[i] < experts) places[chosen->experts[i]]++;
    for (int id = 0, start = 0; id < experts; id++) {
        int count = table[id] ? places[id] : 0;
        if (count)
            job->assignments[job->count++] =
                (assignment){table[id], count, rows + start, gates + start, inputs + start, hidden + start};
        places[id] = start;
        start += count;
    }
    for (size_t i = 0; i < choices; i++) {
        int id = chosen->experts[i];
        if (id >= experts || !table[id]) continue;
        int place = places[id]++;
        rows[place] = (int32_t)(i / chosen->per_row);
        gates[place] = chosen->gates[i];
        inputs[place] = x->blocks + (size_t)rows[place] * (job->width / GROUP);
        hidden[place] = blocks + place * groups;
    }
    return 1;
}

/* Points the assignments of rotated matrices to transformed copies of their inputs, or of their hidden rows. */
static void transform_assignments(engine *e, experts_job *job, int of_hidden) {
    int count = 0, columns = of_hidden ? job->assignments->weights->down.columns : job->width;
    for (assignment *a = job->assignments; a < job->assignments + job->count; a++) {
        const hadamard *how = of_hidden ? a->weights->down.hadamard : a->weights->gate.hadamard;
        for (int r = 0; how && r < a->count; r++, job->spare += columns / GROUP) {
            job->listed[count++] = (transformed_row){how, of_hidden ? a->hidden[r] : a->inputs[r], job->spare};
            if (of_hidden) a->hidden[r] = job->spare;
            else a->inputs[r] = job->spare;
        }
    }
    transform_rows(e, job->listed, count, columns);
}

/* One request to the card, while the CPU computes the tiles that are in RAM. */
static int run_both_turns(engine *e, experts_job *job, gpu_product *products, int count, task work, int tasks) {
    gpu_send(products, count);
    job->is_placed = 0;
    pool_run(e->pool, work, job, tasks);
    if (!gpu_receive(products, count)) return 0;
    job->is_placed = 1;
    pool_run(e->pool, work, job, tasks);
    return 1;
}

enum { TOO_MANY_ROWS = -1 };

/* All gates and ups go to the card together, and then all downs. */
static int run_placed(engine *e, experts_job *job) {
    int count = job->count, inner_tiles = job->assignments->weights->gate.rows / TILE, result = TOO_MANY_ROWS;
    expert *copies = gpu_lock(count * (sizeof(expert) + 3 * sizeof(gpu_product)));
    if (!copies) return 0;
    gpu_product *inward = (gpu_product *)(copies + count), *outward = inward + 2 * count;
    for (int i = 0; i < count; i++) {
        assignment *a = &job->assignments[i];
        copies[i] = *a->weights;
        a->weights = &copies[i];
        inward[2 * i] = (gpu_product){&copies[i].gate, 0, inner_tiles, a->count, .listed = a->inputs};
        inward[2 * i + 1] = (gpu_product){&copies[i].up, 0, inner_tiles, a->count, .listed = a->inputs};
        outward[i] = (gpu_product){&copies[i].down, 0, job->width / TILE, a->count, .listed = (const block *const *)a->hidden};
    }
    if (job->rows == 1 || (gpu_fits(inward, 2 * count) && gpu_fits(outward, count))) {
        if (job->listed) transform_assignments(e, job, 0);
        job->parts = smaller(inner_tiles, e->threads);
        result = run_both_turns(e, job, inward, 2 * count, expand_part, count * job->parts);
        if (result && job->listed) transform_assignments(e, job, 1);
        job->parts = smaller(job->width / TILE, 8 * e->threads);
        result = result && run_both_turns(e, job, outward, count, contract_part, job->parts);
    }
    gpu_unlock();
    return result;
}

static int run_in_halves(engine *e, const expert *const *table, int experts, const activations *x, int rows,
                         const routing *chosen, int64_t *totals) {
    size_t half = rows / 2, choices = half * chosen->per_row, values = half * stride_of(x);
    activations later = {x->values + values, x->blocks + values / GROUP, x->width};
    routing chosen_later = {chosen->experts + choices, chosen->gates + choices, chosen->per_row};
    return potluck_run_experts(e, table, experts, x, (int)half, chosen, totals) &&
           potluck_run_experts(e, table, experts, &later, rows - (int)half, &chosen_later, totals + values);
}

int potluck_run_experts(engine *e, const expert *const *table, int experts, const activations *x, int rows,
                        const routing *chosen, int64_t *totals) {
    experts_job job = {e->kernels, .rows = rows, .width = round_up(x->width, GROUP), .totals = totals};
    if (!assign(e, table, experts, x, chosen, &job)) return 0;
    if (job.has_placed) {
        int result = run_placed(e, &job);
        return result == TOO_MANY_ROWS ? run_in_halves(e, table, experts, x, rows, chosen, totals) : result;
    }
    if (job.count) {
        int wanted = rows == 1 ? e->threads : 4 * e->threads;
        job.parts = smaller(job.assignments->weights->gate.rows / TILE, wanted);
        if (job.listed) transform_assignments(e, &job, 0);
        pool_run(e->pool, expand_part, &job, job.count * job.parts);
        if (job.listed) transform_assignments(e, &job, 1);
    }
    job.parts = smaller(job.width / TILE, rows == 1 ? e->threads : 8 * e->threads);
    pool_run(e->pool, contract_part, &job, job.parts);
    return 1;
}

typedef struct {
    const kernel_set *kernels;
    const int64_t *totals;
    int rows, width;
    float factor, *x;
} totals_job;

static void add_rows(const void *job, int index, int thread) {
    const totals_job *j = job;
    size_t start = (size_t)index * ROWS_PER_TASK * j->width;
    int rows = smaller(ROWS_PER_TASK, j->rows - index * ROWS_PER_TASK);
    j->kernels->add_totals(j->totals + start, rows * j->width, j->factor, j->x + start);
}

void potluck_add_totals(engine *e, const int64_t *totals, int rows, float factor, activations *x) {
    totals_job job = {e->kernels, totals, rows, round_up(x->width, GROUP), factor, x->values};
    pool_run(e->pool, add_rows, &job, parts_of(rows, ROWS_PER_TASK));
}
