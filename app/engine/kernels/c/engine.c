/* The engine's life, and the operations on dense weights. */
#include "engine.h"

#include <stdlib.h>

enum {
    ROWS_PER_TASK = 16,    /* for work that is a few microseconds a row */
    PRODUCT_ROWS = 96,     /* activations that stay in the second-level cache while tiles pass */
    TILES_PER_TASK = 32,   /* so that a slow core never holds much of a large matrix */
    ATTENTION_ROWS = 32,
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

static int parts_of(int count, int size) { return (count + size - 1) / size; }
static int stride_of(const activations *x) { return round_up(x->width, GROUP); }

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
    for (int r = index * ROWS_PER_TASK; r < smaller(j->rows, (index + 1) * ROWS_PER_TASK); r++)
        j->kernels->embed(j->embeddings, j->tokens[r], j->number, j->out->values + (size_t)r * stride_of(j->out));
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

typedef struct {
    const kernel_set *kernels;
    const matrix *matrices;
    const block *x;
    int rows, row_parts, tiles, tile_parts, add;
    float factor, *out;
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
        if (first < tiles)
            j->kernels->multiply(m, first > 0 ? first : 0, smaller(last, tiles),
                                 j->x + (size_t)row * (m->columns / GROUP), rows, j->factor, j->add, out, stride);
        first -= tiles;
        last -= tiles;
        out += m->rows;
    }
}

void potluck_multiply(engine *e, const matrix *matrices, int count, const activations *x, int rows, float factor,
                      int add, activations *out) {
    int tiles = 0;
    for (int i = 0; i < count; i++) tiles += matrices[i].rows / TILE;
    /* One row streams the weights, best in long runs. Many rows balance better in small tasks. */
    int parts = round_up(parts_of(tiles, rows == 1 ? TILES_PER_TASK : TILES_PER_TASK / 8), e->threads);
    product_job job = {e->kernels, matrices, x->blocks, rows, parts_of(rows, PRODUCT_ROWS),
                       tiles, smaller(tiles, parts), add, factor, out->values};
    pool_run(e->pool, multiply_part, &job, job.row_parts * job.tile_parts);
}

typedef struct {
    const kernel_set *kernels;
    const cache *cache;
    const float *qkv;
    int position, rows, row_parts;
    float *out, *scratch;
} attention_job;

static void remember_head(const void *job, int index, int thread) {
    const attention_job *j = job;
    j->kernels->remember(j->cache, index, j->qkv, j->position, j->rows);
}

static void attend_part(const void *job, int index, int thread) {
    const attention_job *j = job;
    const cache *c = j->cache;
    int kv_head = index / j->row_parts;
    /* Late rows see the most, so they go first and the small tasks even out the end. */
    int row = (j->row_parts - 1 - index % j->row_parts) * ATTENTION_ROWS;
    if (j->row_parts == 1) remember_head(job, kv_head, thread);
    j->kernels->attend(c, kv_head, j->qkv + (size_t)row * qkv_width(c), j->position + row,
                       smaller(ATTENTION_ROWS, j->rows - row), j->out + (size_t)row * key_offset(c),
                       j->scratch + (size_t)thread * QUERIES_AT_ONCE * c->capacity);
}

int potluck_attend(engine *e, const cache *c, const activations *qkv, int position, int rows, activations *out) {
    float *scratch = borrow_scratch(e, sizeof(float) * e->threads * QUERIES_AT_ONCE * c->capacity);
    if (!scratch) return 0;
    attention_job job = {e->kernels, c, qkv->values, position, rows, parts_of(rows, ATTENTION_ROWS),
                         out->values, scratch};
    if (job.row_parts > 1) pool_run(e->pool, remember_head, &job, c->kv_heads);
    pool_run(e->pool, attend_part, &job, c->kv_heads * job.row_parts);
    row_job finish = {e->kernels, .rows = rows, .out = out};
    pool_run(e->pool, quantize_rows, &finish, parts_of(rows, ROWS_PER_TASK));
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
