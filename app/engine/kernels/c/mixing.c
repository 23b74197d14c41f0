/* The operations that look back at earlier positions: attention, and gated delta layers. */
#include "engine.h"

enum { ATTENTION_ROWS = 32, CHANNELS_PER_TASK = 1024 };

typedef struct {
    const kernel_set *kernels;
    const cache *cache;
    const float *sinks, *qkv;
    int position, rows, parts; /* of each kv head's queries */
    float *out, *scratch;
} attention_job;

static void remember_head(const void *job, int index, int thread) {
    const attention_job *j = job;
    j->kernels->remember(j->cache, index, j->qkv, j->position, j->rows);
}

static void attend_part(const void *job, int index, int thread) {
    const attention_job *j = job;
    const cache *c = j->cache;
    int kv_head = index / j->parts, queries = j->rows * (c->heads / c->kv_heads);
    /* Late rows see the most, so they go first and the small tasks even out the end. */
    int part = j->parts - 1 - index % j->parts, fours = parts_of(queries, QUERIES_AT_ONCE);
    if (j->parts == 1) remember_head(job, kv_head, thread);
    j->kernels->attend(c, j->sinks, kv_head, j->qkv, j->position, QUERIES_AT_ONCE * part_start(fours, j->parts, part),
                       smaller(queries, QUERIES_AT_ONCE * part_start(fours, j->parts, part + 1)), j->out,
                       j->scratch + (size_t)thread * QUERIES_AT_ONCE * c->capacity);
}

int potluck_attend(engine *e, const cache *c, const float *sinks, const activations *qkv, int position, int rows,
                   activations *out) {
    float *scratch = borrow_scratch(e, sizeof(float) * e->threads * QUERIES_AT_ONCE * c->capacity);
    if (!scratch) return 0;
    int parts = parts_of(rows, ATTENTION_ROWS) * parts_of(e->threads, c->kv_heads);
    attention_job job = {e->kernels, c, sinks, qkv->values, position, rows, parts, out->values, scratch};
    if (parts > 1) pool_run(e->pool, remember_head, &job, c->kv_heads);
    pool_run(e->pool, attend_part, &job, c->kv_heads * parts);
    potluck_quantize(e, out, rows);
    return 1;
}

typedef struct {
    const kernel_set *kernels;
    const recurrence *layer;
    float *x, *out;
    int rows;
} recurrence_job;

static void convolve_part(const void *job, int index, int thread) {
    const recurrence_job *j = job;
    int first = index * CHANNELS_PER_TASK;
    j->kernels->convolve(j->layer, first, smaller(channels(j->layer), first + CHANNELS_PER_TASK), j->x, j->rows);
}

static void recur_head(const void *job, int index, int thread) {
    const recurrence_job *j = job;
    j->kernels->recur(j->layer, index, j->x, j->rows, j->out);
}

void potluck_recur(engine *e, const recurrence *layer, activations *x, int rows, activations *out) {
    recurrence_job job = {e->kernels, layer, x->values, out->values, rows};
    pool_run(e->pool, convolve_part, &job, parts_of(channels(layer), CHANNELS_PER_TASK));
    pool_run(e->pool, recur_head, &job, layer->value_heads);
}
