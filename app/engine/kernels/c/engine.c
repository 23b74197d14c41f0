/* The engine's life, and the operations on dense weights. */
#include "engine.h"

#include <stdlib.h>

#include "gpu.h"

enum {
    ROWS_PER_TASK = 16,    /* for work that is a few microseconds a row */
    PRODUCT_ROWS = 96,     /* activations that stay in the second-level cache while tiles pass */
    TILES_PER_TASK = 32,   /* so that a slow core never holds much of a large matrix */
};

engine *potluck_start(const char *kernel_set, int threads, int background) {
    engine *e = calloc(1, sizeof *e);
    if (!e) return NULL;
    e->threads = threads;
    e->kernels = find_kernel_set(kernel_set);
    e->pool = e->kernels ? pool_start(threads, background) : NULL;
    if (e->pool) return e;
    free(e);
    return NULL;
}

void potluck_stop(engine *e) {
    pool_stop(e->pool);
    free(e->scratch);
    free(e);
}

void *borrow_scratch(engine *e, size_t bytes) {
    if (bytes > e->scratch_bytes || !e->scratch) {
        free(e->scratch);
        e->scratch = malloc(bytes + 64);
        e->scratch_bytes = bytes;
    }
    return e->scratch ? (char *)e->scratch + (-(uintptr_t)e->scratch & 63) : NULL;
}

typedef struct {
    const kernel_set *kernels;
    const matrix *embeddings;
    const int32_t *tokens;
    const float *x, *weight;
    float number;
    int rows;
    activations *out;
} row_job;

static void embed_rows(const void *job, int index, int thread) {
    const row_job *j = job;
    for (int r = index * ROWS_PER_TASK; r < smaller(j->rows, (index + 1) * ROWS_PER_TASK); r++) {
        float *row = j->out->values + (size_t)r * stride_of(j->out);
        j->kernels->embed(j->embeddings, j->tokens[r], j->number, row);
        if (j->embeddings->hadamard) j->kernels->transform_back(j->embeddings->hadamard, j->embeddings->columns, row);
    }
}

void potluck_embed(engine *e, const matrix *m, const int32_t *tokens, int rows, float factor, activations *out) {
    row_job job = {e->kernels, .embeddings = m, .tokens = tokens, .number = factor, .rows = rows, .out = out};
    pool_run(e->pool, embed_rows, &job, parts_of(rows, ROWS_PER_TASK));
}

/* Normalizes first if the job has a weight. */
static void quantize_rows(const void *job, int index, int thread) {
    const row_job *j = job;
    size_t stride = stride_of(j->out);
    for (int r = index * ROWS_PER_TASK; r < smaller(j->rows, (index + 1) * ROWS_PER_TASK); r++) {
        float *row = j->out->values + r * stride;
        if (j->weight) j->kernels->normalize(j->x + r * stride, j->weight, j->out->width, j->number, row);
        j->kernels->quantize(row, (int)stride / GROUP, j->out->blocks + r * stride / GROUP);
    }
}

void potluck_normalize(engine *e, const activations *x, int rows, const float *weight, float epsilon,
                       activations *out) {
    row_job job = {e->kernels, .x = x->values, .weight = weight, .number = epsilon, .rows = rows, .out = out};
    pool_run(e->pool, quantize_rows, &job, parts_of(rows, ROWS_PER_TASK));
}

void potluck_quantize(engine *e, activations *x, int rows) {
    pool_run(e->pool, quantize_rows, &(row_job){e->kernels, .rows = rows, .out = x}, parts_of(rows, ROWS_PER_TASK));
}

typedef struct {
    const kernel_set *kernels;
    float *x;
    const float *weight;
    int stride, rows, count, size;
    float epsilon;
} heads_job;

static void normalize_heads(const void *job, int index, int thread) {
    const heads_job *j = job;
    for (int r = index * ROWS_PER_TASK; r < smaller(j->rows, (index + 1) * ROWS_PER_TASK); r++)
        for (int head = 0; head < j->count; head++)
            j->kernels->normalize_part(j->x + (size_t)r * j->stride + head * j->size, j->weight, j->size, j->epsilon);
}

void potluck_normalize_heads(engine *e, activations *x, int rows, int first, int count, int size, const float *weight,
                             float epsilon) {
    heads_job job = {e->kernels, x->values + first, weight, stride_of(x), rows, count, size, epsilon};
    pool_run(e->pool, normalize_heads, &job, parts_of(rows, ROWS_PER_TASK));
}

typedef struct {
    const kernel_set *kernels;
    const activations *gates;
    activations *x;
    int function, rows;
} gating_job;

static void gate_rows(const void *job, int index, int thread) {
    const gating_job *j = job;
    size_t stride = stride_of(j->x);
    for (int r = index * ROWS_PER_TASK; r < smaller(j->rows, (index + 1) * ROWS_PER_TASK); r++) {
        float *row = j->x->values + r * stride;
        j->kernels->activate(j->function, j->gates->values + r * stride, row, (int)stride, row);
    }
}

void potluck_gate(engine *e, int function, const activations *gates, int rows, activations *x) {
    pool_run(e->pool, gate_rows, &(gating_job){e->kernels, gates, x, function, rows}, parts_of(rows, ROWS_PER_TASK));
}

static void add_rows(const void *job, int index, int thread) {
    const row_job *j = job;
    size_t stride = stride_of(j->out);
    for (int r = index * ROWS_PER_TASK; r < smaller(j->rows, (index + 1) * ROWS_PER_TASK); r++)
        j->kernels->add(j->x + r * stride, (int)stride, j->number, j->out->values + r * stride);
}

void potluck_add(engine *e, const activations *y, int rows, float factor, activations *x) {
    row_job job = {e->kernels, .x = y->values, .number = factor, .rows = rows, .out = x};
    pool_run(e->pool, add_rows, &job, parts_of(rows, ROWS_PER_TASK));
}

/* A row of logits is long enough to be a task. */
static void cap_row(const void *job, int index, int thread) {
    const row_job *j = job;
    j->kernels->soft_cap(j->number, stride_of(j->out), j->out->values + (size_t)index * stride_of(j->out));
}

void potluck_soft_cap(engine *e, float cap, int rows, activations *x) {
    pool_run(e->pool, cap_row, &(row_job){e->kernels, .number = cap, .out = x}, rows);
}

typedef struct {
    const kernel_set *kernels;
    const matrix *matrices;
    const block *x;
    int rows, row_parts, tiles, tile_parts, add;
    float factor, *out;
    const block *const *inputs; /* of each matrix in place of `x`, or NULL */
} product_job;

static void multiply_part(const void *job, int index, int thread) {
    const product_job *j = job;
    int row_part = index / j->tile_parts, tile_part = index % j->tile_parts;
    int row = part_start(j->rows, j->row_parts, row_part);
    int rows = part_start(j->rows, j->row_parts, row_part + 1) - row;
    int first = part_start(j->tiles, j->tile_parts, tile_part);
    int last = part_start(j->tiles, j->tile_parts, tile_part + 1);
    size_t stride = (size_t)j->tiles * TILE;
    float *out = j->out + row * stride;
    for (const matrix *m = j->matrices; last > 0; m++) {
        int tiles = m->rows / TILE;
        const block *x = j->inputs ? j->inputs[m - j->matrices] : j->x;
        if (first < tiles)
            j->kernels->multiply(m, first > 0 ? first : 0, smaller(last, tiles),
                                 x + (size_t)row * (m->columns / GROUP), m->columns / GROUP, rows, j->factor,
                                 j->add, out, stride);
        first -= tiles;
        last -= tiles;
        out += m->rows;
    }
}

int potluck_multiply(engine *e, const matrix *matrices, int count, const activations *x, int rows, float factor,
                     int add, activations *out) {
    int tiles = 0, rotated = 0, is_placed = 0;
    for (const matrix *m = matrices; m < matrices + count; m++) {
        tiles += m->rows / TILE;
        rotated |= !!m->hadamard;
        is_placed |= !!m->placed;
    }
    /* One row streams the weights, best in long runs. Many rows balance better in small tasks. */
    int parts = round_up(parts_of(tiles, rows == 1 ? TILES_PER_TASK : TILES_PER_TASK / 8), e->threads);
    product_job job = {e->kernels, matrices, x->blocks, rows, parts_of(rows, PRODUCT_ROWS),
                       tiles, smaller(tiles, parts), add, factor, out->values};
    if (rotated && !(job.inputs = transform_inputs(e, matrices, count, x, rows))) return 0;
    if (is_placed) return multiply_placed(e, matrices, count, 1, x->blocks, job.inputs, rows, factor, add, out->values);
    pool_run(e->pool, multiply_part, &job, job.row_parts * job.tile_parts);
    return 1;
}

static void multiply_head(const void *job, int index, int thread) {
    const product_job *j = job;
    const matrix *m = j->matrices;
    size_t groups = m->columns / GROUP;
    j->kernels->multiply(m, index * j->tiles, (index + 1) * j->tiles, j->x + index * groups, j->tile_parts * groups,
                         j->rows, 1, 0, j->out, m->rows);
}

int potluck_multiply_heads(engine *e, const matrix *m, int heads, const activations *x, int rows, activations *out) {
    if (m->placed) return multiply_placed(e, m, 1, heads, x->blocks, NULL, rows, 1, 0, out->values);
    product_job job = {e->kernels, m, x->blocks, rows, 1, m->rows / TILE / heads, heads, .out = out->values};
    pool_run(e->pool, multiply_head, &job, heads);
    return 1;
}

void potluck_exponentiate(engine *e, float *x, int count) {
    uint64_t former = enter_float_state();
    e->kernels->exponentiate(x, count);
    leave_float_state(former);
}

typedef struct {
    const kernel_set *kernels;
    const matrix *format;
    const float *weights;
    uint8_t *out;
} packing_job;

static void pack_one_tile(const void *job, int index, int thread) {
    const packing_job *j = job;
    j->kernels->pack_tile(j->format, j->weights + (size_t)index * TILE * j->format->columns,
                          j->out + index * tile_bytes(j->format));
}

void potluck_pack(engine *e, const matrix *m, const float *weights, uint8_t *out) {
    packing_job job = {e->kernels, m, weights, out};
    pool_run(e->pool, pack_one_tile, &job, m->rows / TILE);
}

typedef struct {
    const kernel_set *kernels;
    const uint8_t *memory;
} reading_job;

static void read_mebibyte(const void *job, int index, int thread) {
    const reading_job *j = job;
    j->kernels->read_through(j->memory + ((size_t)index << 20), 1 << 20);
}

void potluck_read_through(engine *e, const uint8_t *memory, int mebibytes) {
    pool_run(e->pool, read_mebibyte, &(reading_job){e->kernels, memory}, mebibytes);
}
